"""Pictures of boxes that stay readable when there are thousands."""

import colorsys
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from torch import Tensor

from rsyolo.files import replacing
from rsyolo.imagery import Image, Window, as_rgb
from rsyolo.labels import REGION, Annotation
from rsyolo.lettering import can_write, font_for, lettered

_LARGEST = 4096
_MOST_LABELS = 12
_CLOSE_UP = 192


def colour(index: int) -> tuple[int, int, int]:
    """Bright hues, a golden angle apart. Stock's palette has dark blues that do not show on water or in shadow."""
    if index == REGION:
        return 190, 190, 190
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb((0.15 + 0.382 * index) % 1, 0.8, 1))
    return red, green, blue


def _tag(canvas: np.ndarray, text: str, x: float, y: float, fill: tuple[int, int, int], size: float) -> int:
    """Write `text` on a patch of `fill` with its top left near (x, y), and give the patch's height."""
    letters = lettered(text, size)[: len(canvas), : canvas.shape[1], None] / 255
    height, width, _ = letters.shape
    left, top = (int(max(min(at, limit), 0)) for at, limit in ((x, canvas.shape[1] - width), (y, len(canvas) - height)))
    ink = 0 if np.dot(fill, (0.3, 0.6, 0.1)) > 120 else 255
    canvas[top : top + height, left : left + width] = letters * ink + (1 - letters) * fill
    return height


def legible(names: Sequence[str]) -> list[str]:
    """`names`, with its number in place of one that no font here can write."""
    return [name if can_write(name) else f"class {index}" for index, name in enumerate(names)]


def _outline(canvas: np.ndarray, corners: np.ndarray, ink: tuple[int, int, int], thickness: int) -> None:
    points = ((corners - 0.5) * 16).round().clip(-(2**26), 2**26).astype(np.int32)
    cv2.polylines(canvas, list(points), True, ink, thickness, cv2.LINE_AA, shift=4)


def write_name(canvas: np.ndarray, path: Path) -> None:
    _tag(canvas, path.stem, 0, len(canvas), (0, 0, 0), 0.38)


def overview_scale(image: Image) -> float:
    return min(_LARGEST / max(image.shape), 1)


def draw(
    image: Image,
    objects: Annotation,
    names: Sequence[str],
    labels: bool | None = None,
    scores: bool = True,
    line_width: int | None = None,
    legend: bool = False,
    ids: Sequence[int] | None = None,
) -> np.ndarray:
    """RGB of the image, shrunk if it is very large, with outlines and a count of each class.

    Args:
        labels: Whether to write the class at each box. By default, only if there are few.
        legend: Count the classes even if it is written at each box.
        ids: Each object's track, which is written at its box, alone if there are many.
    """
    scale, names = overview_scale(image), legible(names)
    canvas = as_rgb(image.read(scale=scale)).copy()
    corners = objects.corners * scale
    thickness = line_width or (2 if len(objects) and np.median(objects.areas()) * scale**2 > 1000 else 1)
    size = max(max(canvas.shape) / 2400, 0.4)
    present, counts = np.unique(objects.classes, return_counts=True)
    for index in present.tolist():
        _outline(canvas, corners[objects.classes == index], colour(index), thickness)
    named = len(objects) <= _MOST_LABELS if labels is None else labels
    for row in reversed(range(len(objects) if named or (ids and labels is None) else 0)):
        if (index := objects.classes[row]) != REGION:
            x, y = corners[row, corners[row, :, 1].argmin()]
            words = [f"#{ids[row]}"] if ids else []
            words += [names[index], *[f"{objects.scores[row]:.2f}"] * scores] * named
            _tag(canvas, " ".join(words), x, y - 40 * size, colour(index), size)
    if legend or (labels is None and len(objects) > _MOST_LABELS):
        top = 0
        for index, count in zip(present.tolist(), counts, strict=True):
            top += _tag(
                canvas, f"{'ignored' if index == REGION else names[index]}: {count}", 0, top, colour(index), size * 1.3
            )
    return canvas


def _view(image: Image, centre: np.ndarray, size: tuple[int, int], scale: float = 1, angle: float = 0) -> np.ndarray:
    """RGB of that width and height around `centre`, enlarged by `scale` and turned back by `angle`."""
    reach, limits = math.hypot(*size) / scale / 2 + 1, np.array(image.shape[::-1])
    low = np.clip(centre - reach, 0, limits - 1)
    window = Window.around([*low, *np.clip(centre + reach, low + 1, limits)])
    shrink = min(scale, 1)
    pixels, own = as_rgb(image.read(window, shrink)), (centre - (window.left, window.top)) * shrink - 0.5
    matrix = cv2.getRotationMatrix2D(own.tolist(), math.degrees(angle), scale / shrink)
    matrix[:, 2] += np.divide(size, 2) - 0.5 - own
    return cv2.warpAffine(pixels, matrix, size)


def crop(image: Image, box: Tensor) -> np.ndarray:
    """RGB of a (5,) box, turned level, with a few pixels around it."""
    x, y, w, h, angle = box.tolist()
    scale = min(_LARGEST / max(w, h, 1), 1)
    return _view(image, np.array([x, y]), (round(w * scale) + 10, round(h * scale) + 10), scale, angle)


def close_up(image: Image, corners: np.ndarray, others: Annotation, caption: str) -> np.ndarray:
    """A small RGB square around the (4, 2) `corners`, which are red. The `others` are white."""
    centre, scale = corners.mean(0), _CLOSE_UP / max(1.8 * np.ptp(corners, axis=0).max(), 48)
    canvas = _view(image, centre, (_CLOSE_UP, _CLOSE_UP), scale)
    _outline(canvas, (others.corners - centre) * scale + _CLOSE_UP / 2, (255, 255, 255), 1)
    _outline(canvas, (corners[None] - centre) * scale + _CLOSE_UP / 2, (255, 40, 40), 2)
    _tag(canvas, caption, 0, 0, (0, 0, 0), 0.42)
    write_name(canvas, Path(image.path))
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


def new_figure(panels: int, width: float = 5, height: float = 4.5) -> tuple[Any, Any]:
    """A matplotlib figure, and its axes side by side."""
    from matplotlib.figure import Figure  # slow to load

    figure = Figure((panels * width, height), layout="constrained")
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def save_figure(path: Path, figure: Any) -> None:
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        text.set_parse_math(False)  # a class may be called $x$
        if not text.get_text().isascii() and (file := font_for(text.get_text())):
            text.get_fontproperties().set_file(file)
    with replacing(path) as partial, warnings.catch_warnings(action="ignore", category=UserWarning):  # missing glyphs
        figure.savefig(partial, dpi=130)
