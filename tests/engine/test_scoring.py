"""`rsyolo score`, and `val` as a source of files for it."""

import json
import shutil
import zipfile

import numpy as np
import pytest
import yaml

from rsyolo import YOLO, cli
from rsyolo.data import Dataset
from rsyolo.engine.datasets import convert_dataset
from rsyolo.engine.scoring import score_files
from rsyolo.errors import UserError
from rsyolo.labels import to_coco
from tests.metrics.test_scores import OFFICIAL


@pytest.fixture(scope="module")
def validated(trained, tmp_path_factory):
    return YOLO(trained).val(save_as="dota,coco,yolo,geojson", project=tmp_path_factory.mktemp("val"))


def dataset_file(folder, **spec):
    (folder / "data.yaml").write_text(yaml.safe_dump(spec))
    return folder / "data.yaml"


def test_the_official_figures_through_the_command_with_no_pictures(real_data, tmp_path):
    folder = real_data / "dota-scoring"
    data = dataset_file(tmp_path, path=str(folder), format="dota", val={"labels": "labelTxt"})
    cli.run(["score", f"data={data}", f"detections={folder / 'detections'}", f"project={tmp_path}"])
    classes = json.loads((tmp_path / "score/metrics.json").read_text())["classes"]
    for name, expected in OFFICIAL.items():
        assert [classes[name][key] for key in ("AP50_voc07", "AP50", "AP75_voc07", "AP75")] == pytest.approx(
            expected, abs=0.002
        )


@pytest.mark.parametrize("pattern", ["Task1_*", "detections.json", "labels/*", "*.geojson"])
def test_scoring_what_val_saved_gives_vals_figures(validated, bars, tmp_path, pattern):
    (tmp_path / "files").mkdir()
    for path in validated.save_dir.glob(pattern):
        shutil.copy(path, tmp_path / "files")
    again = score_files(data=bars, detections=tmp_path / "files", project=tmp_path, plots=False).as_dict()
    first = validated.as_dict()
    assert again.pop("classes").keys() == first.pop("classes").keys()
    assert again.pop("angle_error") == pytest.approx(first.pop("angle_error"), abs=0.01)  # degrees, from rounded pixels
    assert again == pytest.approx(first, abs=1e-3 if pattern == "*.geojson" else 1e-4)


def test_yolo_rows_keep_their_classes_when_the_dataset_numbers_them_otherwise(validated, bars, tmp_path):
    data = convert_dataset(data=bars, to="dota", out=tmp_path / "dota")
    data.write_text(yaml.safe_dump(yaml.safe_load(data.read_text()) | {"names": ["cool", "warm"]}))
    again = score_files(data=data, detections=validated.save_dir / "labels", project=tmp_path, plots=False)
    assert again.mean("AP50") == pytest.approx(validated.mean("AP50"))


def test_val_draws_its_pictures(trained, tmp_path):
    poor = YOLO(trained).val(zooms=0.6, project=tmp_path)
    for name in ("PR_curve.png", "confusion_matrix.png", "misses.jpg", "false_detections.jpg", "val_batch0_pred.jpg"):
        assert (poor.save_dir / name).stat().st_size > 1000


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "Task1_warm.txt",
            "0 .9 0 0 9 0 9 9 0 9\nP9 .9 0 0 9 0 9 9 0 9",
            'line 2: the picture "P9" is not in the val split',
        ),
        ("Task1_hot.txt", "0 .9 0 0 9 0 9 9 0 9", 'class "hot" is not among'),
        ("0.txt", "0 .5 .5 .1 .1", "a confidence"),
        ("0.txt", "7 .5 .5 .1 .1 .9", "class 7 is not among"),
        (
            "results.json",
            '[{"image_id": 0, "category_id": 0, "bbox": [0, 0, 9, 9], "score": 1}]',
            "category 0 is not known",
        ),
    ],
)
def test_an_unknown_picture_or_class_is_an_error(bars, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        score_files(data=bars, detections=tmp_path, project=tmp_path)


def test_task_2_is_scored_against_hulls(bars, tmp_path):
    for kind, name in enumerate(["warm", "cool"]):
        rows = [
            f"{picture.path.stem} 0.9 {' '.join(map(str, [*corners.min(0), *corners.max(0)]))}\n"
            for picture in Dataset(bars).split("val").pictures
            for corners in picture.objects.corners[picture.objects.classes == kind]
        ]
        (tmp_path / f"Task2_{name}.txt").write_text("".join(rows))
    assert score_files(data=bars, detections=tmp_path, project=tmp_path, plots=False).mean("AP50-95") == pytest.approx(
        1
    )


def test_scores_on_training_pictures_are_marked(trained, validated, tmp_path):
    seen = YOLO(trained).val(split="train", project=tmp_path, plots=False)
    assert (validated.trained_on, seen.as_dict()["pictures_trained_on"]) == (0, 48)
    assert "TRAINED ON" in seen.table()
    assert "TRAINED ON" not in validated.table()


def test_a_split_with_no_labels_gives_the_servers_zip(trained, bars, tmp_path):
    (tmp_path / "anything").mkdir()
    for number, name in enumerate(["site__A", "site__B"]):
        shutil.copy(bars.parent / f"images/val/{number}.png", tmp_path / f"anything/{name}.png")
    data = dataset_file(tmp_path, format="dota", test={"images": "anything"})
    YOLO(trained).val(data=data, split="test", save_as="dota", classes=0, project=tmp_path)
    with zipfile.ZipFile(tmp_path / "val/Task1.zip") as archive:
        assert archive.namelist() == ["Task1_warm.txt", "Task1_cool.txt"]
        assert {line.split()[0] for line in archive.read("Task1_warm.txt").splitlines()} == {b"site__A", b"site__B"}
    with pytest.raises(UserError, match="has no dota labels"):
        YOLO(trained).val(data=data, split="test", project=tmp_path)


def test_zooms_and_flips_work_in_val(trained, validated, tmp_path):
    scores = YOLO(trained).val(zooms=[0.8, 1, 1.25], augment=True, project=tmp_path, plots=False)
    assert scores.mean("AP50") > validated.mean("AP50") - 0.15
    assert scores.mean("AP50-95") != validated.mean("AP50-95")


def test_horizontal_ap_agrees_with_pycocotools_on_nwpu(real_data, datasets_dir, tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    (datasets_dir / "nwpu-vhr10").symlink_to(real_data / "nwpu-vhr10")
    dataset, rng = Dataset("nwpu-vhr10.yaml"), np.random.default_rng(0)
    truth = to_coco([(p.path.name, p.shape, p.objects) for p in dataset.split("val").pictures], dataset.names)
    results = []
    for entry in truth["annotations"]:
        for noise in rng.uniform(0.01, 0.25, rng.integers(4)):
            x, y, w, h = entry["bbox"] + rng.normal(0, noise, 4) * np.tile(entry["bbox"][2:], 2)
            found = {"bbox": [x, y, abs(w), abs(h)], "score": rng.random() / (1 + 9 * noise)}
            results.append({key: entry[key] for key in ("image_id", "category_id")} | found)
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    (tmp_path / "results.json").write_text(json.dumps(results))
    data = dataset_file(tmp_path, format="coco", val={"labels": "truth.json"})
    ours = score_files(data=data, detections=tmp_path / "results.json", project=tmp_path, plots=False)

    labels = COCO(tmp_path / "truth.json")
    theirs = COCOeval(labels, labels.loadRes(results), "bbox")
    theirs.params.maxDets = [1, 100, 1000]
    for step in (theirs.evaluate, theirs.accumulate):
        step()
    expected = theirs.eval["precision"][:, :, :, 0, -1].mean((1, 2))
    assert 0.3 < expected[0] < 0.9
    assert [ours.mean(key) for key in ("AP50", "AP75", "AP50-95")] == pytest.approx(
        [expected[0], expected[5], expected.mean()], abs=0.01
    )
