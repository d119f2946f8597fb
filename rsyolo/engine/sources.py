"""Whatever `source=` may be, as images."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import torch

from rsyolo.errors import UserError
from rsyolo.files import read_text
from rsyolo.imagery import SUFFIXES, ArrayImage, Image, list_files, open_image

_TO_RGB = {1: cv2.COLOR_GRAY2RGB, 3: cv2.COLOR_BGR2RGB, 4: cv2.COLOR_BGRA2RGB}


def _files(source: str) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_file() and path.suffix.lower() == ".txt":
        return [file for line in read_text(path).splitlines() if line.strip() for file in _listed(path, line.strip())]
    if path.is_dir():
        found = list_files(path, SUFFIXES)
    elif path.exists() or glob.has_magic(source):
        matches = [str(path)] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        found = [Path(match) for match in matches if match.lower().endswith(SUFFIXES)]
    else:
        raise UserError(f"{source}: no such file or folder.")
    if not found:
        raise UserError(f"{source}: no pictures here. These kinds are read: {' '.join(SUFFIXES)}.")
    return found


def _listed(listing: Path, line: str) -> list[Path]:
    if line.lower().endswith(".txt"):
        raise UserError(f"{listing} names another list, {line}. List the pictures themselves.")
    return _files(line if Path(line).exists() else str(listing.parent / line))


def _arrays(source: Any) -> list[np.ndarray]:
    """RGB pictures from stock's forms in memory: BGR arrays, PIL images, and RGB tensors in [0, 1]."""
    if isinstance(source, PIL.Image.Image):
        if source.mode.startswith(("I", "F")):
            raise UserError(f"This PIL image has mode {source.mode}, and only 8-bit pictures can be read.")
        return [np.asarray(PIL.ImageOps.exif_transpose(source).convert("RGB"))]
    if isinstance(source, torch.Tensor) and source.ndim in (3, 4) and source.shape[-3] == 3 and source.numel():
        levels = source if source.dtype == torch.uint8 or source.max() > 1.001 else source * 255
        pixels = levels.detach().float().round().clamp(0, 255).byte().movedim(-3, -1).cpu().contiguous().numpy()
        return list(pixels.reshape(-1, *pixels.shape[-3:]))
    if isinstance(source, np.ndarray) and source.ndim in (2, 3) and source.size and source.dtype == np.uint8:
        channels = source.shape[2] if source.ndim == 3 else 1
        if channels in _TO_RGB:
            return [cv2.cvtColor(source, _TO_RGB[channels])]
    kind = f"{getattr(source, 'dtype', type(source).__name__)} {tuple(getattr(source, 'shape', ())) or ''}".strip()
    raise UserError(
        f"A source is a path, a PIL image, a (height, width, 3) uint8 BGR array or an RGB tensor, not {kind}."
    )


def list_sources(source: Any) -> list[Path | np.ndarray]:
    """The pictures of a file, folder, glob, text file of paths, picture in memory, or list of those."""
    if source is None:
        raise UserError("Prediction needs a picture or a folder, such as source=harbour.tif.")
    items: list[Path | np.ndarray] = []
    for one in source if isinstance(source, list | tuple) else [source]:
        items += _files(os.fspath(one)) if isinstance(one, str | os.PathLike) else _arrays(one)
    return items


def open_sources(items: list[Path | np.ndarray]) -> Iterator[Image]:
    for number, item in enumerate(items):
        yield open_image(item) if isinstance(item, Path) else ArrayImage(item, f"image{number}.jpg")
