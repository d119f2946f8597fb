"""`rsyolo check`, `rsyolo convert`, and pixel effects."""

import shutil

import numpy as np
import pytest
import rasterio
import shapely
import ultralytics
import yaml

from rsyolo import cli
from rsyolo.data import Augmentation, Dataset, Samples
from rsyolo.data.effects import Effects
from rsyolo.data.samples import Draw
from rsyolo.engine.datasets import check_dataset, convert_dataset
from rsyolo.errors import UserError
from rsyolo.imagery import Framing
from tests.oracles import polygon_iou
from tests.painted import paint_patchwork, write_bars, write_layer, write_raster

PIXELS, BARS = paint_patchwork(3)


@pytest.fixture
def mapped(tmp_path):
    """A 16-bit scene of five bands, with a skewed label that sticks out of it."""
    (folder := tmp_path / "source").mkdir()
    deep = np.dstack([PIXELS, PIXELS[..., :2]]).astype(np.uint16) * 200
    write_raster(folder / "a b.tif", deep, descriptions=["red", "green", "blue", "nir", "swir"], nodata=7)
    corners = [*(corners for _, corners in BARS), np.array([[-3.3, 5], [20, 4], [23, 14.7], [1, 12]])]
    write_layer(folder / "a.geojson", corners, [{"class": f"kind {number % 2}"} for number in range(len(corners))])
    part = {"images": "a b.tif", "labels": "a.geojson"}
    (folder / "a.yaml").write_text(yaml.safe_dump({"format": "vector", "complete": True, "train": part, "val": part}))
    return folder / "a.yaml"


@pytest.mark.parametrize("to", ["dota", "yolo", "coco", "geojson"])
@pytest.mark.parametrize("source", ["mapped", "bars"])
def test_each_format_gives_every_box_back(request, tmp_path, source, to):
    before = Dataset(request.getfixturevalue(source))
    after = Dataset(convert_dataset(data=before.file, to=to, out=tmp_path / "out"))
    for old, new in zip(before.split("val").pictures, after.split("val").pictures, strict=True):
        assert old.path.read_bytes() == new.path.read_bytes()
        assert np.array_equal(old.objects.classes, new.objects.classes)
        assert min(map(polygon_iou, *(shapely.polygons(p.objects.corners) for p in (old, new)))) > 0.999
    assert after.names == before.names


def test_tiles_keep_their_depth_their_place_and_every_object_whole_somewhere(mapped, tmp_path):
    tiles = Dataset(convert_dataset(data=mapped, to="dota", out=tmp_path / "out", tile=100, overlap=10)).split("val")
    found = []
    with rasterio.open(mapped.parent / "a b.tif") as source:
        for picture in tiles.pictures:
            with rasterio.open(picture.path) as tile:
                window = source.window(*tile.bounds).round_offsets().round_lengths()
                assert np.array_equal(tile.read(), source.read(window=window))
                assert (tile.crs, tile.nodata, tile.descriptions) == (source.crs, 7, source.descriptions)
            found += [*shapely.polygons(picture.objects.corners + np.array([window.col_off, window.row_off]))]
    assert all(max(polygon_iou(shapely.Polygon(corners), one) for one in found) > 0.999 for _, corners in BARS)


def test_convert_overwrites_only_when_told_and_never_its_source(mapped, tmp_path):
    command = ["convert", f"data={mapped}", "to=yolo"]
    cli.run([*command, f"out={tmp_path / 'out'}"])
    with pytest.raises(UserError, match="not empty"):
        cli.run([*command, f"out={tmp_path / 'out'}"])
    cli.run([*command, f"out={tmp_path / 'out'}", "exist_ok=True"])
    with pytest.raises(UserError, match="holds the dataset itself"):
        cli.run([*command, f"out={mapped.parent}", "exist_ok=True"])


def test_stock_trains_on_converted_tiles(bars, tmp_path, monkeypatch):
    monkeypatch.setattr("ultralytics.data.utils.check_font", lambda *_: None)  # which would download one
    data = convert_dataset(data=bars, to="yolo", out=tmp_path / "out", tile=64, overlap=32)
    model = ultralytics.YOLO("yolo11n-obb.yaml")
    model.train(data=data, epochs=1, imgsz=64, fraction=0.1, plots=False, amp=False, device="cpu", project=tmp_path)
    theirs = sum(len(labels["cls"]) for labels in model.trainer.test_loader.dataset.labels)
    assert theirs == Dataset(data).split("val").object_count()


def test_check_lists_every_problem_with_its_place(tmp_path):
    data = write_bars(root := tmp_path / "set", train=4, val=2, size=96)
    shutil.copy(root / "images/train/3.png", root / "images/val/copy.png")
    (root / "labels/train/0.txt").write_text("0 .5 .5 .2 .2\n9 .5 .5 .2 .2\n0 50 50 20 20")
    (root / "labels/train/1.txt").write_text("0 .5 .5 .2 .2\n0 .5 .5 .2 .2\n1 .5 .5 0 .2")
    (root / "labels/train/stray.txt").write_text("")
    (root / "images/train/2.png").write_text("junk")
    with pytest.raises(UserError, match="Training would stop at 3"):
        check_dataset(data=data, project=tmp_path)
    listed = (tmp_path / "check/problems.txt").read_text()
    for expected in (
        "0.txt, line 2: class 9",
        "0.txt, line 3: these look like pixels",
        "2.png: this is not a picture",
        "1.txt, line 2: duplicate",
        "1.txt, line 3: boxes with no area",
        "stray.txt: label files with no picture",
        "3.png is in train, and in val as",
    ):
        assert expected in listed
    for name in ("objects.png", "train_labels.jpg", "val_labels.jpg"):
        assert (tmp_path / "check" / name).exists()


@pytest.mark.parametrize(("imgsz", "advised"), [(32, True), (96, False)])
def test_check_advises_when_objects_are_too_small(bars, tmp_path, monkeypatch, imgsz, advised):
    warnings = []
    monkeypatch.setattr(ultralytics.utils.LOGGER, "warning", warnings.append)
    check_dataset(data=bars, imgsz=imgsz, plots=False, project=tmp_path)
    assert ["raise imgsz" in warning for warning in warnings] == [True] * advised


def test_only_the_listed_effects_are_applied_and_a_seed_repeats_them(bars):
    def sample(*listed):
        effects = Effects(list(listed), "my.yaml") if listed else None
        return Samples(Dataset(bars).split("val").pictures, Framing(96, 0), Augmentation(), effects=effects)[
            Draw(0, (1,))
        ]

    plain, inverted = sample(), sample({"InvertImg": {"p": 1}})
    assert np.array_equal(inverted[0], 255 - plain[0])
    assert np.array_equal(inverted[1], plain[1])
    noisy, again = (sample({"GaussNoise": {"p": 1}}, "Blur")[0] for _ in range(2))
    assert np.array_equal(noisy, again)
    assert not np.array_equal(noisy, plain[0])


@pytest.mark.parametrize(
    ("entry", "message"), [("Rotate", "move pixels"), ("Blurr", 'Did you mean "Blur"'), ({"Blur": {"size": 3}}, "size")]
)
def test_a_bad_effect_is_named(entry, message):
    with pytest.raises(UserError, match=message):
        Effects([entry], "my.yaml")
