"""Opening files through GDAL, so that a local file cannot make it fetch anything."""

import math
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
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
# GDAL opens a raster's overviews and mask with any driver. Unless it may list the folder, it tries only these names.
_SIDECARS = (".ovr", ".OVR", ".msk", ".MSK")
OFFLINE = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE", "CPL_VSIL_CURL_ALLOWED_FILENAME": "none"}
MOST_SIDE, MOST_BANDS, MOST_BLOCK_BYTES = 2_000_000, 1024, 4 << 30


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


def _refusal(dataset: DatasetReader) -> str | None:
    if max(dataset.shape) > MOST_SIDE or not 0 < dataset.count <= MOST_BANDS:
        return f"a raster may have up to {MOST_SIDE:,} px a side, and from 1 to {MOST_BANDS:,} bands."
    depth = 16 if dataset.dtypes[0].startswith("complex") else np.dtype(dataset.dtypes[0]).itemsize
    if math.prod(dataset.block_shapes[0]) * dataset.count * depth > MOST_BLOCK_BYTES:
        return f"it must be decoded in blocks of over {MOST_BLOCK_BYTES >> 30} GB. Save it as a tiled GeoTIFF."
    if dataset.tags(ns="OVERVIEWS"):
        return "its metadata says that its overviews are in another place. Remove OVERVIEW_FILE from it."
    return None


def open_dataset(path: Path, depth: int = 0) -> DatasetReader:
    is_vrt = path.suffix.lower() == ".vrt"
    if is_vrt:
        _check_sources(path, depth)
    for sidecar in (Path(f"{path}{suffix}") for suffix in _SIDECARS):
        if sidecar.exists():
            open_dataset(sidecar, depth).close()
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning), rasterio.Env(**OFFLINE):
            dataset = DatasetReader(path.absolute(), driver=["VRT"] if is_vrt else _DRIVERS)
            refusal, _ = _refusal(dataset), dataset.colorinterp  # which reads the rest of the header
    except (RasterioError, CPLE_BaseError, CRSError, UnicodeDecodeError):
        cause = "this is not a raster that can be read" if path.exists() else "no such file"
        raise UserError(f"{path}: {cause}.") from None
    if refusal:
        dataset.close()
        raise UserError(f"{path}: {refusal}")
    return dataset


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
