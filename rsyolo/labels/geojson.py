"""GeoJSON as RFC 7946 has it, and GeoPackage."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from rsyolo.errors import UserError
from rsyolo.files import replacing
from rsyolo.imagery.georeference import Georeference
from rsyolo.labels.annotation import Annotation
from rsyolo.labels.ground import attributes, cut_at_antimeridian, lonlat_rings

# Readers take GeoJSON that names no CRS as longitude and latitude.
PIXELS = 'LOCAL_CS["pixels",UNIT["pixel",1]]'


def _geometry(ring: list[list[float]], crosses: bool) -> dict[str, Any]:
    if crosses:
        parts = cut_at_antimeridian(np.array(ring))
        return {"type": "MultiPolygon", "coordinates": [[part.round(9).tolist()] for part in parts]}
    return {"type": "Polygon", "coordinates": [ring]}


def to_geojson(
    objects: Annotation, names: Sequence[str], place: Georeference | None, labels: bool = False
) -> dict[str, Any]:
    """A FeatureCollection in longitude and latitude, or in pixels if the picture has no georeference.

    Args:
        labels: Write whether each object is difficult, in place of a confidence.
    """
    rings = (lonlat_rings(objects, place).round(10) if place else objects.corners.round(4))[:, [0, 1, 2, 3, 0]]
    clockwise = ~shapely.is_ccw(shapely.linearrings(rings))
    rings[clockwise] = rings[clockwise, ::-1]
    crossing = (np.abs(rings[..., 0]) > 180).any(1) & bool(place)
    columns = attributes(objects, names, place)
    if labels:
        del columns["confidence"]
        columns["difficult"] = objects.difficult.tolist()
    features = [
        {"type": "Feature", "properties": dict(zip(columns, row, strict=True)), "geometry": _geometry(ring, crosses)}
        for ring, crosses, *row in zip(rings.tolist(), crossing.tolist(), *columns.values(), strict=True)
    ]
    crs = {} if place else {"crs": {"type": "name", "properties": {"name": PIXELS}}}
    return {"type": "FeatureCollection", **crs, "features": features}


def require_pyogrio() -> Any:
    try:
        import pyogrio.raw
    except ImportError:
        raise UserError("GeoPackage and Shapefile need one more library: pip install pyogrio") from None
    return pyogrio


def write_geopackage(path: Path, objects: Annotation, names: Sequence[str], place: Georeference | None) -> None:
    """One layer, `detections`, in the picture's own CRS."""
    columns = attributes(objects, names, place)
    kinds = {"class": object, "class_id": np.int32}
    polygons = shapely.orient_polygons(shapely.polygons(place.to_map(objects.corners) if place else objects.corners))
    with replacing(path) as partial:
        require_pyogrio().raw.write(
            str(partial),
            shapely.to_wkb(polygons),
            [np.array(values, kinds.get(name, np.float64)) for name, values in columns.items()],
            list(columns),
            layer="detections",
            driver="GPKG",
            geometry_type="Polygon",
            crs=place.crs if place else PIXELS,
            dataset_options={"VERSION": "1.2"},  # which older QGIS and GDAL open without a warning
        )
