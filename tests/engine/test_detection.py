import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
import torch
import ultralytics
import yaml
from ultralytics.engine.results import Results

import rsyolo
from rsyolo import YOLO
from rsyolo.boxes import rotated_iou
from rsyolo.errors import UserError


@pytest.fixture(scope="module")
def model(trained):
    return YOLO(trained)


@pytest.fixture(scope="module")
def picture(bars):
    return bars.parent / "images/val/0.png"


@pytest.fixture(scope="module")
def exported(model):
    return model.export(format="onnx")


def test_stocks_class_opens_our_models(trained, tiny_model, exported):
    for name in (trained, str(tiny_model), exported):
        assert type(ultralytics.YOLO(name)) is YOLO
    assert type(ultralytics.YOLO(model=trained, task="obb")) is YOLO


def test_results_are_stocks(model, picture):
    (result,) = model(picture)
    assert isinstance(result, Results)
    assert len(json.loads(result.to_json())) == len(result.obb) > 0
    assert np.array_equal(result.orig_img, cv2.imread(str(picture)))
    assert result.plot().shape == (96, 96, 3)


def test_every_form_of_a_picture_gives_the_same_boxes(model, picture):
    rgb = PIL.Image.open(picture)
    tensor = torch.from_numpy(np.array(rgb)).permute(2, 0, 1)[None] / 255
    results = model([str(picture), cv2.imread(str(picture)), rgb, tensor, str(picture.with_name("[0].p*"))])
    assert len(results) == 5
    for result in results:
        assert torch.equal(result.obb.data, results[0].obb.data)


def test_a_large_scene_is_tiled_without_being_asked(model, picture):
    pixels = cv2.imread(str(picture))
    alone, scene = model([pixels, np.tile(pixels, (4, 4, 1))], conf=0.3)
    shifts = torch.tensor([[x, y, 0, 0, 0] for x in range(0, 384, 96) for y in range(0, 384, 96)])
    expected = (alone.obb.xywhr + shifts[:, None]).flatten(0, 1)
    assert (rotated_iou(expected, scene.obb.xywhr).amax(1) > 0.4).float().mean() > 0.7
    assert len(scene) < 1.6 * len(expected)


def test_max_det_says_what_it_drops(model, picture, monkeypatch):
    warnings = []
    monkeypatch.setattr(ultralytics.utils.LOGGER, "warning", warnings.append)
    assert len(model(picture, conf=0.01, max_det=1)[0]) == 1
    assert "max_det=1 drops" in warnings[0]


def test_classes_filters(model, bars):
    assert {int(index) for result in model(bars.parent / "images/val", classes=1) for index in result.obb.cls} == {1}


def test_pictures_of_one_name_do_not_overwrite_each_other(model, picture, tmp_path):
    for folder in ("a", "b"):
        (tmp_path / "in" / folder).mkdir(parents=True)
        shutil.copy(picture, tmp_path / "in" / folder / "same.png")
    model(tmp_path / "in", save=True, save_txt=True, project=tmp_path)
    written = sorted(path.name for path in (tmp_path / "predict").rglob("same*"))
    assert written == ["same-2.jpg", "same-2.txt", "same.jpg", "same.txt"]


def test_saving_into_the_sources_own_folder_keeps_the_source(model, picture, tmp_path):
    cv2.imwrite(str(source := tmp_path / "a.jpg"), cv2.imread(str(picture)))
    before = source.read_bytes()
    (tmp_path / "a.geojson").write_text("labels")
    model(source, save=True, save_as="geojson", project=tmp_path.parent, name=tmp_path.name, exist_ok=True)
    assert source.read_bytes() == before
    assert (tmp_path / "a.geojson").read_text() == "labels"
    model(source, save=True, project=tmp_path)
    assert len(model(tmp_path)) == 1  # and none of the outputs


def test_val_finds_its_dataset_and_writes_the_metrics(model, trained, tmp_path):
    scores = model.val(project=tmp_path)
    metrics = json.loads((tmp_path / "val/metrics.json").read_text())
    assert metrics == json.loads((trained.parent.parent / "metrics.json").read_text())
    assert {"AP50", "AP75", "AP50-95", "AP50_voc07"} <= set(metrics) & set(metrics["classes"]["warm"])
    assert scores.box.map50 == scores.results_dict["metrics/mAP50(B)"] == metrics["AP50"]


def test_val_matches_classes_by_name(model, bars, tmp_path):
    def score(*names):
        spec = {"path": str(bars.parent), "val": "images/val", "names": names}
        (tmp_path / "other.yaml").write_text(yaml.safe_dump(spec))
        return model.val(data=tmp_path / "other.yaml", project=tmp_path, plots=False).mean("AP50")

    assert score("Warm", "COOL") > 0.7
    assert score("cool", "warm") < 0.1
    with pytest.raises(UserError, match="no class called hot"):
        score("hot", "cool")


def test_onnx_scores_as_the_checkpoint_does(model, exported, tmp_path):
    ours, theirs = (one.val(project=tmp_path, batch=5).mean("AP50") for one in (model, YOLO(exported)))
    assert theirs == pytest.approx(ours, abs=0.001)


def test_onnx_holds_no_paths_of_this_computer(exported):
    content = Path(exported).read_bytes()
    assert b"site-packages" not in content
    assert rsyolo.__path__[0].encode() not in content


def test_a_fixed_onnx_file_refuses_another_size(exported, picture):
    with pytest.raises(UserError, match="dynamic=True"):
        YOLO(exported)(picture, imgsz=128)


def test_a_newer_or_damaged_checkpoint_is_named(trained, tmp_path):
    torch.save(torch.load(trained, weights_only=True) | {"rsyolo_format": 2}, tmp_path / "newer.pt")
    (tmp_path / "half.pt").write_bytes(trained.read_bytes()[:5000])
    with pytest.raises(UserError, match="Upgrade rsyolo"):
        YOLO(tmp_path / "newer.pt")
    with pytest.raises(UserError, match=r"half\.pt: this is n"):
        YOLO(tmp_path / "half.pt")


def test_stock_weights_give_stocks_boxes(real_data):
    weights = real_data / "stock-weights/yolo11n-obb-nwpu.pt"
    pixels = cv2.resize(cv2.imread(str(real_data / "nwpu-vhr10/positive image set/002.jpg")), (640, 640))
    theirs = ultralytics.YOLO(weights)(pixels, conf=0.5, device="cpu")[0].obb
    for options, least in (({"half": False, "device": "cpu"}, 0.999), ({}, 0.95)):
        ours = YOLO(weights)(pixels, conf=0.5, **options)[0].obb
        assert len(ours) > 3
        assert rotated_iou(ours.xywhr, theirs.xywhr).amax(1).min() > least


def test_a_checkpoint_of_format_1_still_gives_its_recorded_output():
    fixtures = Path(__file__).parent.parent / "fixtures"
    model, recorded = YOLO(fixtures / "format-1.pt"), json.loads((fixtures / "format-1.json").read_text())
    (result,) = model(cv2.imread(str(fixtures / "format-1.png")), conf=0.3, device="cpu")
    assert model.names == {0: "warm", 1: "cool"}
    assert len(recorded) > 2
    torch.testing.assert_close(result.obb.data, torch.tensor(recorded), atol=1e-3, rtol=0)
