"""Finding and opening picture files."""

import os
from pathlib import Path

from rsyolo.imagery.base import Image
from rsyolo.imagery.photo import Photo
from rsyolo.imagery.radiometry import RGB, Radiometry

_RASTERS = (".tif", ".tiff", ".jp2", ".vrt")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", *_RASTERS)


def list_files(folder: Path, suffixes: tuple[str, ...], deep: bool = True) -> list[Path]:
    """The files of those kinds in `folder` and, if `deep`, under it, in order, without hidden ones."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if deep and not name.startswith((".", "__MACOSX"))]
        own = Path(parent)
        found += [own / name for name in files if name.lower().endswith(suffixes) and not name.startswith(".")]
    return sorted(found, key=str)


def open_image(path: Path, radiometry: Radiometry = RGB) -> Image:
    """The picture at `path`. Only its header is read."""
    if path.suffix.lower() in _RASTERS:
        from rsyolo.imagery.raster import Raster  # GDAL is slow to load

        return Raster(path, radiometry)
    return Photo(path, radiometry)
