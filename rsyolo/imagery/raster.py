"""TIFF, read by window through rasterio."""

import warnings
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from rsyolo.errors import UserError
from rsyolo.imagery.base import Image, Window

_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


class Raster(Image):
    """An 8-bit TIFF: grey, with a palette, or with red, green and blue among its bands."""

    def __init__(self, path: Path) -> None:
        self.path = str(path)
        try:
            with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
                # GDAL goes by content, so without a driver a VRT of remote files could pose as a TIFF.
                self._file = rasterio.open(path.absolute(), driver="GTiff")
        except RasterioError:
            raise UserError(f"{path}: this is not a TIFF that can be read.") from None
        self.shape = self._file.shape
        if set(self._file.dtypes) != {"uint8"}:
            raise UserError(f"{path}: its pixels are {self._file.dtypes[0]}, and only 8-bit pictures can be read.")
        colours = self._file.colorinterp
        bands = [band for band, colour in enumerate(colours, 1) if colour != ColorInterp.alpha]
        if set(_RGB) <= set(colours):
            bands = [colours.index(colour) + 1 for colour in _RGB]
        elif len(bands) not in (1, 3):
            raise UserError(f"{path}: none of its {len(bands)} bands are tagged as red, green and blue.")
        self._bands = bands
        self._palette = None
        if colours[0] == ColorInterp.palette:
            table = self._file.colormap(1)
            self._palette = np.array([table.get(index, (0, 0, 0))[:3] for index in range(256)], np.uint8)

    def _pixels(self, window: Window) -> np.ndarray:
        try:
            bands = self._file.read(self._bands, window=((window.top, window.bottom), (window.left, window.right)))
        except RasterioError:
            raise UserError(f"{self.path}: the picture is damaged or cut short.") from None
        if self._palette is not None:
            return self._palette[bands[0]]
        return np.dstack([*bands] * (3 // len(bands)))
