"""A large scene with known objects, pieced together from NWPU VHR-10's validation pictures."""

from pathlib import Path

import numpy as np

from rsyolo.imagery import open_image
from rsyolo.labels import Annotation, ClassNames, annotation_of, read_coco


def nwpu_patchwork(folder: Path, side: int, long_side: int = 640) -> tuple[np.ndarray, Annotation, list[str]]:
    """RGB pixels, objects and class names. Pictures are resized to `long_side` and laid in rows while they fit."""
    names, parts = ClassNames(None), []
    pixels = np.full((side, side, 3), 114, np.uint8)
    left = top = bottom = 0
    for name, entries in sorted(read_coco(folder / "instances_val2017.json", names).items()):
        image = open_image(folder / "positive image set" / name)
        scale = long_side / max(image.shape)
        width, height = image.whole.scaled_size(scale)
        if left + width > side:
            left, top = 0, bottom
        if top + height <= side:
            pixels[top : top + height, left : left + width] = image.read(scale=scale)
            parts.append(annotation_of(entries).as_rectangles().moved(np.array([left, top]) / scale, scale))
            left, bottom = left + width, max(bottom, top + height)
    return pixels, Annotation.joined(parts), names.names
