"""GeoTIFF, JPEG 2000 and VRT, read by window through rasterio."""

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from rsyolo.errors import UserError
from rsyolo.imagery.base import Image, Window, as_grey, by_channels
from rsyolo.imagery.gdal import OFFLINE, georeference_of, open_dataset
from rsyolo.imagery.georeference import Georeference
from rsyolo.imagery.radiometry import RGB, UNCHANGED, Radiometry, Stretch, describe

# The statistics of a large scene come from a lattice of this many patches a side, each of this side.
_LATTICE, _PATCH = 16, 96
# A window of more pixels than this is shrunk by GDAL as it is read.
_LARGEST_READ = 1 << 24


@dataclass(frozen=True)
class _Survey:
    """What must be the same for every window of a scene.

    Attributes:
        alpha: The band that says where the scene is transparent, if there is one.
    """

    stretch: Stretch
    alpha: int | None


class Raster(Image):
    def __init__(self, path: Path, radiometry: Radiometry = RGB) -> None:
        self.path, self._radiometry = str(path), radiometry
        self.shape, self.tags = self._file.shape, tuple(colour.name for colour in self._file.colorinterp)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_file"}

    @cached_property
    def _file(self) -> DatasetReader:
        return open_dataset(Path(self.path))

    def close(self) -> None:
        if file := vars(self).pop("_file", None):
            file.close()

    @cached_property
    def georeference(self) -> Georeference | None:
        return georeference_of(self._file)

    @property
    def is_deep(self) -> bool:
        return set(self._file.dtypes) != {"uint8"}

    @cached_property
    def _bands(self) -> list[int]:
        if self._file.dtypes[:1] and self._file.dtypes[0].startswith("complex"):
            raise UserError(f"{self.path}: its pixels are complex numbers. Save their amplitude as a raster first.")
        return self._radiometry.choose(self.path, self.tags, self._file.descriptions)

    @cached_property
    def _palette(self) -> np.ndarray | None:
        if self.tags[self._bands[0] - 1] != "palette":
            return None
        table = self._file.colormap(self._bands[0])
        colours = np.array([table.get(index, (0, 0, 0))[:3] for index in range(max(*table, 255) + 1)], np.uint8)
        return colours

    @cached_property
    def _survey(self) -> _Survey:
        stat = Path(self.path).stat()
        return _surveyed(Path(self.path).absolute(), (stat.st_size, stat.st_mtime_ns), self._radiometry)

    @property
    def treatment(self) -> str:
        return "palette" if self._palette is not None else describe(self._bands, self._survey.stretch)

    def raw(self, window: Window, bands: list[int] | None = None, size: tuple[int, int] | None = None) -> np.ndarray:
        """(height, width, bands) as the file holds them, shrunk to the width and height `size` if it is given."""
        file, extent = self._file, ((window.top, window.bottom), (window.left, window.right))
        # GDAL's cache would take a twentieth of the memory. It needs to hold only about one row of tiles.
        row = 1500 * file.width * file.count * np.dtype(file.dtypes[0]).itemsize
        cap = {} if "GDAL_CACHEMAX" in os.environ else {"GDAL_CACHEMAX": min(max(row, 64 << 20), 512 << 20)}
        method = Resampling.nearest if "palette" in self.tags else Resampling.average
        try:
            with rasterio.Env(**OFFLINE, **cap):
                shape = size and (len(bands or file.indexes), size[1], size[0])
                # The bands stay apart in memory, where NumPy works across them many times faster.
                return np.moveaxis(file.read(bands, window=extent, out_shape=shape, resampling=method), 0, -1)
        except RasterioError:
            raise UserError(f"{self.path}: the picture is damaged or cut short.") from None

    def _masked(self, window: Window, alpha: int | None, size: tuple[int, int] | None = None) -> np.ndarray:
        """The chosen bands, with 0 where the file's mask or `alpha` says that there is nothing."""
        pixels = self.raw(window, self._bands, size)
        if alpha:
            pixels[self.raw(window, [alpha], size)[..., 0] == 0] = 0
        elif self._file.mask_flag_enums[0] == [MaskFlags.per_dataset]:
            extent = (window.top, window.bottom), (window.left, window.right)
            pixels[self._file.read_masks(1, window=extent, out_shape=pixels.shape[:2]) == 0] = 0
        return pixels

    def _patches(self) -> list[Window]:
        height, width = self.shape
        tops, lefts = (
            sorted({*np.linspace(0, max(side - _PATCH, 0), min(-(-side // _PATCH), _LATTICE)).astype(int).tolist()})
            for side in self.shape
        )
        return [Window(x, y, min(x + _PATCH, width), min(y + _PATCH, height)) for y in tops for x in lefts]

    def survey(self) -> _Survey:
        patches, alpha = self._patches(), None
        if "alpha" in self.tags and (band := self.tags.index("alpha") + 1) not in self._bands:
            # GDAL also tags a fourth band of near-infrared as alpha. A real one is nearly all clear or opaque.
            values = np.concatenate([self.raw(patch, [band]).ravel() for patch in patches])
            alpha = band if values.any() and np.isin(values, (0, values.max())).mean() > 0.95 else None
        if self._palette is not None:
            return _Survey(UNCHANGED, alpha)
        if fixed := self._radiometry.fixed_stretch(np.dtype(self._file.dtypes[self._bands[0] - 1])):
            return _Survey(fixed, alpha)
        parts = [self._masked(patch, alpha) for patch in patches]
        if sum(part.min() < part.max() for part in parts) < min(len(parts), _LATTICE):
            # The lattice met almost nothing, as it may with a narrow strip of data, so look at everything.
            parts = [self._masked(self.whole, alpha, self.whole.scaled_size(min(2048 / max(self.shape), 1)))]
        corners = np.array([parts[0][0, 0], parts[-1][-1, -1]])
        samples = np.concatenate([part.reshape(-1, len(self._bands)) for part in parts])
        return _Survey(Stretch.robust(samples, corners, self._file.nodata), alpha)

    def _pixels(self, window: Window, scale: float) -> np.ndarray:
        shrink = scale < 1 and window.size[0] * window.size[1] > _LARGEST_READ
        raw = self._masked(window, self._survey.alpha, window.scaled_size(scale) if shrink else None)
        if self._palette is not None:
            pixels = np.take(self._palette, raw[..., 0], 0, mode="clip")
        else:
            pixels = self._survey.stretch(raw)
        if raw.dtype != np.uint8 and self._file.nodata is not None:
            pixels[(raw == np.array(self._file.nodata).astype(raw.dtype)).all(2)] = 0
        if not pixels.flags.c_contiguous:
            pixels = by_channels(lambda part: cv2.merge(list(np.moveaxis(part, -1, 0))), pixels)
        return as_grey(pixels) if self._radiometry.channels == 1 else pixels


@lru_cache(maxsize=100_000)
def _surveyed(path: Path, version: tuple[int, int], radiometry: Radiometry) -> _Survey:
    """Remembered, since training opens a scene again for every window."""
    return Raster(path, radiometry).survey()
