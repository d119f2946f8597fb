"""Ultralytics' text labels: horizontal boxes, oriented boxes and outlines, as fractions of the picture."""

from itertools import cycle
from operator import mul
from pathlib import Path

import numpy as np

from rsyolo.errors import UserError
from rsyolo.labels.annotation import Annotation, hull_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, collect
from rsyolo.labels.rows import number_text, numbers, rows

# Corners may stick out of the picture, but not by more than the picture's own size.
_FURTHEST = 2


def read_yolo(path: Path, classes: ClassNames, shape: tuple[int, int], scored: bool = False) -> list[Entry]:
    """Rows of `class cx cy w h` or `class x1 y1 x2 y2 x3 y3 ...`, for a picture of height and width `shape`.

    Args:
        scored: Each row ends with a confidence.
    """
    height, width = shape
    if not height:
        raise UserError(f"{path}: YOLO coordinates are fractions of a picture's size, so the pictures are needed too.")

    def parse(where: str, fields: list[str]) -> Entry:
        kind, *values = numbers(fields, where)
        score = values.pop() if scored and values else 1.0
        if len(values) % 2 or len(values) < 4:
            expected = (
                "a class, pairs of coordinates and a confidence" if scored else "a class and pairs of coordinates"
            )
            raise UserError(f"{where}: expected {expected}, but found {len(fields)} fields.")
        if max(values) > _FURTHEST or min(values) < -_FURTHEST:
            raise UserError(f"{where}: these look like pixels. The YOLO format takes fractions of the picture's size.")
        if len(values) == 4:
            x, y, w, h = values
            corners = hull_corners((x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height)
        else:
            corners = list(map(mul, values, cycle((width, height))))
        return Entry(where, corners, classes.numbered(kind, where), False, score)

    return collect(rows(path, 5), parse)


def to_yolo(objects: Annotation, shape: tuple[int, int], oriented: bool = True, scores: bool = False) -> str:
    """It has no way to write a region to ignore, so those are left out."""
    objects = objects[objects.classes >= 0]
    points = objects.corners / shape[::-1]
    values = (
        points.reshape(-1, 8) if oriented else np.hstack([(points.min(1) + points.max(1)) / 2, np.ptp(points, axis=1)])
    )
    return "".join(
        f"{kind} {number_text(row, 9)}{f' {score:.9g}' * scores}\n"
        for kind, row, score in zip(objects.classes, values.tolist(), objects.scores, strict=True)
    )
