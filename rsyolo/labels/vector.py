"""Polygons on a map, from GeoJSON, GeoPackage or Shapefile, as the objects of a raster."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry import shape as geometry_of

from rsyolo.errors import UserError, suggestion
from rsyolo.files import read_json
from rsyolo.imagery import Image
from rsyolo.imagery.georeference import LONLAT, Georeference, reproject
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, collect, shapeless
from rsyolo.labels.geojson import require_pyogrio

VECTOR_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp")
_ALL = slice(None)
_CLASS_FIELDS = ("class", "class_name", "label", "category")
# GDAL goes by content, so without this check a description of a web service could pose as a layer.
_SIGNATURES = {".gpkg": b"SQLite format 3", ".shp": b"\x00\x00\x27\x0a"}


@dataclass(frozen=True)
class Layer:
    """Shapely `geometries` with their `properties`, whose keys are in lower case. A `crs` of None is pixels."""

    path: Path
    geometries: np.ndarray
    properties: list[dict[str, Any]]
    crs: str | None
    _trees: dict[str | None, shapely.STRtree] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def fields(self) -> set[str]:
        return {key for properties in self.properties for key in properties}

    def _tree(self, place: Georeference | None, picture: Path) -> shapely.STRtree:
        """The geometries in the picture's CRS. They are kept, since a layer may lie over thousands of rasters."""
        if self.crs and not place:
            raise UserError(f"{picture} has no georeferencing, so the map coordinates in {self.path} cannot be placed.")
        source, target = self.crs, place.crs if self.crs and place else None
        if target not in self._trees:
            geometries = self.geometries
            if source == LONLAT and np.abs(shapely.get_coordinates(geometries)[:, 1]).max(initial=0) > 90:
                raise UserError(f"{self.path} names no CRS, but its coordinates are not degrees. Save it with its CRS.")
            try:
                if source and target:
                    geometries = shapely.transform(geometries, lambda points: reproject(points, source, target))
            except Exception as error:  # GDAL's errors have no public base class.
                raise UserError(f"{self.path}: its coordinates cannot be placed on {picture}: {error}") from None
            self._trees[target] = shapely.STRtree(geometries)
        return self._trees[target]

    def in_pixels(self, place: Georeference | None, picture: Path, rows: np.ndarray | slice = _ALL) -> np.ndarray:
        """The geometries of `rows`, in pixels of `picture`."""
        geometries = self._tree(place, picture).geometries[rows]
        return shapely.transform(geometries, place.from_map) if self.crs and place else geometries

    def on(self, image: Image) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the features whose hulls reach `image`, and their geometries in its pixels."""
        place, path, frame = image.georeference, Path(image.path), shapely.box(0, 0, *image.shape[::-1])
        extents = shapely.box(*place.map_bounds().T) if self.crs and place else [frame]
        rows = np.unique(self._tree(place, path).query(extents)[1])
        pixels = self.in_pixels(place, path, rows)
        reaching = shapely.intersects(shapely.envelope(pixels), frame)
        return rows[reaching], pixels[reaching]


def _crs_name(name: str, path: Path) -> str | None:
    if name.startswith(('LOCAL_CS["pixels"', 'ENGCRS["pixels"')):
        return None
    if name.lower().startswith(("http://www.opengis.net/def/crs/", "https://www.opengis.net/def/crs/")):
        return ":".join(name.split("/")[-3::2])
    if "://" in name.partition("[")[0] or name.startswith("/"):  # GDAL would fetch it
        raise UserError(f"{path}: its CRS must be a name such as EPSG:32617, not {name:.60}.")
    return name


def _read_geojson(path: Path) -> Layer:
    content = read_json(path)
    try:
        features = [content] if content["type"] == "Feature" else content["features"]
        geometries = [geometry_of(feature["geometry"]) if feature.get("geometry") else None for feature in features]
        properties = [{key.lower(): value for key, value in (one.get("properties") or {}).items()} for one in features]
        crs = _crs_name(content["crs"]["properties"]["name"] if content.get("crs") else LONLAT, path)
    except (LookupError, TypeError, ValueError, AttributeError, shapely.errors.ShapelyError) as error:
        raise UserError(f"{path}: this is not a GeoJSON FeatureCollection ({error!r:.80}).") from None
    if not np.isfinite(shapely.get_coordinates(geometries)).all():
        raise UserError(f"{path}: a coordinate is not a finite number.")
    return Layer(path, np.array(geometries, object), properties, crs)


def _read_with_gdal(path: Path, layer: str | None) -> Layer:
    pyogrio, signature = require_pyogrio(), _SIGNATURES[path.suffix.lower()]
    with path.open("rb") as file:
        if file.read(len(signature)) != signature:
            raise UserError(f"{path}: its content is not what its suffix says.")
    try:
        layers = [name for name, geometry in pyogrio.list_layers(path) if geometry]
        if path.suffix.lower() == ".shp" or (layer is None and len(layers) == 1):
            layer = layers[0]
        if layer not in layers:
            raise UserError(f"{path}: set `layer` to one of its layers: {', '.join(layers)}.")
        about, _, geometries, columns = pyogrio.raw.read(path, layer=layer, force_2d=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise UserError(f"{path}: {error}") from None
    if not about["crs"]:
        raise UserError(f"{path} has no CRS. Save it with one; a Shapefile needs its .prj beside it.")
    keys = [name.lower() for name in about["fields"]]
    properties = [
        {key: column[row] for key, column in zip(keys, columns, strict=True)} for row in range(len(geometries))
    ]
    return Layer(path, shapely.from_wkb(geometries, on_invalid="fix"), properties, _crs_name(about["crs"], path))


def read_layer(path: Path, layer: str | None = None) -> Layer:
    return _read_with_gdal(path, layer) if path.suffix.lower() in _SIGNATURES else _read_geojson(path)


def _class_field(layer: Layer, given: str | None) -> str | None:
    fields = layer.fields
    if given and layer.properties and given.lower() not in fields:
        hint = suggestion(given.lower(), fields) or f" It has: {', '.join(sorted(fields)) or 'none'}."
        raise UserError(f'{layer.path} has no field "{given}".{hint}')
    return given.lower() if given else next((key for key in _CLASS_FIELDS if key in fields), None)


def read_vector(
    layer: Layer,
    pixels: np.ndarray,
    rows: np.ndarray,
    classes: ClassNames,
    class_field: str | None,
    scored: bool = False,
) -> list[Entry]:
    """The features numbered `rows`, given their geometries in `pixels`. With no class field, one class."""
    key = _class_field(layer, class_field)

    def parse(where: str, index: int) -> Entry:
        geometry, properties = pixels[index], layer.properties[rows[index]]
        if geometry is None or shapely.get_dimensions(geometry) < 2 or geometry.is_empty:
            return shapeless(where)
        parts = shapely.get_parts(geometry)
        # A box that the antimeridian cut in two is one object again here, so its parts are taken together.
        points = shapely.get_coordinates(
            parts[0].exterior if len(parts) == 1 and parts[0].geom_type == "Polygon" else geometry
        )
        name = properties.get(key) if key else None
        if key and (name is None or name != name):
            raise UserError(f'{where}: its field "{key}" is empty.')
        if isinstance(name, float) and name.is_integer():
            name = int(name)
        numbered = key and str(name).isdecimal() and not classes.growing and str(name) not in classes
        if numbered:
            raise UserError(
                f"{where}: class {name} is a number. Say which name it means, as in aliases: {{{name}: ship}}."
            )
        score = properties.get("confidence", properties.get("score")) if scored else 1
        if not isinstance(score, int | float | np.number) or not np.isfinite(score):
            raise UserError(f'{where}: a detection needs a number in "confidence".')
        kind = classes.index(str(name), where) if key else classes.only(where)
        return Entry(where, points.ravel().tolist(), kind, properties.get("difficult") in (1, "1"), float(score))

    return collect(((f"{layer.path}, feature {row + 1}", index) for index, row in enumerate(rows.tolist())), parse)
