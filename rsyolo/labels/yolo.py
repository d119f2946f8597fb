"""Ultralytics' text labels: horizontal boxes, oriented boxes and outlines, as fractions of the picture."""

from pathlib import Path

from rsyolo.errors import UserError
from rsyolo.labels.annotation import Annotation, hull_corners, outline_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.rows import numbers, rows

# Corners may stick out of the picture, but not by more than the picture's own size.
_FURTHEST = 2


def read_yolo(path: Path, classes: ClassNames, shape: tuple[int, int]) -> Annotation:
    """Rows of `class cx cy w h` or `class x1 y1 x2 y2 x3 y3 ...`, for a picture of height and width `shape`."""
    height, width = shape
    corners, indices = [], []
    for where, fields in rows(path, 5):
        index, *values = numbers(fields, where)
        if len(values) % 2:
            raise UserError(f"{where}: expected a class and then pairs of coordinates, but found {len(fields)} fields.")
        if max(map(abs, values)) > _FURTHEST:
            raise UserError(f"{where}: these look like pixels. The YOLO format takes fractions of the picture's size.")
        if len(values) == 4:
            x, y, w, h = values
            values = hull_corners(x - w / 2, y - h / 2, x + w / 2, y + h / 2)
        values[0::2], values[1::2] = [x * width for x in values[0::2]], [y * height for y in values[1::2]]
        corners.append(outline_corners(values))
        indices.append(classes.numbered(index, where))
    return Annotation.of(corners, indices)
