"""How a picture meets the network: at which scale, and in which tiles. Training and detection share it."""

import math
from dataclasses import dataclass, replace
from statistics import median

from rsyolo.errors import UserError
from rsyolo.imagery.base import Window

PADDING = 114  # the grey around a picture that does not fill the network's input, as in stock
_SMALLEST_SCENE = 2048
# A scene is resampled if its pixels are this many times finer or coarser than any in training.
_WELL_OUTSIDE = 1.5
_MOST_ENLARGED = 4


def _starts(length: int, side: int, overlap: int) -> list[int]:
    """Evenly spread, from flush with one edge to flush with the other, overlapping by at least `overlap`."""
    steps = math.ceil(max(length - side, 0) / max(side - overlap, 1))
    return [(length - side) * step // steps for step in range(steps + 1)] if steps else [0]


def scale_between(gsd: float, wanted: float) -> float:
    """The scale from one resolution to another. One within 1% of a whole ratio is made whole, which blurs less.

    A map's nominal 0.5 m is never quite 0.5 true metres.
    """
    ratio = max(gsd / wanted, wanted / gsd)
    if math.isclose(ratio, whole := round(min(ratio, 1e9)), rel_tol=0.01):
        return whole if gsd > wanted else 1 / whole
    return gsd / wanted


@dataclass(frozen=True)
class Framing:
    """A picture whose long side is at most `resize_up_to` is resized to `size`. A larger one is cut into tiles.

    Attributes:
        size: The side of the network's square input.
        overlap: The least that neighbouring tiles share, in the network's pixels.
        resize_up_to: 0 for a model that was trained on windows at native resolution.
        typical: The usual long side of the resized pictures, whose scale tiles keep. None is native resolution.
        gsd: The finest and the coarsest metres per pixel that the network saw in training, where known.
        zoom: Multiplies every scale, for a model that was trained at other zooms only.
    """

    size: int
    overlap: int
    resize_up_to: float = 0
    typical: float | None = None
    gsd: tuple[float, float] | None = None
    zoom: float = 1

    def __post_init__(self) -> None:
        if not 0 <= self.overlap <= 0.9 * self.size:
            raise UserError(f"overlap={self.overlap} is too much for tiles of {self.size} px. The most is 90%.")

    @classmethod
    def for_pictures(cls, shapes: list[tuple[int, int]], size: int) -> "Framing":
        """Photos are resized to `size`, as in stock, but scenes several times larger are cut into windows."""
        sides = [max(shape) for shape in shapes]
        scene = max(3 * size, _SMALLEST_SCENE)
        if (typical := median(sides)) > scene:
            return cls(size, size // 5)
        largest = max(side for side in sides if side <= scene)
        return cls(size, size // 5, max(largest, 2 * typical), typical)

    def adjusted(self, imgsz: int | None, tile: int | bool | None, overlap: int | None, multiple: int) -> "Framing":
        """This framing under the options that a user typed, with its size rounded up to a `multiple`."""
        fixed = tile is not None and not isinstance(tile, bool)
        size = math.ceil(((tile if fixed else imgsz) or self.size) / multiple) * multiple
        if overlap is None:
            overlap = self.overlap * size // self.size
        if tile is None:
            return replace(self, size=size, overlap=overlap)
        return Framing(size, overlap, gsd=self.gsd, zoom=self.zoom) if tile else Framing(size, overlap, math.inf)

    def scale(self, shape: tuple[int, int], gsd: float | None = None) -> float:
        """The network's pixels per pixel of a picture of this height and width, and these metres per pixel."""
        longest = max(shape)
        scale = self.zoom * self.size / (longest if longest <= self.resize_up_to else self.typical or self.size)
        if gsd and self.gsd and self.resize_up_to < math.inf:
            finest, coarsest = self.gsd
            if gsd / scale < finest / _WELL_OUTSIDE:
                return scale_between(gsd, finest)
            if gsd / scale > coarsest * _WELL_OUTSIDE:
                return max(min(scale_between(gsd, coarsest), _MOST_ENLARGED), scale)
        return scale

    def tiles(self, shape: tuple[int, int], scale: float) -> list[Window]:
        """Windows that cover the picture, row by row, each of which fits the network's input at `scale`."""
        height, width = shape
        side, overlap = max(math.floor(self.size / scale + 1e-6), 1), math.ceil(self.overlap / scale)
        return [
            Window(left, top, min(left + side, width), min(top + side, height))
            for top in _starts(height, side, overlap)
            for left in _starts(width, side, overlap)
        ]

    def describe(self) -> str:
        if not self.resize_up_to:
            return f"{self.size} px windows at native resolution, overlapping by {self.overlap}"
        return f"pictures resized to {self.size} px"
