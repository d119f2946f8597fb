"""Saving a window of a picture with all its bands, its depth and its place on the ground."""

import warnings
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.errors import NotGeoreferencedWarning

from rsyolo.files import replacing
from rsyolo.imagery.base import Image, Window
from rsyolo.imagery.gdal import open_dataset
from rsyolo.imagery.masked import outside
from rsyolo.imagery.photo import Photo
from rsyolo.imagery.raster import Raster

_ROWS = 512  # at a time


def _raw(image: Image, window: Window, area: shapely.Geometry | None, fill: float) -> np.ndarray:
    assert isinstance(image, Photo | Raster)
    pixels = image.raw(window)
    return (
        pixels
        if area is None
        else np.where(outside(area, window, window.size)[..., None], pixels.dtype.type(fill), pixels)
    )


def write_excerpt(image: Image, window: Window, area: shapely.Geometry | None, folder: Path, stem: str) -> Path:
    """Write a PNG of a plain photo, and otherwise a GeoTIFF, with nothing outside `area`. Gives its path."""
    if isinstance(image, Photo) and not image.georeference:
        with replacing(path := folder / f"{stem}.png") as partial:
            partial.write_bytes(cv2.imencode(".png", _raw(image, window, area, 0)[..., ::-1])[1].tobytes())
        return path

    width, height = window.size
    with (
        open_dataset(Path(image.path)) as source,
        replacing(path := folder / f"{stem}.tif") as partial,
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
    ):
        place = image.georeference
        shifted = source.transform * rasterio.Affine.translation(window.left, window.top)
        where = (
            {} if source.transform.is_identity else {"transform": shifted, "crs": place.crs if place else source.crs}
        )
        kind = {"dtype": source.dtypes[0], "nodata": source.nodata, "compress": "deflate", "bigtiff": "if_safer"}
        with rasterio.open(partial, "w", "GTiff", width, height, image.band_count, **kind, **where) as copy:
            if isinstance(image, Raster):
                copy.colorinterp, copy.descriptions = source.colorinterp, source.descriptions
                copy.scales, copy.offsets = source.scales, source.offsets
                if source.colorinterp[0].name == "palette":
                    copy.write_colormap(1, source.colormap(1))
            for top in range(0, height, _ROWS):
                strip = Window(
                    window.left, window.top + top, window.right, min(window.top + top + _ROWS, window.bottom)
                )
                pixels = _raw(image, strip, area, source.nodata or 0)
                copy.write(pixels.transpose(2, 0, 1), window=((top, top + strip.size[1]), (0, width)))
    return path
