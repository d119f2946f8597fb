"""Pictures of boxes that stay readable when there are thousands."""

import colorsys
import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from rsyolo.files import replacing
from rsyolo.imagery import Image
from rsyolo.labels import REGION, Annotation

_LARGEST = 4096
_MOST_LABELS = 30
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def _colour(index: int) -> tuple[int, int, int]:
    """Bright hues, a golden angle apart. Stock's palette has dark blues that do not show on water or in shadow."""
    if index == REGION:
        return 190, 190, 190
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb((0.15 + 0.382 * index) % 1, 0.8, 1))
    return red, green, blue


def _tag(canvas: np.ndarray, text: str, x: float, y: float, colour: tuple[int, int, int], size: float) -> int:
    """Write `text` on a patch of `colour` with its top left near (x, y), and give the patch's height."""
    (width, height), descent = cv2.getTextSize(text, _FONT, size, 1)
    width, height = width + 4, height + descent + 2
    left, top = (int(max(min(at, limit), 0)) for at, limit in ((x, canvas.shape[1] - width), (y, len(canvas) - height)))
    canvas[top : top + height, left : left + width] = colour
    ink = (0, 0, 0) if np.dot(colour, (0.3, 0.6, 0.1)) > 120 else (255, 255, 255)
    cv2.putText(canvas, text, (left + 2, top + height - descent - 1), _FONT, size, ink, 1, cv2.LINE_AA)
    return height


def overview_scale(image: Image) -> float:
    return min(_LARGEST / max(image.shape), 1)


def draw(
    image: Image,
    objects: Annotation,
    names: Sequence[str],
    labels: bool | None = None,
    scores: bool = True,
    line_width: int | None = None,
) -> np.ndarray:
    """RGB of the image, shrunk if it is very large, with outlines and a count of each class.

    Args:
        labels: Whether to write the class at each box. By default, only if there are few.
    """
    scale = overview_scale(image)
    canvas = np.array(image.read(scale=scale))
    corners = objects.corners * scale
    thickness = line_width or (2 if len(objects) and np.median(objects.areas()) * scale**2 > 1000 else 1)
    size = max(max(canvas.shape) / 2400, 0.4)
    present, counts = np.unique(objects.classes, return_counts=True)
    for index in present.tolist():
        points = ((corners[objects.classes == index] - 0.5) * 16).round().clip(-(2**30), 2**30).astype(np.int32)
        cv2.polylines(canvas, list(points), True, _colour(index), thickness, cv2.LINE_AA, shift=4)
    if len(objects) <= _MOST_LABELS if labels is None else labels:
        for outline, index, score in zip(corners[::-1], objects.classes[::-1], objects.scores[::-1], strict=True):
            if index != REGION:
                x, y = outline[outline[:, 1].argmin()]
                _tag(canvas, names[index] + (f" {score:.2f}" if scores else ""), x, y - 40 * size, _colour(index), size)
    elif labels is None:
        top = 0
        for index, count in zip(present.tolist(), counts, strict=True):
            top += _tag(
                canvas, f"{'ignored' if index == REGION else names[index]}: {count}", 0, top, _colour(index), size * 1.3
            )
    return canvas


def sheet(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Pictures of one size, side by side in a grid."""
    columns = math.ceil(len(pictures) ** 0.5)
    cells = [np.pad(picture, ((2, 2), (2, 2), (0, 0)), constant_values=255) for picture in pictures]
    cells += [np.full_like(cells[0], 255)] * (-len(cells) % columns)
    return np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])


def save_picture(path: Path, pixels: np.ndarray) -> None:
    with replacing(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes())
