"""What every source of pixels offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Window:
    """Whole pixels of a picture. `right` and `bottom` are just outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.right - self.left, self.bottom - self.top

    def scaled_size(self, scale: float) -> tuple[int, int]:
        width, height = self.size
        return max(round(width * scale), 1), max(round(height * scale), 1)


class Image(ABC):
    """A picture whose size is known before its pixels are read.

    Attributes:
        path: Where it came from, for messages and output names.
        shape: Height and width.
    """

    path: str
    shape: tuple[int, int]

    @abstractmethod
    def _pixels(self, window: Window) -> np.ndarray: ...

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.shape[1], self.shape[0])

    def read(self, window: Window | None = None, scale: float = 1) -> np.ndarray:
        """(height, width, 3) 8-bit RGB of `window`, or of everything, resized by `scale`. Do not write to it."""
        window = window or self.whole
        pixels, size = self._pixels(window), window.scaled_size(scale)
        if size == window.size:
            return pixels
        return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


class ArrayImage(Image):
    """(height, width, 3) 8-bit RGB that is already in memory, or mapped into it."""

    def __init__(self, pixels: np.ndarray, path: str = "image0.jpg") -> None:
        self.pixels, self.path, self.shape = pixels, path, (pixels.shape[0], pixels.shape[1])

    def _pixels(self, window: Window) -> np.ndarray:
        return self.pixels[window.top : window.bottom, window.left : window.right]
