"""Polygons drawn on a map, and the part of a scene that they cover."""

from unittest.mock import Mock

import numpy as np
import pyogrio
import pytest
import shapely
import yaml
from rasterio import Affine

from rsyolo import YOLO
from rsyolo.data import Augmentation, Dataset, Samples
from rsyolo.data.checks import shared_pictures
from rsyolo.data.samples import Draw
from rsyolo.errors import UserError
from rsyolo.imagery import PADDING, RGB, Framing, open_image
from rsyolo.labels import vector
from tests.painted import UTM, paint_patchwork, write_layer, write_raster

PIXELS, BARS = paint_patchwork(6)
CORNERS = np.array([corners for _, corners in BARS])
QUARTER = CORNERS[CORNERS.max((1, 2)) < 288]


@pytest.fixture
def make(tmp_path):
    def dataset(labels="a.geojson", val=True, pixels=PIXELS, **spec):
        write_raster(tmp_path / "a.tif", pixels)
        part = {"images": "a.tif", "labels": labels}
        (tmp_path / "a.yaml").write_text(
            yaml.safe_dump({"format": "vector", "train": part, "val": part if val else None} | spec)
        )
        return Dataset(tmp_path / "a.yaml")

    return dataset


@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg", "a.shp"])
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:32617"])
def test_polygons_in_any_crs_land_on_their_pixels(make, tmp_path, name, crs):
    write_layer(tmp_path / "a.geojson", CORNERS, [{"Kind": f"船{kind}"} for kind, _ in BARS], crs)
    if name != "a.geojson":
        about, _, geometries, columns = pyogrio.raw.read(tmp_path / "a.geojson")
        pyogrio.raw.write(tmp_path / name, geometries, columns, about["fields"], crs=crs, geometry_type="Polygon")
    dataset = make(name, class_field="kind")
    (picture,) = dataset.split("train").pictures
    assert shapely.hausdorff_distance(shapely.polygons(picture.objects.corners), shapely.polygons(CORNERS)).max() < 1e-3
    assert [dataset.names[index] for index in picture.objects.classes] == [f"船{kind}" for kind, _ in BARS]


@pytest.mark.parametrize(
    ("properties", "spec", "message"),
    [
        ({"kind": "a"}, {"class_field": "knd"}, 'no field "knd". Did you mean "kind"'),
        ({"class": None}, {}, 'feature 1: its field "class" is empty'),
        ({"class": 1}, {"names": ["a", "b"]}, "class 1 is a number"),
        ({}, {"names": ["a", "b"]}, "it names no class"),
    ],
)
def test_mistakes_are_named(make, tmp_path, properties, spec, message):
    write_layer(tmp_path / "a.geojson", CORNERS[:1], [properties])
    with pytest.raises(UserError, match=message):
        make(**spec).split("train")


def test_without_an_area_only_the_ground_near_the_labels_is_used(make, tmp_path):
    write_layer(tmp_path / "a.geojson", QUARTER)
    dataset = make()
    split = dataset.split("train")
    area = split.pictures[0].area
    assert dataset.names == ["object"]
    assert area.covers(shapely.box(40, 40, 250, 250))
    assert area.within(shapely.box(0, 0, 310, 310))
    assert "only the ground near the labels" in split.describe()


def test_training_shows_nothing_from_outside_the_area_and_covers_it_about_once(make, tmp_path):
    write_layer(tmp_path / "a.geojson", QUARTER)
    write_layer(tmp_path / "area.geojson", [[(0, 0), (288, 0), (288, 288), (0, 288)]], crs="EPSG:3857")
    pixels = np.full_like(PIXELS, 255)
    pixels[:288, :288] = 0
    pictures = make(pixels=pixels, area="area.geojson").split("train").pictures
    samples = Samples(pictures, Framing(96, 32), Augmentation(mosaic=0.5, degrees=30, scale=0.5, hsv_v=0))
    assert len(samples) == 16
    assert max(samples[Draw(seed % 16, (seed,))][0].max() for seed in range(48)) == PADDING


def test_a_single_scene_is_split_so_that_no_pixel_is_on_both_sides(make, tmp_path):
    write_layer(tmp_path / "a.geojson", CORNERS)
    dataset = make(val=False, complete=True, pixels=np.zeros_like(PIXELS))
    train, val = (dataset.split(name) for name in ("train", "val"))
    shown = [split.pictures[0].open(RGB).read()[..., 0] == 0 for split in (train, val)]
    assert np.array_equal(shown[0], ~shown[1])
    assert 0.1 < val.object_count() / len(CORNERS) < 0.3
    assert "held out" in val.describe()


def test_scoring_stays_inside_the_area(make, trained, tmp_path):
    write_layer(tmp_path / "a.geojson", QUARTER, [{"class": ["warm", "cool"][k]} for k, c in BARS if c.max() < 288])
    options = {"project": tmp_path, "plots": False}
    assert YOLO(trained).val(data=make().file, **options).mean("AP50") > 0.65
    assert YOLO(trained).val(data=make(complete=True).file, **options).mean("AP50") < 0.45


def test_models_train_from_a_real_geotiff_with_its_layer_and_from_thermal_frames(
    real_data, tiny_model, datasets_dir, tmp_path
):
    part = {"images": "sample_geotiff.tif", "labels": "geotiff_labels.geojson"}
    spec = {"path": str(real_data / "geotiff"), "format": "vector", "train": part}
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(spec))
    (tmp_path / "b.yaml").write_text(yaml.safe_dump(spec | {"val": part}))
    assert Dataset(tmp_path / "b.yaml").split("train").object_count() == 43
    (datasets_dir / "hit-uav").symlink_to(real_data / "hit-uav")
    for data, options in ((tmp_path / "a.yaml", {}), ("hit-uav.yaml", {"fraction": 16})):
        model = YOLO(tiny_model)
        model.train(data=data, imgsz=128, epochs=2, val=False, plots=False, project=tmp_path, **options)
        assert all(0 < row["train/box_loss"] < 10 for row in model.trainer.standing.history)


def test_ground_that_train_and_val_share_is_reported_and_a_cut_scene_is_not(make, tmp_path):
    write_layer(tmp_path / "a.geojson", QUARTER)
    for val, expected in ((True, 1), (False, 0)):
        dataset = make(val=val)
        assert len(shared_pictures([dataset.split("train"), dataset.split("val")])) == expected


def test_a_feature_that_barely_touches_the_raster_is_not_asked_for(make, tmp_path):
    write_layer(tmp_path / "a.geojson", [CORNERS[0], np.array([[-36, 0], [4, 0], [4, 20], [-36, 20]])])
    assert make(complete=True).split("train").pictures[0].objects.classes.tolist() == [0, -1]


def test_a_layer_over_many_rasters_is_reprojected_once_and_gives_each_its_own(tmp_path, monkeypatch):
    (tmp_path / "rasters").mkdir()
    shifts = {f"{top}-{left}": np.array([left, top]) * 96 for top, left in np.ndindex(6, 6)}
    for name, shift in shifts.items():  # stored a quarter turn round
        transform = UTM["transform"] * Affine(0, -1, shift[0] + 96, 1, 0, shift[1])
        write_raster(tmp_path / f"rasters/{name}.tif", PIXELS[:96, :96], transform=transform)
    part = {"images": "rasters", "labels": write_layer(tmp_path / "a.geojson", CORNERS).name}
    (tmp_path / "a.yaml").write_text(yaml.safe_dump({"format": "vector", "complete": True, "train": part, "val": part}))
    monkeypatch.setattr(vector, "reproject", counted := Mock(wraps=vector.reproject))
    pictures = Dataset(tmp_path / "a.yaml").split("train").pictures
    assert (len(pictures), counted.call_count) == (36, 1)
    for picture in pictures:
        local = CORNERS.mean(1) - shifts[picture.path.stem]
        x, y = local[((local > 0) & (local < 96)).all(1)].T
        np.testing.assert_allclose(picture.objects.corners.mean(1), np.c_[y, 96 - x], atol=1e-3)


def test_a_raster_that_runs_past_180_degrees_has_the_features_of_both_sides(tmp_path):
    place = {"crs": "EPSG:4326", "transform": Affine(0.001, 0, 179.95, 0, -0.001, 10)}
    image = open_image(write_raster(tmp_path / "a.tif", PIXELS[:100, :100], **place))
    wests = np.array([179.96, -179.98, -0.005, 179.9])
    layer = vector.Layer(tmp_path, shapely.box(wests, 9.95, wests + 0.01, 9.96), [{}] * 4, "EPSG:4326")
    rows, pixels = layer.on(image)
    assert rows.tolist() == [0, 1]
    np.testing.assert_allclose(shapely.bounds(pixels), [[10, 40, 20, 50], [70, 40, 80, 50]], atol=1e-6)
