"""What every source of pixels offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from rsyolo.imagery.georeference import Georeference
from rsyolo.imagery.radiometry import UNCHANGED, Radiometry, Stretch, describe

_SAMPLES = 1_000_000  # pixels that decide a stretch
TAGS = {1: ("gray",), 3: ("red", "green", "blue")}


@dataclass(frozen=True)
class Window:
    """Whole pixels of a picture. `right` and `bottom` are just outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def around(cls, bounds: Sequence[float] | np.ndarray) -> "Window":
        """The smallest that holds `left, top, right, bottom`, but for the rounding errors of a reprojection."""
        left, top, right, bottom = (round(float(side), 3) for side in bounds)
        return cls(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.right - self.left, self.bottom - self.top

    def scaled_size(self, scale: float) -> tuple[int, int]:
        width, height = self.size
        return max(round(width * scale), 1), max(round(height * scale), 1)


def by_channels(change: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray) -> np.ndarray:
    """An OpenCV function on (height, width, channels), although it takes at most four and drops a single one."""
    parts = [change(pixels[..., start : start + 4]) for start in range(0, pixels.shape[2], 4)]
    return np.dstack(parts) if len(parts) > 1 else np.atleast_3d(parts[0])


def as_grey(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None] if pixels.shape[2] == 3 else pixels


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """For people to look at: the first three channels, or the first as grey."""
    return np.ascontiguousarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]])


class Image(ABC):
    """A picture whose size is known before its pixels are read.

    Attributes:
        path: Where it came from, for messages and output names.
        shape: Height and width.
        tags: The colour of each band in the file, such as "red" or "undefined", whichever of them are read.
    """

    path: str
    shape: tuple[int, int]
    tags: tuple[str, ...]

    @property
    def band_count(self) -> int:
        return len(self.tags)

    @property
    def is_deep(self) -> bool:
        """Whether the file's pixels are other than 8-bit."""
        return False

    @abstractmethod
    def _pixels(self, window: Window, scale: float) -> np.ndarray:
        """The window at its own size, or already shrunk part or all of the way to `scale`."""

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.shape[1], self.shape[0])

    @property
    def georeference(self) -> Georeference | None:
        return None

    @property
    def treatment(self) -> str:
        """Which bands are read, and how they are stretched, if there was anything to choose."""
        return ""

    def close(self) -> None:  # noqa: B027
        """Let go of the file and of what was decoded. Reading again opens it again."""

    def read(self, window: Window | None = None, scale: float = 1) -> np.ndarray:
        """8-bit (height, width, channels) of `window`, or of everything, resized by `scale`. Do not write to it."""
        window = window or self.whole
        pixels, size = self._pixels(window, scale), window.scaled_size(scale)
        if size == pixels.shape[1::-1]:
            return pixels
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        return by_channels(lambda part: cv2.resize(part, size, interpolation=method), pixels)


class ArrayImage(Image):
    """(height, width, bands) that are already in memory, or mapped into it. Three bands are red, green and blue.

    Args:
        radiometry: Without it, the pixels are taken as they are.
        stretch: Of an earlier frame of the same sequence.
    """

    def __init__(
        self,
        pixels: np.ndarray,
        path: str = "image0.jpg",
        radiometry: Radiometry | None = None,
        stretch: Stretch | None = None,
    ) -> None:
        self.pixels, self.path, self.shape = pixels, path, (pixels.shape[0], pixels.shape[1])
        count = pixels.shape[2]
        self.tags, self._grey = TAGS.get(count, ("undefined",) * count), bool(radiometry and radiometry.channels == 1)
        self._bands, self.stretch = list(range(1, count + 1)), UNCHANGED
        if radiometry:
            self._bands = radiometry.choose(path, self.tags)
            self.stretch = stretch or radiometry.fixed_stretch(pixels.dtype) or self._own_stretch()

    @property
    def is_deep(self) -> bool:
        return self.pixels.dtype != np.uint8

    def _chosen(self, pixels: np.ndarray) -> np.ndarray:
        as_they_are = self._bands == list(range(1, self.band_count + 1))
        return pixels if as_they_are else np.take(pixels, np.subtract(self._bands, 1), -1)

    def _own_stretch(self) -> Stretch:
        step = max(round((self.shape[0] * self.shape[1] / _SAMPLES) ** 0.5), 1)
        samples, corners = self._chosen(self.pixels[::step, ::step]), self.pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
        return Stretch.robust(samples.reshape(-1, len(self._bands)), self._chosen(corners))

    @property
    def treatment(self) -> str:
        plain = self.stretch == UNCHANGED and (self.band_count == 1 or self._bands == [1, 2, 3])
        return "" if plain else describe(self._bands, self.stretch)

    def _pixels(self, window: Window, scale: float) -> np.ndarray:
        pixels = self.stretch(self._chosen(self.pixels[window.top : window.bottom, window.left : window.right]))
        return as_grey(pixels) if self._grey else pixels
