"""Every model must learn. These take minutes each: run them with `pytest -m slow -s`."""

import pytest
import yaml

from rsyolo import YOLO
from rsyolo.catalog import CFG
from tests.oracles import same_detections
from tests.painted import paint_patchwork, write_bars, write_layer, write_raster

pytestmark = pytest.mark.slow

# AP50 and AP75 on the bars.
FLOORS = {"rs-retina-obb": (0.95, 0.80)}
USUAL_FLOORS = (0.90, 0.60)


def check_exports(model, folder):
    """With and without NMS inside, ONNX gives a trained model's detections on pictures of several sizes."""
    scene = paint_patchwork(4, size=192)[0][..., ::-1]
    pictures = [scene[:192, :192], scene[:130, :300], scene]
    for nms in (False, True):
        exported = YOLO(model.export(nms=nms, dynamic=nms, project=folder))
        for ours, theirs in zip(model(pictures, rect=nms), exported(pictures, rect=nms), strict=True):
            assert len(ours)
            # Of two boxes on one object whose scores both round to 1, the runtimes may keep different ones.
            assert same_detections(ours, theirs, pixels=0.05) > 0.98
            assert same_detections(ours, theirs, pixels=1.5) == 1


@pytest.mark.parametrize("family", sorted(path.stem for path in (CFG / "models").glob("*.yaml")))
def test_rotated_bars_from_scratch(family, tmp_path):
    data = write_bars(tmp_path / "bars", train=160, val=60, size=192)
    model = YOLO(f"{family}-n.yaml")
    scores = model.train(
        data=data,
        imgsz=192,
        epochs=60 if family == "rs-yolov5" else 20,
        batch=8,
        pretrained=False,
        val=False,
        project=tmp_path,
    )
    assert scores.mean("AP50") >= FLOORS.get(family, USUAL_FLOORS)[0]
    assert scores.mean("AP75") >= FLOORS.get(family, USUAL_FLOORS)[1]
    check_exports(model, tmp_path)


def test_labelling_a_quarter_of_a_scene_is_as_good_as_cutting_that_quarter_out(tiny_model, tmp_path):
    (pixels, bars), (unseen, wanted) = paint_patchwork(12), paint_patchwork(5, seed=8)
    quarter = [(kind, corners) for kind, corners in bars if corners.max() < 576]
    for name, scene, own in (("whole", pixels, quarter), ("cut", pixels[:576, :576], quarter), ("val", unseen, wanted)):
        write_raster(tmp_path / f"{name}.tif", scene)
        write_layer(tmp_path / f"{name}.geojson", [c for _, c in own], [{"class": f"kind{kind}"} for kind, _ in own])
    results = []
    for name in ("whole", "cut"):
        splits = {
            split: {"images": f"{n}.tif", "labels": f"{n}.geojson"} for split, n in (("train", name), ("val", "val"))
        }
        splits["val"]["area"] = str(write_layer(tmp_path / "all.geojson", [[(0, 0), (480, 0), (480, 480), (0, 480)]]))
        (tmp_path / "data.yaml").write_text(yaml.safe_dump({"format": "vector", "complete": name == "cut"} | splits))
        options = {"tile": 96, "overlap": 32, "epochs": 30, "batch": 8, "lr0": 0.006, "val": False, "project": tmp_path}
        results.append(YOLO(tiny_model).train(data=tmp_path / "data.yaml", **options).mean("AP50"))
    assert results[1] > 0.9
    assert results[0] == pytest.approx(results[1], abs=0.03)
