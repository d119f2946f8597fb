"""Detecting over a scene of any size."""

from rsyolo.scene.detect import detect_scenes
from rsyolo.scene.detections import Detections
from rsyolo.scene.search import Search
from rsyolo.scene.tiles import as_input

__all__ = ["Detections", "Search", "as_input", "detect_scenes"]
