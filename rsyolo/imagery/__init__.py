"""Pixels by window, and how a picture is scaled and cut into tiles."""

from rsyolo.imagery.base import ArrayImage, Image, Window
from rsyolo.imagery.cache import open_cached
from rsyolo.imagery.framing import PADDING, Framing
from rsyolo.imagery.images import SUFFIXES, list_files, open_image

__all__ = ["PADDING", "SUFFIXES", "ArrayImage", "Framing", "Image", "Window", "list_files", "open_cached", "open_image"]
