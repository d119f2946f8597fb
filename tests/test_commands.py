"""The `yolo` and `rsyolo` programs, as a user runs them."""

import json
import shutil
from pathlib import Path

import pytest

from rsyolo import cli
from rsyolo.arguments import parse_arguments
from rsyolo.demo import run as demo
from rsyolo.errors import UserError
from rsyolo.stock_import import NEWEST, OLDEST
from tests.programs import run


def test_the_whole_job_through_yolo_with_no_model_named_after_training(bars, tiny_model, tmp_path):
    steps = [
        ["train", f"model={tiny_model}", f"data={bars}", "epochs=1", "tile=64", "plots=False"],
        ["val"],
        ["export", "format=onnx"],
        ["obb", "predict", f"source={bars.parent / 'images/val/0.png'}"],
    ]
    for step in steps:
        done = run("yolo", *step, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert str(Path("train/weights/best.pt")) in done.stdout
    for name in ("val/metrics.json", "train/weights/best.onnx", "predict/0.jpg"):
        assert (tmp_path / "runs/obb" / name).exists()


def test_a_mistake_gives_one_short_message_and_no_traceback(tmp_path):
    done = run("yolo", "train", "model=rs-retina-obb-n.yaml", "data=dotta.yaml", cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr == 'error: dotta.yaml: no such file. Did you mean "dota.yaml"?\n'


STOCK = """
import hashlib, inspect, os, pickle, sys, torch, ultralytics
from ultralytics.cfg import entrypoint
torch.manual_seed(0)
model = ultralytics.YOLO("yolo11n-obb.yaml")
model.save("stock.pt")
print(type(pickle.loads(pickle.dumps(ultralytics.YOLO("stock.pt")))), inspect.signature(ultralytics.YOLO))
entrypoint(f"yolo predict model=stock.pt source={sys.argv[1]} imgsz=64 conf=0.00001 save_txt save_conf verbose=False")
print(hashlib.sha256(open("runs/obb/predict/labels/0.txt", "rb").read()).hexdigest())
try:
    entrypoint("yolo predict model=stock.pt tile=64")
except SyntaxError as error:
    print(error)
print(torch.get_num_threads(), sorted(set(os.environ) - {"RSYOLO_NO_HOOK"}), "rsyolo.engine" in sys.modules)
print(hasattr(entrypoint, "__wrapped__"))
"""


def test_stock_models_behave_exactly_as_without_the_hook(bars, tmp_path):
    outputs = []
    for off in ("0", "1"):
        shutil.rmtree(tmp_path / "runs", ignore_errors=True)
        done = run("python", "-c", STOCK, bars.parent / "images/val/0.png", cwd=tmp_path, RSYOLO_NO_HOOK=off)
        assert done.returncode == 0, done.stderr
        outputs.append(done.stdout.splitlines())
    assert [lines.pop() for lines in outputs] == ["True", "False"]
    assert outputs[0] == outputs[1]
    assert any("is not a valid YOLO argument" in line for line in outputs[0])


def test_importing_and_help_do_not_load_torch(tmp_path):
    code = "import sys, rsyolo.cli; rsyolo.cli.main(['--help']); assert 'torch' not in sys.modules"
    done = run("python", "-c", code, cwd=tmp_path)
    assert done.returncode == 0
    assert "rsyolo demo" in done.stdout


def test_arguments_are_read_as_stock_reads_them():
    typed = ["train", "lr0", "=", "1e-3", "zooms=[0.5,", "1]", "--tile=false", "name=007", "device=0,1", "plots"]
    options = {"lr0": 0.001, "zooms": [0.5, 1], "tile": False, "name": "007", "device": (0, 1)}
    assert parse_arguments(typed) == (["train", "plots"], options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", 'Did you mean "train"'),
        ("train data=dota.yaml", "needs a model"),
        ("val", "Name a model"),
        ("val model=rs-retina-ob.yaml", 'Did you mean "rs-retina-obb.yaml"'),
        ("predict model=rs-retina-obb-n.yaml source=gone.png", r"gone\.png: no such file"),
        ("export model=rs-retina-obb-n.yaml format=coreml", "format=coreml is not available"),
    ],
)
def test_mistakes_are_named(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        cli.run(arguments.split())


def test_the_demo_runs_every_step(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "_SCENES", {"train": 1, "val": 1})
    monkeypatch.setattr(demo, "_LARGE_SIDE", 400)
    cli.run(["demo", "epochs=1", f"project={tmp_path}"])
    assert (tmp_path / "demo/predict/coast.jpg").exists()
    assert json.loads((tmp_path / "demo/predict/coast.geojson").read_text())["type"] == "FeatureCollection"
    assert json.loads((tmp_path / "demo/train/metrics.json").read_text())["objects"] > 5


OTHER_VERSION = """
import ultralytics
ultralytics.__version__ = "9.0.1"
print(type(ultralytics.YOLO("yolo11n-obb.yaml").model).__name__)
ultralytics.cfg.entrypoint("yolo train model=rs-yolo-obb-n.yaml data=dota.yaml")
"""


def test_an_untested_ultralytics_leaves_stock_alone_and_gives_ours_a_clear_message(tmp_path):
    done = run("python", "-c", OTHER_VERSION, cwd=tmp_path)
    assert done.stdout == "OBBModel\n"
    assert done.stderr.startswith(f"error: This rsyolo is tested with Ultralytics {OLDEST} to {NEWEST}, and 9.0.1 is")
    assert f'"ultralytics>={OLDEST},<={NEWEST}"' in (Path(__file__).parent.parent / "pyproject.toml").read_text()
