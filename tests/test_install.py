"""Installing outside the checkout. These need a package index, and take minutes: `pytest -m slow`."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from rsyolo.stock_import import NEWEST, OLDEST

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent


def call(*command, cwd):
    inherited = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "PYTEST_CURRENT_TEST")}
    done = subprocess.run([*map(str, command)], cwd=cwd, env=inherited, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_in_a_new_environment_and_with_ultralytics_installed_or_removed_in_any_order(source, bars, tmp_path):
    venv.create(tmp_path / "env", with_pip=True, symlinks=os.name != "nt")
    programs = Path(sysconfig.get_path("scripts", "venv", {"base": tmp_path / "env"}))

    def run(program, *arguments):
        return call(shutil.which(program, path=programs), *arguments, cwd=tmp_path)

    def train(model):
        return run("yolo", "train", f"model={model}", f"data={bars}", "epochs=1", "imgsz=64", "pretrained=False")

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
        (package,) = tmp_path.glob("*.whl")
    else:
        run("pip", "install", "--no-compile", "--no-deps", f"ultralytics=={OLDEST}")
    run("pip", "install", "--no-compile", package)
    run("rsyolo", "demo", "epochs=1")
    assert list(tmp_path.glob("**/demo/predict/coast.geojson"))
    train("rs-retina-obb-n.yaml")
    assert (tmp_path / "runs/obb/train/metrics.json").exists()

    ours, stock = (f"model={name}" for name in ("runs/obb/train/weights/best.pt", "yolo11n-obb.yaml"))
    picture = ["predict", f"source={bars.parent / 'images/val/0.png'}", "imgsz=64"]
    if source == "git":
        run("pip", "install", "--no-compile", f"ultralytics=={NEWEST}")
        assert "96x96, scale" in run("yolo", *picture, ours)
        run("pip", "uninstall", "--yes", "rsyolo")
        assert "Speed:" in run("yolo", *picture, stock)
    else:
        run("pip", "uninstall", "--yes", "ultralytics")
        assert "rsyolo demo" in run("rsyolo", "--help")
        run("pip", "install", "--no-compile", f"ultralytics=={OLDEST}")
        assert "96x96, scale" in run("yolo", *picture, ours)
