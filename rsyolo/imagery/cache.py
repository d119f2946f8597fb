"""Decoded copies of large photos, so that training reads a window without decoding the scene again."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from rsyolo.files import replacing
from rsyolo.imagery.base import ArrayImage, Image
from rsyolo.imagery.images import open_image
from rsyolo.imagery.photo import Photo
from rsyolo.imagery.radiometry import RGB, Radiometry

LARGE = 2_000_000  # pixels
_LIMIT = 50 * 10**9  # bytes
# Room that this process has made and not yet used, so that it need not list the folder for every small picture.
_spare: dict[Path, int] = {}


def _make_room(folder: Path, needed: int) -> bool:
    """Drop the least recently used copies until `needed` bytes fit the limit and half of the disk's room."""
    if _spare.get(folder, 0) < needed:
        copies = sorted((stat.st_mtime, stat.st_size, path) for path in folder.glob("*.npy") for stat in [path.stat()])
        used = sum(size for _, size, _ in copies)
        limit = min(_LIMIT, (shutil.disk_usage(folder).free + used) // 2)
        if needed > limit:
            return False
        _spare[folder] = max(needed, limit // 200)
        for _, size, path in copies:
            if used + _spare[folder] <= limit:
                break
            path.unlink(missing_ok=True)
            used -= size
    _spare[folder] -= needed
    return True


def open_cached(path: Path, radiometry: Radiometry = RGB, from_pixels: float = LARGE) -> Image:
    """The picture at `path`, through the cache if it cannot be read by window and has at least `from_pixels`."""
    image = open_image(path, radiometry)
    pixels = image.shape[0] * image.shape[1]
    if not isinstance(image, Photo) or pixels < from_pixels:
        return image
    stat = path.stat()
    key = hashlib.sha256(os.fsencode(f"{path.resolve()} {stat.st_size} {stat.st_mtime_ns} {radiometry}")).hexdigest()
    folder = Path(os.environ.get("RSYOLO_CACHE") or user_cache_path("rsyolo")) / "pixels"
    copy = folder / f"{key[:32]}.npy"
    # The cache only saves time: a full disk, or another run evicting this copy, leaves the picture itself.
    with suppress(OSError, ValueError, EOFError):
        if not copy.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _make_room(folder, radiometry.channels * pixels):
                with replacing(copy) as partial, partial.open("wb") as file:
                    np.save(file, image.read())
        os.utime(copy)
        return ArrayImage(np.load(copy, mmap_mode="r"), image.path)
    return image
