"""Finding and opening picture files."""

import os
from pathlib import Path

from rsyolo.imagery.base import Image
from rsyolo.imagery.photo import Photo

_RASTERS = (".tif", ".tiff")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", *_RASTERS)


def list_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The files of those kinds in and under `folder`, in order, without hidden ones."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        found += [Path(parent, name) for name in files if name.lower().endswith(suffixes) and not name.startswith(".")]
    return sorted(found, key=str)


def open_image(path: Path) -> Image:
    """The picture at `path`. Only its header is read."""
    if path.suffix.lower() in _RASTERS:
        from rsyolo.imagery.raster import Raster  # GDAL is slow to load

        return Raster(path)
    return Photo(path)
