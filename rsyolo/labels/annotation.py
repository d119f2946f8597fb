"""The objects of one picture, whatever format they came from."""

import cmath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import torch

from rsyolo.boxes import enclosing_box, from_corners, to_corners

REGION = -1  # the class of a region that counts neither for nor against


@dataclass(frozen=True)
class Annotation:
    """Labels, or detections.

    Attributes:
        corners: (N, 4, 2) simple quadrilaterals in pixels, as they were drawn.
        classes: (N,) indices into the class names, or `REGION`.
        difficult: (N,) objects that are taught, but that scoring neither asks for nor holds against a detection.
        scores: (N,) confidences. A label's is 1.
    """

    corners: np.ndarray
    classes: np.ndarray
    difficult: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(
        cls,
        corners: Sequence | np.ndarray = (),
        classes: Sequence[int] | np.ndarray = (),
        difficult: Sequence[bool] | np.ndarray | None = None,
        scores: Sequence[float] | np.ndarray | None = None,
    ) -> "Annotation":
        """From plain lists. Corners may be listed in any order."""
        count = len(classes)
        return cls(
            _untangled(np.array(corners, np.float64).reshape(count, 4, 2)),
            np.asarray(classes, np.int64),
            np.zeros(count, bool) if difficult is None else np.asarray(difficult, bool),
            np.ones(count) if scores is None else np.asarray(scores, np.float64),
        )

    @classmethod
    def joined(cls, parts: Sequence["Annotation"]) -> "Annotation":
        return cls(
            *(
                np.concatenate(column)
                for column in zip(*(vars(part).values() for part in (cls.of(), *parts)), strict=True)
            )
        )

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Annotation":
        return Annotation(self.corners[rows], self.classes[rows], self.difficult[rows], self.scores[rows])

    def moved(self, shift: np.ndarray, scale: float = 1) -> "Annotation":
        return replace(self, corners=(self.corners + shift) * scale)

    def hulls(self) -> tuple[np.ndarray, np.ndarray]:
        """The (N, 2) top left and bottom right of each object's horizontal hull."""
        corners = self.corners.transpose(1, 0, 2)  # NumPy reduces a short middle axis several times as slowly
        return reduce(np.minimum, corners), reduce(np.maximum, corners)

    def areas(self) -> np.ndarray:
        first, second, third, fourth = self.corners.transpose(1, 0, 2)
        return np.abs(_cross(third - first, fourth - second)) / 2

    def boxes(self) -> torch.Tensor:
        """The (N, 5) minimum-area rectangles."""
        return from_corners(torch.from_numpy(self.corners))

    def as_rectangles(self) -> "Annotation":
        return replace(self, corners=to_corners(self.boxes()).numpy())

    def as_hulls(self) -> "Annotation":
        hulls = np.hstack(self.hulls())
        return replace(self, corners=hulls[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2))


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _untangled(corners: np.ndarray) -> np.ndarray:
    """`corners`, with those of each self-crossing quadrilateral put in order around its centre."""
    edges = corners[:, [1, 2, 3, 0]] - corners
    turns = np.sign(_cross(edges, edges[:, [1, 2, 3, 0]]))
    # A simple quadrilateral turns the same way at three or four corners; a bow tie turns each way twice.
    crossed = (turns.sum(1) == 0) & turns.all(1)
    if crossed.any():
        spokes = corners[crossed] - corners[crossed].mean(1, keepdims=True)
        order = np.arctan2(spokes[..., 1], spokes[..., 0]).argsort(1)
        corners[crossed] = np.take_along_axis(corners[crossed], order[..., None], 1)
    return corners


def hull_corners(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]


def turned_corners(left: float, top: float, right: float, bottom: float, degrees: float) -> list[float]:
    """CVAT's rotated box: a horizontal one, turned clockwise about its centre."""
    if not degrees:
        return hull_corners(left, top, right, bottom)
    return box_corners((left + right) / 2, (top + bottom) / 2, right - left, bottom - top, cmath.pi * degrees / 180)


def sized_corners(left: float, top: float, width: float, height: float) -> list[float]:
    return hull_corners(left, top, left + width, top + height)


def box_corners(x: float, y: float, w: float, h: float, angle: float) -> list[float]:
    """The eight coordinates of a box in our convention. For one box, this is many times as fast as a tensor."""
    turn = cmath.rect(1, angle)
    points = (complex(x, y) + complex(dx * w, dy * h) / 2 * turn for dx, dy in ((-1, -1), (1, -1), (1, 1), (-1, 1)))
    return [part for point in points for part in (point.real, point.imag)]


def outline_corners(outline: Sequence[float], oriented: bool = True) -> Sequence[float]:
    """The eight coordinates that `x1, y1, x2, ...` count as: their own, or their least rectangle's or hull's."""
    if len(outline) == 10 and outline[:2] == outline[8:]:
        return outline[:8]  # a closed ring
    if len(outline) == 8:
        return outline
    if not oriented or len(outline) < 6:
        xs, ys = outline[0::2] or [0], outline[1::2] or [0]
        return hull_corners(min(xs), min(ys), max(xs), max(ys)) if len(outline) >= 6 else [0.0] * 8
    return to_corners(enclosing_box(torch.tensor(outline, dtype=torch.float64).view(-1, 2))).flatten().tolist()


def mask_outline(mask: np.ndarray, left: float, top: float) -> list[float]:
    """Points around the set pixels of a (height, width) `mask` whose corner is at `left, top`."""
    rows = np.flatnonzero(mask.any(1))
    starts, ends = mask[rows].argmax(1), mask.shape[1] - mask[rows, ::-1].argmax(1)
    points = np.stack([np.r_[starts, starts, ends, ends] + left, np.r_[rows, rows + 1, rows + 1, rows] + top], 1)
    return points.ravel().tolist()
