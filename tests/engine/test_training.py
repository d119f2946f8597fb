import csv
import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml

from rsyolo import YOLO
from rsyolo.engine import batch_size
from rsyolo.engine.options import TrainOptions, parse_options
from rsyolo.engine.schedule import rate_factor
from rsyolo.engine.start import freeze
from rsyolo.engine.training import new_run, with_recipe
from rsyolo.errors import UserError
from rsyolo.nn import Timm


@pytest.fixture
def train(bars, tiny_model, tmp_path):
    """Runs a very short training, and gives its trainer."""

    def run(model=tiny_model, callbacks=(), **options):
        model = YOLO(model)
        for event, callback in dict(callbacks).items():
            model.add_callback(event, callback)
        defaults = {"data": bars, "imgsz": 64, "epochs": 1, "fraction": 8, "plots": False, "project": tmp_path}
        model.train(**{key: value for key, value in (defaults | options).items() if value is not None})
        return model.trainer

    return run


def weights(path):
    return torch.load(path, weights_only=True)["weights"]


def test_a_run_leaves_its_files(trained):
    folder = trained.parent.parent
    for name in ("weights/last.pt", "results.png", "args.yaml", "train_batch0.jpg", "val_batch0_pred.jpg"):
        assert (folder / name).stat().st_size
    rows = list(csv.DictReader((folder / "results.csv").read_text().splitlines()))
    metrics = json.loads((folder / "metrics.json").read_text())
    assert len(rows) == 40
    assert float(rows[-1]["metrics/mAP50(B)"]) == pytest.approx(metrics["AP50"], abs=1e-5)
    assert metrics["AP50"] > 0.7


def test_a_finished_checkpoint_holds_no_paths(trained, bars):
    content = trained.read_bytes()
    assert str(bars.parent).encode() not in content
    assert str(trained.parent.parent).encode() not in content


def paper_rate(step, steps_per_epoch):
    epoch = step // steps_per_epoch + 1
    rate = 0.0025 if epoch <= 8 else 0.00025 if epoch <= 11 else 0.000025
    return rate * (1 / 3 + 2 / 3 * step / 500 if step < 500 else 1)


def test_the_recipes_rate_at_each_step_of_a_full_size_run():
    options, count = parse_options(TrainOptions, with_recipe({"cfg": "improved-retinanet.yaml"})), 7874
    rates = [
        options.lr0 * rate_factor(options, s, count, (s // count + s % count / count) / 12) for s in range(12 * count)
    ]
    assert rates == pytest.approx([paper_rate(step, count) for step in range(12 * count)])


def test_the_recipe_reaches_the_optimiser_unchanged(train):
    rates = []
    callbacks = {"optimizer_step": lambda trainer: rates.append(set(trainer.lr.values()))}
    trainer = train(cfg="cfg/recipes/improved-retinanet.yaml", epochs=None, val=False, callbacks=callbacks)
    assert [rate for (rate,) in rates] == pytest.approx([paper_rate(step, 4) for step in range(48)])
    assert (type(trainer.optimizer), trainer.batch_size, trainer.accumulate) == (torch.optim.SGD, 2, 1)
    for group in trainer.optimizer.param_groups:
        assert (group["momentum"], group["weight_decay"], group["nesterov"]) == (0.9, 1e-4, False)


def test_the_recipe_freezes_the_stem_the_first_stage_and_the_backbones_statistics():
    network = YOLO("rs-retina-obb-n.yaml").model.train()
    for layer in freeze(network, parse_options(TrainOptions, with_recipe({"cfg": "improved-retinanet.yaml"}))):
        layer.eval()
    still = {name.split(".")[3] for name, weight in network.named_parameters() if not weight.requires_grad}
    assert still == {"conv1", "bn1", "layer1"}
    assert not network.model[0].body.layer4[1].bn2.training
    assert network.model[1].top[1].training


def test_nbs_accumulates(train):
    assert train(batch=2, nbs=6).learner.steps == 2


def test_a_resumed_run_ends_as_an_unbroken_one_does(train, tmp_path):
    def interrupt(trainer):
        if trainer.epoch == 2:
            raise KeyboardInterrupt

    unbroken = train(epochs=4, name="unbroken", device="cpu")
    with pytest.raises(KeyboardInterrupt):
        train(epochs=4, name="broken", device="cpu", callbacks={"on_train_batch_end": interrupt})
    last = tmp_path / "broken/weights/last.pt"
    with pytest.raises(UserError, match="lr0 cannot change"):
        YOLO(last).train(resume=True, lr0=0.5)
    YOLO(last).train(resume=True)
    torch.testing.assert_close(weights(last), weights(unbroken.last), rtol=0, atol=0)
    with pytest.raises(UserError, match="cannot be resumed"):
        YOLO(last).train(resume=True)


def test_a_diverged_run_stops_and_keeps_its_last_good_checkpoint(train, tmp_path):
    def poison(trainer):
        if trainer.epoch == 1:
            next(trainer.model.parameters()).data.fill_(torch.nan)

    with pytest.raises(UserError, match="diverged"):
        train(epochs=3, callbacks={"on_train_epoch_start": poison})
    assert all(value.isfinite().all() for value in weights(tmp_path / "train/weights/last.pt").values())


def test_fine_tuning_with_other_classes_keeps_the_frozen_layers(train, trained):
    trainer = train(model=trained, single_cls=True, freeze=2)
    before, after = weights(trained), weights(trainer.best)
    assert YOLO(trainer.best).names == {0: "item"}
    assert torch.equal(before["model.1.bn.running_mean"], after["model.1.bn.running_mean"])
    assert not torch.equal(before["model.2.conv.weight"], after["model.2.conv.weight"])


def test_time_ends_the_run_whatever_the_epochs(train):
    assert train(time=1e-9, epochs=50).standing.epochs == 1


@pytest.mark.parametrize(
    ("typed", "expected"), [({}, 96), ({"imgsz": 64}, 64), ({"imgsz": 64, "tile": 128}, 128), ({"tile": 50}, 64)]
)
def test_the_window_is_a_typed_tile_else_a_typed_imgsz_else_the_datasets(train, bars, tmp_path, typed, expected):
    spec = yaml.safe_load(bars.read_text()) | {"path": str(bars.parent), "tile": 96, "overlap": 16}
    (tmp_path / "tiled.yaml").write_text(yaml.safe_dump(spec))
    framing = train(**{"data": tmp_path / "tiled.yaml", "imgsz": None} | typed).card.framing
    assert (framing.size, framing.scale((500, 500))) == (expected, 1)


def test_the_default_batch_fits_the_free_memory(monkeypatch):
    network, cpu = YOLO("rs-retina-obb-n.yaml").model.train(), torch.device("cpu")
    batches = []
    for gigabytes in (0.5, 4, 400):
        monkeypatch.setattr(batch_size, "free_memory", lambda _, free=gigabytes * 1e9: free)
        batches.append(batch_size.fitting_batch(network, 1024, cpu, torch.float32, samples=1000, asked=None))
    assert 1 == batches[0] < batches[1] < batches[2] == 8
    measured = batch_size._kept_bytes(network, 512, cpu, torch.float32) / 2
    assert measured < batch_size.bytes_per_picture(network, 512, cpu, torch.float32) < 2 * measured


def test_a_backbone_that_cannot_be_fetched_is_never_skipped_in_silence(train, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(Timm, "load_imagenet", offline)
    with pytest.raises(UserError, match=r"pretrained=model\.safetensors.*pretrained=False"):
        train(model="rs-retina-obb-n.yaml")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"mixup": 0.5}, "mixup=0.5 does not apply"),
        ({"epoch": 3}, 'Did you mean "epochs"'),
        ({"epochs": "many"}, "epochs='many' is not valid"),
        ({"optimizer": "MuSGD"}, "optimizer='musgd' is not valid"),
        ({"device": "0,99"}, "is not available"),
        ({"overlap": 64}, "overlap=64 is too much"),
        ({"task": "segment"}, "task=segment does not apply"),
    ],
)
def test_an_option_is_refused_by_name_before_anything_is_written(train, tmp_path, option, message):
    with pytest.raises(UserError, match=message):
        train(**option)
    assert not list(Path(tmp_path).iterdir())


def test_a_damaged_val_picture_does_not_cost_the_training(train, bars, tmp_path):
    shutil.copytree(bars.parent, tmp_path / "copy")
    whole = (picture := tmp_path / "copy/images/val/3.png").read_bytes()
    picture.write_bytes(whole[:2000])
    with pytest.raises(UserError, match=r"(?s)3\.png.*resume"):
        train(data=tmp_path / "copy" / bars.name, epochs=2, val=False)
    picture.write_bytes(whole)
    before = weights(last := tmp_path / "train/weights/last.pt")
    YOLO(last).train(resume=True)
    torch.testing.assert_close(weights(last.with_name("best.pt")), before)


def test_a_model_is_scored_and_used_at_the_zoom_and_size_that_it_was_trained_at(train, trained):
    trainer = train(model=trained, imgsz=None, zooms=[2])
    assert (trainer.card.framing.size, trainer.card.framing.scale((96, 96))) == (96, 2)
    assert {view.scale for view in trainer.train_loader.samples.views} == {2}


@pytest.mark.parametrize(
    ("bands", "source", "frozen"), [(None, "retina", True), ([1, 2], "retina", False), (None, "hrd-roitrans", False)]
)
def test_a_stem_is_frozen_only_if_it_was_loaded_and_suits_the_bands(bars, tmp_path, bands, source, frozen):
    YOLO(f"rs-{source}-obb-n.yaml").save(tmp_path / "start.pt")
    options = {"data": bars, "pretrained": tmp_path / "start.pt", "bands": bands, "batch": 2, "project": tmp_path}
    trainer = new_run(YOLO("rs-retina-obb-n.yaml").model, None, options, {})
    assert trainer.model.model[0].body.conv1.weight.requires_grad != frozen
