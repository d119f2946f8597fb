"""The frames of a video, a stream or a camera."""

from collections.abc import Iterator
from itertools import count

import cv2
import numpy as np

from rsyolo.errors import UserError

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".m4v", ".mpg", ".mpeg", ".ts", ".webm", ".wmv")


class Video:
    """A file, a URL or a camera's number. `name` stands for it in errors."""

    def __init__(self, source: str | int, name: str) -> None:
        self._capture = cv2.VideoCapture(source)
        if not self._capture.isOpened():
            raise UserError(f"{name}: this video or stream cannot be opened.")
        self.fps = self._capture.get(cv2.CAP_PROP_FPS) or 30.0

    def frames(self, stride: int = 1) -> Iterator[tuple[int, np.ndarray]]:
        """The number, from 1, and the RGB pixels of every `stride`th frame."""
        try:
            for index in count():
                if not self._capture.grab():
                    return
                if index % stride == 0 and (pixels := self._capture.retrieve()[1]) is not None:
                    yield index + 1, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
        finally:
            self._capture.release()
