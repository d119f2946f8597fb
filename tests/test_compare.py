import json

import pytest
import torch

from rsyolo.assign import Targets
from rsyolo.engine.trainer import Trainer
from rsyolo.files import read_yaml
from rsyolo.nn import build_network, load_spec
from scripts import compare
from tests.oracles import box


@pytest.mark.parametrize("family", read_yaml(compare.ABLATIONS))
def test_every_ablation_differs_from_its_model_and_can_learn(family, tmp_path):
    targets = Targets(box(30, 30, 40, 14, degrees=30), torch.tensor([0]), torch.tensor([0]))
    for name in compare.variants(f"{family}-n.yaml", tmp_path):
        assert (spec := load_spec(name)) != load_spec(f"{family}-n.yaml")
        assert spec.scale == "n"
        assert 0 < sum(build_network(spec)(torch.rand(2, 3, 64, 64), targets).losses.values()) < torch.inf


def test_a_comparison_holds_out_part_of_train_and_keeps_finished_runs(bars, tiny_model, tmp_path, monkeypatch):
    protocol = {"data": str(bars), "out": str(tmp_path), "holdout": True, "imgsz": 64, "epochs": 1}
    table = compare.compare([str(tiny_model)], **protocol)
    (row,) = (json.loads(path.read_text()) for path in tmp_path.glob("*/row.json"))
    assert f"| {row['scores']['AP50']:.3f} | {row['scores']['AP75']:.3f} |" in table.splitlines()[2]
    assert "val" not in read_yaml(tmp_path / "bars-train.yaml")
    monkeypatch.setattr(compare, "ProcessPoolExecutor", None)
    assert compare.compare([str(tiny_model)], **protocol) == table
    with pytest.raises(TypeError):  # another protocol is another run
        compare.compare([str(tiny_model)], **protocol | {"epochs": 2})


def test_a_run_that_was_stopped_goes_on_from_its_last_epoch(bars, tiny_model, tmp_path, monkeypatch):
    def stopping(trainer):
        started.append(trainer.epoch)
        if started == [0, 1]:
            raise KeyboardInterrupt
        train_epoch(trainer)

    started, train_epoch = [], Trainer._train_epoch
    monkeypatch.setattr(Trainer, "_train_epoch", stopping)
    run = (str(tiny_model), str(bars), tmp_path / "run", {"imgsz": 64, "epochs": 3, "fraction": 8})
    with pytest.raises(KeyboardInterrupt):
        compare._train_and_score(*run)
    assert compare._train_and_score(*run)["epochs"] == 3
    assert started == [0, 1, 1, 2]
