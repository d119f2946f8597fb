import os
import tempfile
from pathlib import Path

# Before Ultralytics is imported: the tests keep out of the user's own settings, runs and cache.
_HOME = tempfile.TemporaryDirectory(prefix="rsyolo-tests-")
os.environ |= {"YOLO_CONFIG_DIR": _HOME.name, "RSYOLO_CACHE": f"{_HOME.name}/cache", "YOLO_OFFLINE": "true"}
os.environ["YOLO_AUTOINSTALL"] = "false"
if "PYTEST_XDIST_WORKER" in os.environ:  # each has one core
    os.environ["OMP_NUM_THREADS"] = "1"

import pytest  # noqa: E402
import torch  # noqa: E402
from hypothesis import settings  # noqa: E402
from ultralytics.utils import SETTINGS  # noqa: E402

from rsyolo import YOLO  # noqa: E402
from rsyolo.engine.hardware import choose_device  # noqa: E402
from tests.painted import write_bars  # noqa: E402

SETTINGS.update(runs_dir="runs", datasets_dir=f"{_HOME.name}/datasets")
choose_device("cpu")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])], scope="session")
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("RSYOLO_TEST_DATA"):
        pytest.skip("RSYOLO_TEST_DATA is not set")
    return Path(os.environ["RSYOLO_TEST_DATA"]).resolve()


@pytest.fixture
def datasets_dir(tmp_path):
    before = SETTINGS["datasets_dir"]
    (folder := tmp_path / "datasets").mkdir()
    SETTINGS.update(datasets_dir=str(folder))
    yield folder
    SETTINGS.update(datasets_dir=before)


@pytest.fixture(scope="session")
def bars(tmp_path_factory):
    """A small dataset of 96 px pictures."""
    return write_bars(tmp_path_factory.mktemp("bars"), train=48, val=12, size=96)


@pytest.fixture(scope="session")
def tiny_model():
    """A model YAML that trains in seconds."""
    return Path(__file__).parent / "fixtures" / "tiny-obb.yaml"


@pytest.fixture(scope="session")
def trained(bars, tiny_model, tmp_path_factory):
    """The `best.pt` of a short run that has learnt to find the bars."""
    model = YOLO(tiny_model)
    same_everywhere = {"device": "cpu", "amp": False, "batch": 8}
    options = {"imgsz": 96, "epochs": 40, "lr0": 0.006, "val": False, "project": tmp_path_factory.mktemp("runs")}
    model.train(data=bars, **options, **same_everywhere)
    return model.trainer.best
