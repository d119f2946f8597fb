"""Pixels by window, their radiometry and their place on the ground, and how a picture is cut into tiles."""

from rsyolo.imagery.base import ArrayImage, Image, Window, as_rgb, by_channels
from rsyolo.imagery.cache import open_cached
from rsyolo.imagery.framing import PADDING, Framing, scale_between
from rsyolo.imagery.images import SUFFIXES, list_files, open_image
from rsyolo.imagery.masked import Masked
from rsyolo.imagery.radiometry import RGB, Radiometry

__all__ = [
    "PADDING",
    "RGB",
    "SUFFIXES",
    "ArrayImage",
    "Framing",
    "Image",
    "Masked",
    "Radiometry",
    "Window",
    "as_rgb",
    "by_channels",
    "list_files",
    "open_cached",
    "open_image",
    "scale_between",
]
