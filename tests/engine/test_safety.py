"""Nothing is lost, nothing leaks, and nothing in a file is run."""

import getpass
import json
import os
import shutil
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import torch
import ultralytics
import yaml
from ultralytics.utils import SETTINGS

from rsyolo import YOLO, files
from rsyolo.engine import trainer
from rsyolo.engine.options import RunOptions
from rsyolo.engine.runs import run_folder
from rsyolo.errors import UserError
from rsyolo.imagery import open_image
from rsyolo.losses import KLD
from rsyolo.nn import Network
from tests.oracles import same_detections
from tests.painted import paint_patchwork, write_raster
from tests.programs import succeed

posix = pytest.mark.skipif(os.name == "nt", reason="it needs fork and resource limits")
SHORT = {"imgsz": 64, "fraction": 8, "batch": 4, "plots": False}


def press_ctrl_c(trainer):
    raise KeyboardInterrupt


@posix
def test_a_kill_at_any_moment_leaves_a_run_that_ends_as_an_unbroken_one(bars, tiny_model, tmp_path):
    succeed(
        "python", Path(__file__).with_name("killing.py"), tiny_model, bars, tmp_path, cwd=tmp_path, OMP_NUM_THREADS=1
    )
    outcomes = json.loads((tmp_path / "outcomes.json").read_text())
    resumed = [outcome for outcome in outcomes if "last.pt" in outcome["left"]]
    assert [outcome["killed"] for outcome in outcomes] == [True] * 20
    assert {outcome["during"] for outcome in resumed} == {"step", "save"}
    assert 10 < len(resumed) < 20
    for outcome in resumed:
        assert outcome["same"]
        assert outcome["files"] == ["args.yaml", "best.pt", "last.pt", "metrics.json", "results.csv"]


@posix
def test_a_full_disk_leaves_the_last_checkpoint_and_says_how_to_go_on(bars, tiny_model, tmp_path, monkeypatch):
    import resource

    model, limits = YOLO(tiny_model), resource.getrlimit(resource.RLIMIT_FSIZE)
    monkeypatch.setattr(trainer.LOGGER, "info", (said := []).append)
    model.add_callback("on_fit_epoch_end", lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1])))
    try:
        with pytest.raises(OSError, match=r"File too large.*(best|last)\.pt"):
            model.train(data=bars, epochs=2, project=tmp_path, verbose=False, **SHORT)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "yolo train resume" in said[-1]
    assert sorted(path.name for path in (tmp_path / "train/weights").iterdir()) == ["best.pt", "last.pt"]
    (again := YOLO(tmp_path / "train/weights/last.pt")).train(resume=True)
    assert [row["epoch"] for row in again.trainer.standing.history] == [1, 2]


@pytest.mark.parametrize("name", ["rs-yolov5-n.yaml", "rs-yolo-obb-n.yaml"])
def test_ctrl_c_says_how_to_resume_and_anchors_and_momentum_go_on(name, bars, tmp_path, monkeypatch):
    options = {"data": bars, "epochs": 2, "project": tmp_path, "device": "cpu", "val": False, **SHORT}
    (unbroken := YOLO(name)).train(name="unbroken", **options)
    monkeypatch.setattr(trainer.LOGGER, "info", (said := []).append)
    (model := YOLO(name)).add_callback("on_fit_epoch_end", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        model.train(name="broken", **options)
    last = tmp_path / "broken/weights/last.pt"
    assert f'yolo train resume model="{last}"' in said[-1]
    (model := YOLO(last)).train(resume=True)
    torch.testing.assert_close(model.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)


def test_a_step_whose_loss_is_not_finite_leaves_no_trace(bars, tiny_model, tmp_path, monkeypatch):
    loss, factors = KLD.__call__, iter([torch.nan, 1, 1, torch.inf])
    monkeypatch.setattr(KLD, "__call__", lambda *arguments: loss(*arguments) * next(factors))
    (model := YOLO(tiny_model)).train(data=bars, epochs=2, project=tmp_path, **SHORT)
    assert model.trainer.ema.updates == 2
    assert all(value.isfinite().all() for value in model.model.state_dict().values())
    assert np.isfinite([value for row in model.trainer.standing.history for value in row.values()]).all()


def test_a_recipe_cannot_name_a_plugin(tiny_model, tmp_path):
    (tmp_path / "trap.py").write_text("raise SystemExit('it was run')")
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump({"plugins": str(tmp_path / "trap.py")}))
    with pytest.raises(UserError, match="cannot ask for code to be run"):
        YOLO(tiny_model).train(cfg=tmp_path / "recipe.yaml")


def test_a_last_checkpoint_that_was_moved_alone_can_be_resumed(bars, tiny_model, tmp_path):
    (model := YOLO(tiny_model)).add_callback("on_fit_epoch_end", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        model.train(data=bars, epochs=1, project=tmp_path, **SHORT)
    YOLO(shutil.copy(model.trainer.last, tmp_path)).train(resume=True)
    assert YOLO(tmp_path / "weights/best.pt").names == {0: "warm", 1: "cool"}


def test_on_windows_a_file_that_is_being_read_is_replaced_once_it_is_free(tmp_path, monkeypatch):
    replace, tries = Path.replace, []

    def busy(path, target):
        if tries.append(path) or len(tries) < 3:
            raise PermissionError
        replace(path, target)

    monkeypatch.setattr(files, "os", SimpleNamespace(name="nt", fsync=os.fsync))
    monkeypatch.setattr(Path, "replace", busy)
    files.write_text(tmp_path / "a.txt", "whole")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_yolo_switches_off_the_error_reports_that_it_started(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentry_sdk", SimpleNamespace(init=lambda dsn: addresses.append(dsn)))
    addresses = []
    with pytest.raises(SystemExit, match="needs a dataset"):
        ultralytics.cfg.entrypoint("yolo train model=rs-yolo-obb-n.yaml")
    assert addresses == [""]


def test_runs_that_start_together_get_folders_of_their_own(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        folders = list(pool.map(lambda _: run_folder(RunOptions(project=str(tmp_path)), "obb", "train"), range(64)))
    assert len(set(folders)) == 64


def test_running_out_of_memory_halves_the_batch_and_goes_on(trained, monkeypatch):
    scene, forward, batches = paint_patchwork(4)[0], Network.forward, []
    expected = YOLO(trained)(scene)[0]

    def cramped(self, images):
        batches.append(len(images))
        return forward(self, images) if len(images) <= room else torch.empty(1 << 50)

    monkeypatch.setattr(Network, "forward", cramped)
    room = 2
    assert same_detections(YOLO(trained)(scene, batch=8)[0], expected) == 1
    assert (batches[:2], max(batches[2:])) == ([8, 4], 2)
    room = 0
    with pytest.raises(UserError, match=r"Out of memory on one 96 x 96 px tile"):
        YOLO(trained)(scene)


NO_NETWORK = """
import os, sys

def watch(event, arguments):
    asks_pip = event == "subprocess.Popen" and "install" in str(arguments[1])
    if asks_pip or event.startswith(("socket.connect", "socket.getaddrinfo", "socket.gethostby", "socket.send")):
        import traceback
        traceback.print_stack()
        os._exit(3)  # an exception could be caught

sys.addaudithook(watch)
from rsyolo import YOLO, cli
from rsyolo.errors import UserError

model, data, picture = sys.argv[1:]
cli.run(["train", f"model={model}", f"data={data}", "epochs=1", "imgsz=64", "fraction=8"])
for command in ("val", f"predict source={picture}", f"track source={picture}", "export", "export format=openvino"):
    cli.run(command.split())
(result,) = YOLO("runs/obb/train/weights/best.onnx")(picture, conf=0.001, max_det=5)
result.plot(), result.plot(pil=True), result.save("plotted.jpg")
try:
    YOLO("secret-project.pt")
except UserError:
    print("YOLO_OFFLINE" in os.environ)
"""


def test_no_mode_touches_the_network_or_the_dataset(bars, tiny_model, tmp_path):
    shutil.copytree(bars.parent, data := tmp_path / "data")
    described = yaml.safe_load(bars.read_text()) | {"names": ["飞机", "=1+1"], "download": "import os; os._exit(4)"}
    (data / bars.name).write_text(yaml.safe_dump(described))

    def listing():
        return {path: path.stat().st_mtime_ns for path in (data, *data.rglob("*"))}

    before, arguments = listing(), (tiny_model, data / bars.name, "data/images/val/0.png")
    assert SETTINGS["sync"]  # stock's analytics are on, as they are by default
    unset = {"YOLO_OFFLINE": None, "YOLO_AUTOINSTALL": None, "CI": None}
    assert succeed("python", "-c", NO_NETWORK, *arguments, cwd=tmp_path, **unset).endswith("False\n")
    assert listing() == before
    for name in ("best.pt", "last.pt", "best.onnx"):
        content = (tmp_path / "runs/obb/train/weights" / name).read_bytes()
        for private in (str(tmp_path), str(Path(__file__).parents[2]), f"{os.sep}{getpass.getuser()}{os.sep}"):
            assert private.encode() not in content


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("ours", [True, False])
def test_a_checkpoint_cannot_run_code(ours, tmp_path):
    torch.save({**({"rsyolo_format": 1} if ours else {}), "model": Trap(tmp_path / "ran")}, tmp_path / "a.pt")
    with pytest.raises(UserError, match="whole rsyolo checkpoint"):
        YOLO(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("argument", ["\"__import__('os').mkdir('ran')\"", "!!python/object/apply:os.mkdir [ran]"])
def test_a_model_yaml_cannot_run_code(argument, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.yaml").write_text(tiny_model.read_text().replace("[8, 3, 2]", f"[{argument}, 3, 2]"))
    with pytest.raises(UserError, match=r"a\.yaml"):
        YOLO("a.yaml")
    assert not Path("ran").exists()


@pytest.fixture
def server():
    """The URL of a server of our own, and a list of the connections that it gets."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        calls, done = [], threading.Event()
        listener.settimeout(0.05)

        def serve():
            while not done.is_set():
                try:
                    calls.append(listener.accept()[0].close())
                except TimeoutError:
                    continue

        (thread := threading.Thread(target=serve)).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/a.tif", calls
        done.set()
        thread.join()


@pytest.mark.parametrize("name", ["a.tif.ovr", "a.tif.OVR", "A.TIF.Ovr", "a.tif.msk", "a.tif.aux.xml"])
def test_a_file_beside_a_raster_cannot_make_us_fetch_a_url(name, server, tmp_path, monkeypatch):
    (url, calls), path = server, write_raster(tmp_path / "a.tif", np.ones((64, 64, 1), np.uint8))
    monkeypatch.setattr("rsyolo.imagery.raster._LARGEST_READ", 1)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    side = 64 if "msk" in name else 32
    (tmp_path / name).write_text(
        f'<PAMDataset><Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{url}</MDI></Metadata></PAMDataset>'
        if name.endswith("xml")
        else f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}"><Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI>'
        f'</Metadata><VRTRasterBand dataType="Byte" band="1"><SimpleSource><SourceFilename>{url}</SourceFilename>'
        "</SimpleSource></VRTRasterBand></VRTDataset>"
    )
    with suppress(UserError):
        open_image(path).read(scale=0.25)
    assert not calls
    with suppress(rasterio.errors.RasterioError), rasterio.open(path) as unguarded:
        unguarded.read_masks(1) if "msk" in name else unguarded.read(1, out_shape=(16, 16))
    assert calls  # so the trap is a real one


def test_class_names_stay_text_in_tables_and_file_names(trained, tmp_path):
    model = YOLO(trained)
    model.model.names = {0: "=1+1", 1: "../x"}
    model(paint_patchwork(2)[0], save_as="csv,dota", save_crop=True, project=tmp_path / "runs")
    folder = tmp_path / "runs/predict"
    assert all(path.is_relative_to(folder) for path in tmp_path.rglob("*") if path.is_file())
    assert len(list((folder / "crops").iterdir())) == len(list(folder.glob("Task1_*.txt"))) == 2
    assert ",'=1+1," in (folder / "image0.csv").read_text()
