import json
import shutil
import socket
from pathlib import Path

import pytest
import torch

from rsyolo import YOLO
from rsyolo.engine import world
from rsyolo.errors import UserError
from tests.programs import succeed


@pytest.fixture(scope="module")
def both(bars, trained, tmp_path_factory):
    """What each of two processes saved, after training a one-stage and a two-stage model on mostly empty pictures."""
    folder = tmp_path_factory.mktemp("torchrun")
    shutil.copytree(bars.parent, folder / "data")
    for number in range(4, 48):
        (folder / f"data/labels/train/{number}.txt").write_text("")
        if number >= 12:
            (folder / f"data/images/train/{number}.png").unlink()
            (folder / f"data/labels/train/{number}.txt").unlink()
    for file in folder.glob("data/*/val/11.*"):  # so that the scenes cannot be shared out evenly
        file.unlink()
    YOLO(Path(__file__).parents[1] / "fixtures/tiny-two-stage.yaml").save(folder / "two.pt")
    models, data = [str(trained), str(folder / "two.pt")], folder / "data" / bars.name
    with socket.create_server(("127.0.0.1", 0)) as probe:
        where = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    script = Path(__file__).with_name("in_each_process.py")
    succeed("torchrun", "--nproc-per-node=2", *where, script, data, folder, *models, cwd=folder, OMP_NUM_THREADS=1)
    return folder, data, models, [torch.load(folder / f"rank{rank}.pt") for rank in (0, 1)]


@pytest.mark.parametrize("number", [0, 1], ids=["one-stage", "two-stage"])
def test_two_processes_keep_equal_weights_and_score_as_one_does(both, number):
    folder, data, models, outcomes = both
    first, second = (outcome[models[number]] for outcome in outcomes)
    assert any(bool(a) != bool(b) for a, b in zip(first["objects"], second["objects"], strict=True))
    for kind in ("live", "averaged"):
        torch.testing.assert_close(first[kind], second[kind], rtol=0, atol=0)
    before = YOLO(models[number]).model.state_dict()["model.0.conv.weight"]
    assert not torch.equal(first["live"]["model.0.conv.weight"], before)

    assert (first["scenes"], second["scenes"]) == (6, 5)
    run, counts = folder / Path(models[number]).stem, []
    alone = YOLO(run / "weights/best.pt")
    alone.add_callback("on_val_end", lambda job: counts.append(sum(map(len, job.evaluation.found))))
    scores = alone.val(data=data, conf=1e-3, device="cpu", plots=False, project=folder)
    assert first["scores"] == second["scores"] == json.loads((run / "metrics.json").read_text())
    assert first["scores"]["AP50"] == pytest.approx(scores.mean("AP50"), abs=1e-6)
    assert first["detections"] == counts[0] > 0
    assert number or scores.mean("AP50") > 0.5


def test_predict_shares_out_a_folder_and_writes_one_run(both):
    folder, _, _, outcomes = both
    first, second = (outcome["predicted"] for outcome in outcomes)
    assert (len(first), len(second), len({*first, *second})) == (6, 5, 11)
    assert [outcome["own"] for outcome in outcomes] == [1, 3]
    assert [run.name for run in folder.glob("predict*")] == ["predict"]
    assert len(list(folder.glob("predict/labels/[0-9]*.txt"))) == 11
    assert len(json.loads((folder / "predict/detections.json").read_text())["images"]) == 11


def test_a_list_of_devices_starts_the_processes_itself_with_the_plugins(bars, tiny_model, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from torch import nn\nfrom rsyolo.nn import register\n\n@register\nclass Passing(nn.Identity):\n    pass\n"
    )
    (tmp_path / "mine.yaml").write_text(tiny_model.read_text().replace("head:", "  - [-1, 1, Passing, []]\nhead:"))
    model = YOLO(tmp_path / "mine.yaml", plugins=tmp_path / "mine.py")
    scores = model.train(data=bars, device="cpu,cpu", imgsz=64, time=0.0003, plots=False, project=tmp_path / "runs")
    assert [run.name for run in (tmp_path / "runs").iterdir()] == ["train"]
    assert json.loads((tmp_path / "runs/train/metrics.json").read_text()) == scores.as_dict()
    assert model.names == {0: "warm", 1: "cool"}
    with pytest.raises(UserError, match="only training starts a process for each"):
        model.val(device="cpu,cpu")


@pytest.mark.parametrize("count", range(8))
def test_shares_go_back_together_in_order(count):
    assert world.unshared([list(range(count))[rank::3] for rank in range(3)]) == list(range(count))


def test_a_mistake_in_one_process_ends_them_all_with_its_message(bars, tiny_model, tmp_path):
    shutil.copytree(bars.parent, tmp_path / "copy")
    picture = tmp_path / "copy/images/train/3.png"
    picture.write_bytes(picture.read_bytes()[:2000])
    with pytest.raises(UserError, match=r"3\.png: the picture is damaged"):
        YOLO(tiny_model).train(
            data=tmp_path / "copy" / bars.name, device="cpu,cpu", imgsz=64, mosaic=0, project=tmp_path
        )
