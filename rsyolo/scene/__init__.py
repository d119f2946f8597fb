"""Detecting over a scene of any size."""

from rsyolo.scene.detect import Search, as_input, detect_scenes
from rsyolo.scene.detections import Detections

__all__ = ["Detections", "Search", "as_input", "detect_scenes"]
