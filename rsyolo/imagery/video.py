"""Reading the frames of a video, a stream or a camera, and writing a video."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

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


class VideoFile:
    """An MP4 that is written frame by frame."""

    def __init__(self, path: Path, fps: float, shape: tuple[int, ...]) -> None:
        self._path, self._count = path, 0
        self._writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), fps, (shape[1], shape[0]))

    def write(self, pixels: np.ndarray) -> None:
        self._writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        self._count += 1

    def close(self) -> None:
        """OpenCV reports no failure to write, so the file is read back."""
        self._writer.release()
        if cv2.VideoCapture(str(self._path)).get(cv2.CAP_PROP_FRAME_COUNT) < self._count:
            raise UserError(f"{self._path} could not be written whole. Is the disk full, or do frames differ in size?")
