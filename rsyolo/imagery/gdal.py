"""Opening files through GDAL, so that a local file cannot make it fetch anything."""

import math
import warnings
from contextlib import suppress
from pathlib import Path

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from rsyolo.errors import UserError
from rsyolo.files import read_text, read_xml
from rsyolo.imagery.georeference import Georeference

# GDAL goes by content, so without a list of drivers a description of a web service could pose as a TIFF.
_DRIVERS = ["GTiff", "JP2OpenJPEG", "PNG", "JPEG", "BMP", "WEBP"]
_DEEPEST_VRT = 8


def _check_sources(vrt: Path, depth: int) -> None:
    if depth > _DEEPEST_VRT:
        raise UserError(f"{vrt}: VRT files refer to each other more than {_DEEPEST_VRT} deep.")
    sources = set()
    for element in read_xml(vrt).iter():
        tag, settings = element.tag.lower(), {key.lower(): value for key, value in element.attrib.items()}
        if tag.endswith(("sourcefilename", "sourcedataset", "dempath")):
            name = element.text or ""
            sources.add(vrt.parent / name if settings.get("relativetovrt", "0") != "0" else Path(name))
    for source in sources:
        if not source.is_file():
            raise UserError(f"{vrt}: its source {source} is not a file on this computer.")
        open_dataset(source, depth + 1).close()


def open_dataset(path: Path, depth: int = 0) -> DatasetReader:
    is_vrt = path.suffix.lower() == ".vrt"
    if is_vrt:
        _check_sources(path, depth)
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning), rasterio.Env():
            return DatasetReader(path.absolute(), driver=["VRT"] if is_vrt else _DRIVERS)
    except RasterioError:
        raise UserError(
            f"{path}: {'this is not a raster that can be read' if path.exists() else 'no such file'}."
        ) from None


def georeference_of(dataset: DatasetReader) -> Georeference | None:
    """None unless the pixels can be placed on the Earth by an affine transform and a CRS."""
    crs, path = dataset.crs, Path(dataset.name)
    prj = next((file for file in (path.with_suffix(".prj"), path.with_suffix(".PRJ")) if file.exists()), None)
    if not crs and prj:
        try:
            crs = CRS.from_wkt(read_text(prj), morph_from_esri_dialect=True)
        except CRSError:
            raise UserError(f"{prj}: this is not a coordinate system in WKT.") from None
    if not crs or dataset.transform.is_identity:
        return None
    found = Georeference(tuple(dataset.transform)[:6], crs.to_wkt(), dataset.shape)
    with suppress(CPLE_BaseError, CRSError):  # a local grid, or another planet
        return found if 0 < found.gsd < math.inf else None
    return None
