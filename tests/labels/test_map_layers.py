import csv
import json
import shutil
import subprocess

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.warp
import shapely
from rasterio import Affine

from rsyolo.imagery.georeference import Georeference
from rsyolo.labels import Annotation, to_csv, to_geojson, write_geopackage
from tests.painted import corners_of

SHIP = Annotation.of([corners_of(200, 100, 80, 20, 0)], [0], scores=[0.5])
PLACES = {
    "north up": ("EPSG:32617", Affine(0.5, 0, 500_000, 0, -0.5, 3_000_000), (40, 10, 90)),
    "rotated": ("EPSG:32617", Affine(0.5, 0, 500_000, 0, -0.5, 3_000_000) * Affine.rotation(30), (40, 10, 120)),
    "south up": ("EPSG:32617", Affine(0.5, 0, 500_000, 0, 0.5, 3_000_000) * Affine.rotation(30), (40, 10, 60)),
    "tall pixels": ("EPSG:32617", Affine(0.1, 0, 500_000, 0, -1, 3_000_000), (20, 8, 0)),
    "far from the meridian": ("EPSG:32633", Affine(0.5, 0, 667_295, 0, -0.5, 6_655_205), (40, 10, 92.6)),
    "degrees": ("EPSG:4326", Affine(1e-5, 0, 10, 0, -1e-5, 60), (44.64, 22.28, 90)),
    "feet": ("EPSG:2263", Affine(1, 0, 984_250, 0, -1, 200_000), (24.384, 6.096, 90)),
    "web mercator": ("EPSG:3857", Affine(1, 0, 0, 0, -1, 8_399_738), (40.1, 10.01, 90)),
}


def place_of(crs, transform):
    return Georeference(tuple(transform)[:6], rasterio.CRS.from_string(crs).to_wkt(), (200, 400))


@pytest.mark.parametrize("name", PLACES)
def test_corners_land_where_rasterio_puts_them_and_sizes_are_true(name):
    crs, transform, (length, width, bearing) = PLACES[name]
    (feature,) = to_geojson(SHIP, ["ship"], place_of(crs, transform))["features"]
    (ring,) = feature["geometry"]["coordinates"]
    back = np.transpose(~transform * np.array(rasterio.warp.transform("EPSG:4326", crs, *np.transpose(ring))))
    assert np.linalg.norm(back[:, None] - SHIP.corners[0], axis=2).min(0).max() < 0.01
    assert ring[0] == ring[-1]
    assert shapely.LinearRing(ring).is_ccw
    sizes = {"length_m": pytest.approx(length, rel=1e-3), "width_m": pytest.approx(width, rel=1e-3)}
    expected = {"class": "ship", "class_id": 0, "confidence": 0.5, "bearing": pytest.approx(bearing, abs=0.02)}
    assert feature["properties"] == expected | sizes


@pytest.mark.parametrize(
    ("crs", "transform"),
    [("EPSG:4326", Affine(1e-5, 0, 179.998, 0, -1e-5, 0)), ("EPSG:3832", Affine(1.1132, 0, 3_339_362, 0, -1.1057, 0))],
)
def test_a_box_on_the_antimeridian_is_cut_in_two(crs, transform):
    (feature,) = to_geojson(SHIP, ["ship"], place_of(crs, transform))["features"]
    parts = shapely.get_parts(shapely.geometry.shape(feature["geometry"]))
    assert sorted(round(part.centroid.x) for part in parts) == [-180, 180]
    assert np.abs(shapely.bounds(parts)).max() == 180
    assert all(part.exterior.is_ccw for part in parts)
    assert feature["properties"]["length_m"] == pytest.approx(89.06, abs=0.05)


def test_without_a_georeference_coordinates_are_pixels_and_say_so(tmp_path):
    content = to_geojson(SHIP, ["ship"], None)
    assert shapely.geometry.shape(content["features"][0]["geometry"]).bounds == (160, 90, 240, 110)
    assert content["features"][0]["properties"].keys() == {"class", "class_id", "confidence", "length_px", "width_px"}
    (tmp_path / "a.geojson").write_text(json.dumps(content))
    assert "pixels" in pyogrio.read_info(tmp_path / "a.geojson")["crs"]


@pytest.mark.parametrize("objects", [SHIP, Annotation.of()], ids=["one", "none"])
def test_gdal_opens_both_layers_with_their_crs_and_count(tmp_path, objects):
    place = place_of(*PLACES["north up"][:2])
    write_geopackage(tmp_path / "a.gpkg", objects, ["船"], place)
    (tmp_path / "a.geojson").write_text(json.dumps(to_geojson(objects, ["船"], place)))
    for name, code in (("a.gpkg", 32617), ("a.geojson", 4326)):
        info = pyogrio.read_info(tmp_path / name)
        assert (info["crs"], info["features"]) == (f"EPSG:{code}", len(objects))
        if shutil.which("ogrinfo"):
            printed = subprocess.run(["ogrinfo", "-so", "-al", tmp_path / name], capture_output=True, text=True)
            assert f"Feature Count: {len(objects)}" in printed.stdout
            assert f'ID["EPSG",{code}]]' in printed.stdout
            assert not printed.stderr
    bounds = shapely.bounds(shapely.from_wkb(pyogrio.raw.read(tmp_path / "a.gpkg")[2])).tolist()
    assert bounds == [[500_080, 2_999_945, 500_120, 2_999_955]] * len(objects)


def test_text_in_a_table_stays_text():
    (row,) = csv.DictReader(to_csv(SHIP.moved(np.array([-200, 0])), ["=1+1"], None, {"image": "@a,b.png"}).splitlines())
    assert (row["image"], row["class"], row["x1"]) == ("'@a,b.png", "'=1+1", "-40.0")
