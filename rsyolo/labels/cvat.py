"""The "CVAT for images" export."""

from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from rsyolo.errors import UserError
from rsyolo.labels import xml
from rsyolo.labels.annotation import mask_outline, turned_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, by_picture, collect, shapeless
from rsyolo.labels.rows import numbers

_LARGEST_MASK = 1 << 28  # pixels


def _mask(shape: Element, where: str) -> list[float]:
    """Runs of background and object, in turn, fill the mask's own rectangle row by row."""
    left, top, width, height = numbers([shape.get(key, "") for key in ("left", "top", "width", "height")], where)
    runs = np.array(numbers(shape.get("rle", "").replace(",", " ").split(), where), np.int64)
    if width < 1 or not len(runs) or runs.min() < 0 or not runs.sum() <= int(width) * int(height) <= _LARGEST_MASK:
        raise UserError(f"{where}: the mask's runs do not fit its size.")
    filled = np.repeat(np.arange(len(runs), dtype=np.uint8) % 2, runs)
    return mask_outline(np.pad(filled, (0, -len(filled) % int(width))).reshape(-1, int(width)), left, top)


def _corners(shape: Element, where: str) -> list[float]:
    if shape.tag == "polygon":
        return xml.outline(shape.get("points", ""), where)
    if shape.tag == "mask":
        return _mask(shape, where)
    keys = ("xtl", "ytl", "xbr", "ybr") if shape.tag == "box" else ("cx", "cy", "rx", "ry")
    a, b, c, d, degrees = numbers([*(shape.get(key, "") for key in keys), shape.get("rotation", "0")], where)
    return turned_corners(*((a, b, c, d) if shape.tag == "box" else (a - c, b - d, a + c, b + d)), degrees)


def _pictures(root: Element, path: Path) -> dict[str, Element]:
    """A project's tasks may repeat a name. Its export then keeps the pictures in a folder for each subset."""
    images = [(image.get("name", "").replace("\\", "/"), image) for image in root.iter("image")]
    counts, pictures = Counter(name for name, _ in images), dict[str, Element]()
    for name, image in images:
        if pictures.setdefault(f"{image.get('subset')}/{name}" if counts[name] > 1 else name, image) is not image:
            raise UserError(f'{path} lists two pictures called "{name}". Export each task by itself.')
    return pictures


def read_cvat(path: Path, classes: ClassNames) -> dict[str, list[Entry]]:
    """By file name, the boxes, ellipses, polygons and masks of every picture that the file lists."""
    root = xml.parse(path, "annotations")
    if root.find("track") is not None:
        raise UserError(f'{path} holds tracks. Export it from CVAT as "CVAT for images".')
    pictures = _pictures(root, path)
    shapes = [
        (name, n, shape) for name, image in pictures.items() for n, shape in enumerate(image, 1) if shape.tag != "tag"
    ]

    def parse(where: str, item: tuple[Element, Element]) -> Entry:
        image, shape = item
        if shape.tag not in ("box", "ellipse", "polygon", "mask"):
            return shapeless(where)
        kind, canvas = classes.index(shape.get("label", ""), where), xml.canvas(image.get("height"), image.get("width"))
        return Entry(where, _corners(shape, where), kind, xml.is_difficult(shape), canvas=canvas)

    entries = collect(((f"{path}, {name}, shape {n}", (pictures[name], shape)) for name, n, shape in shapes), parse)
    return by_picture(pictures, (name for name, _, _ in shapes), entries)
