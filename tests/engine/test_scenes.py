"""Whole scenes in, map layers out."""

import csv
import json
import pickle

import cv2
import numpy as np
import pytest
import torch
import yaml

from rsyolo import YOLO, cli
from rsyolo.engine import results as results_module
from rsyolo.errors import UserError
from rsyolo.labels import Annotation
from rsyolo.metrics import match_scene, score
from tests.painted import paint_patchwork, write_layer, write_raster

PIXELS, BARS = paint_patchwork(4)
TRUTH = Annotation.of([corners for _, corners in BARS], [kind for kind, _ in BARS])


@pytest.fixture(scope="module")
def model(trained):
    return YOLO(trained)


def ap50(result, truth=TRUTH):
    return score([match_scene(truth, result.annotation())], ["warm", "cool"]).mean("AP50")


def test_a_geotiff_gives_geojson_by_default_and_every_other_format_on_request(trained, tmp_path):
    command = [
        "predict",
        f"model={trained}",
        f"source={write_raster(tmp_path / 'bay.tif', PIXELS)}",
        f"project={tmp_path}",
    ]
    cli.run(command)
    assert sorted(path.name for path in (tmp_path / "predict").glob("[!.]*")) == ["bay.geojson", "bay.jpg"]
    features = json.loads((tmp_path / "predict/bay.geojson").read_text())["features"]
    assert features == YOLO(trained)(tmp_path / "bay.tif")[0].to_geojson()["features"]
    assert len(features) == pytest.approx(len(BARS), rel=0.3)

    cli.run([*command, "name=all", "save_as=geojson,gpkg,csv,dota,coco,yolo", "save_crop=True"])
    folder = tmp_path / "all"
    counts = [
        len((folder / "bay.csv").read_text().splitlines()) - 1,
        len((folder / "labels/bay.txt").read_text().splitlines()),
        sum(len(path.read_text().splitlines()) for path in folder.glob("Task1_*.txt")),
        len(json.loads((folder / "detections.json").read_text())["annotations"]),
        len(list(folder.glob("crops/*/*.jpg"))),
    ]
    assert counts == [len(features)] * 5
    assert (folder / "bay.gpkg").exists()


def test_a_folder_goes_on_past_bad_files_fails_at_the_end_and_can_be_resumed(trained, tmp_path, monkeypatch):
    (folder := tmp_path / "in").mkdir()
    for name in "acd":
        write_raster(folder / f"{name}.tif", PIXELS)
    whole = (folder / "c.tif").read_bytes()
    (folder / "b.tif").write_text("not a picture")
    (folder / "c.tif").write_bytes(whole[: len(whole) // 2])
    command = [
        "predict",
        f"model={trained}",
        f"source={folder}",
        f"project={tmp_path}",
        "save_as=geojson,dota",
        "batch=4",
    ]
    with pytest.raises(UserError, match=r"(?s)2 could not be read.*b\.tif.*c\.tif"):
        cli.run(command)
    done = {path.name: path.stat().st_mtime_ns for path in (tmp_path / "predict").glob("*.geojson")}
    assert done.keys() == {"a.geojson", "d.geojson"}

    for name in "bc":
        (folder / f"{name}.tif").write_bytes(whole)
    cli.run([*command, "resume=True"])
    assert all((tmp_path / "predict" / name).stat().st_mtime_ns == time for name, time in done.items())
    rows = [line.split()[0] for line in (tmp_path / "predict/Task1_warm.txt").read_text().splitlines()]
    assert rows == sorted(list("abcd") * rows.count("a"))
    cli.run([*command, "resume=True", "conf=0.3"])
    assert (tmp_path / "predict/a.geojson").stat().st_mtime_ns > done["a.geojson"]


def test_gsd_and_zooms_choose_the_scale(model, tmp_path):
    doubled = cv2.resize(PIXELS, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    path, truth = write_raster(tmp_path / "a.tif", doubled), TRUTH.moved(np.zeros(2), 2)
    (expected,) = model(PIXELS[..., ::-1], conf=0.05)
    assert ap50(expected) > 0.7
    for option in ({"gsd": 1}, {"zooms": [0.5]}):  # the file's pixels are 0.50014 true metres
        (result,) = model(path, conf=0.05, **option)
        assert (len(result), ap50(result, truth)) == pytest.approx((len(expected), ap50(expected)), abs=1e-6)
    with pytest.raises(UserError, match="no georeferencing"):
        model(PIXELS, gsd=1)


def test_a_very_large_scene_is_never_held_whole(model, tmp_path, monkeypatch):
    monkeypatch.setattr(results_module, "_LARGEST_WHOLE", 10**6)
    scene = np.zeros((400, 8192, 3), np.uint8)
    scene[:384, 7000:7384] = PIXELS
    result = pickle.loads(pickle.dumps(model(write_raster(tmp_path / "a.tif", scene, compress="lzw"))[0]))[:3]
    assert result.orig_shape == (400, 8192)
    assert result.orig_img.shape == result.plot().shape == (200, 4096, 3)
    assert len(result.to_geojson()["features"]) == 3
    result.save_crop(tmp_path / "crops")
    for path in (tmp_path / "crops").glob("*/*.jpg"):
        crop = cv2.imread(str(path))
        assert crop.shape[1] >= crop.shape[0]
        middle = crop[crop.shape[0] // 2, crop.shape[1] // 4 : -crop.shape[1] // 4]
        assert middle.max(1).min() > 150  # the bar lies level


def test_a_video_gives_a_video_and_one_table(model, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "flight.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (384, 384))
    for _ in range(5):
        writer.write(PIXELS[..., ::-1].copy())
    writer.release()
    results = model(tmp_path / "flight.avi", vid_stride=2, save=True, save_as="csv", project=tmp_path)
    rows = list(csv.DictReader((tmp_path / "predict/flight.csv").read_text().splitlines()))
    assert ap50(results[0]) > 0.6
    assert [row["frame"] for row in rows] == [frame for frame in "135" for _ in range(len(results[0]))]
    assert cv2.VideoCapture(str(tmp_path / "predict/flight.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 3


def test_a_sequence_keeps_one_stretch(model):
    frame = PIXELS[:96, :96].astype(np.uint16) * 8
    bright, dim = (result.orig_img.mean() for result in model(iter([frame, frame // 2])))
    assert dim < bright / 2


@pytest.mark.parametrize("bands", [[2], [1, 2, 3, 4, 5]])
def test_a_model_trains_on_other_bands_from_rgb_weights_and_keeps_its_radiometry(trained, tmp_path, bands):
    scene = write_raster(tmp_path / "a.tif", np.dstack([PIXELS, PIXELS[..., :2]]).astype(np.uint16) * 8)
    write_layer(tmp_path / "a.geojson", TRUTH.corners)
    spec = {
        "format": "vector",
        "train": {"images": "a.tif", "labels": "a.geojson"},
        "bands": bands,
        "stretch": [0, 2040],
    }
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(spec))
    model = YOLO(trained)
    model.train(data=tmp_path / "a.yaml", imgsz=96, epochs=1, lr0=1e-9, project=tmp_path)
    before, after = (one.model.model[0].conv.weight.cpu() for one in (YOLO(trained), model))
    assert after.shape[1] == len(bands)
    torch.testing.assert_close(after[:, 0], before.sum(1) if bands == [2] else before[:, 0] * 3 / 5, atol=1e-5, rtol=0)
    assert model.card.framing.gsd == pytest.approx((0.5, 0.5), abs=0.001)

    exported = YOLO(model.export())
    assert exported.card == model.card
    assert len(exported(scene, conf=0.1)[0]) == len(model(scene, conf=0.1)[0])
    assert np.array_equal(exported(scene)[0].orig_img[..., 1], PIXELS[..., 1])


def test_deep_copies_of_a_real_scene_score_as_the_8_bit_one_does(real_data, tmp_path):
    from scripts.patchwork import nwpu_patchwork

    pixels, truth, names = nwpu_patchwork(real_data / "nwpu-vhr10", 4096)
    model = YOLO(real_data / "stock-weights/yolo11n-obb-nwpu.pt")
    four = np.pad(np.dstack([pixels, pixels[..., 1]]).astype(np.float32) / 255 + 0.01, ((0, 1), (0, 400), (0, 0)))
    copies = [pixels, pixels.astype(np.uint16) * 8, four]
    results = []
    for number, copy in enumerate(copies):
        padded = np.pad(copy, ((0, 4097 - len(copy)), (0, 4496 - copy.shape[1]), (0, 0)))
        (result,) = model(write_raster(tmp_path / f"{number}.tif", padded), bands=[1, 2, 3], conf=0.01)
        results.append(score([match_scene(truth, result.annotation())], names).mean("AP50"))
    assert results[0] > 0.7
    assert results[1:] == pytest.approx([results[0]] * 2, abs=0.03)
