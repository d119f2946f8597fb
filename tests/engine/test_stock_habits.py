"""What users of Ultralytics expect of a model."""

import multiprocessing

import numpy as np
import pytest
import supervision
import torch
import ultralytics
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from ultralytics.nn.modules import Conv2
from ultralytics.utils import SETTINGS

from rsyolo import YOLO
from rsyolo.engine.hardware import choose_device, has_bf16
from rsyolo.engine.options import PredictOptions, ValOptions
from rsyolo.engine.start import load_pretrained
from rsyolo.engine.stock import load_stock
from rsyolo.nn.deployed import fused
from tests.painted import paint_patchwork

SHORT = {"imgsz": 64, "epochs": 2, "fraction": 8, "batch": 4, "plots": False, "device": "cpu"}


def test_supervision_reads_a_result(trained):
    (result,) = YOLO(trained)(paint_patchwork(3)[0])
    detections = supervision.Detections.from_ultralytics(result)
    assert len(detections) == len(result) > 9
    np.testing.assert_allclose(detections.data["xyxyxyxy"], result.obb.xyxyxyxy)
    assert set(detections.data["class_name"]) == {"warm", "cool"}


def test_tensorboard_and_callbacks_follow_a_run(bars, tiny_model, tmp_path):
    model, events = YOLO(tiny_model), []
    for event in ("on_train_start", "on_val_end", "on_model_save", "on_fit_epoch_end", "on_train_end"):
        model.add_callback(event, lambda _, event=event: events.append(event))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(SETTINGS, "tensorboard", True)
        patch.setattr("ultralytics.utils.TESTS_RUNNING", False)
        model.train(data=bars, project=tmp_path, **SHORT)
    assert events[:7] == ["on_train_start", *["on_val_end", "on_model_save", "on_fit_epoch_end"] * 2]
    assert events[-1] == "on_train_end"
    logged = EventAccumulator(str(tmp_path / "train")).Reload()
    assert [point.step for point in logged.Scalars("metrics/mAP50(B)")] == [1, 2]
    assert len(logged.Scalars("train/box_loss")) == 2


def test_spawned_workers_train_as_no_workers_do(bars, tiny_model, tmp_path):
    before, weights = multiprocessing.get_start_method(allow_none=True), []
    multiprocessing.set_start_method("spawn", force=True)
    try:
        for workers in (0, 1):
            (model := YOLO(tiny_model)).train(data=bars, workers=workers, project=tmp_path, **SHORT)
            weights.append(model.model.state_dict())
    finally:
        multiprocessing.set_start_method(before, force=True)
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_detection_follows_a_change_of_the_weights(trained):
    model, picture = YOLO(trained), paint_patchwork(1)[0]
    assert len(model(picture)[0])
    with torch.no_grad():
        model.model.model[-1].classify.output.bias -= 50
    assert not len(model(picture)[0])


def lively(name, path):
    """Stock's model, with weights under which its output depends on its input."""
    torch.manual_seed(0)
    stock = ultralytics.YOLO(name)
    for layer in stock.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        stock.model.train()(torch.rand(2, 3, 160, 224))
    stock.save(path)
    return ultralytics.YOLO(path).model.eval()


@pytest.mark.parametrize("name", ["yolo11n-obb.yaml", "yolo26n-obb.yaml", "yolov8n.yaml"])
def test_stock_weights_give_stocks_candidates_though_only_the_confident_are_computed(name, tmp_path):
    stock, images = lively(name, tmp_path / "stock.pt"), torch.rand(2, 3, 160, 224)
    stock.end2end = False
    ours = load_stock(tmp_path / "stock.pt")[0].requires_grad_(False)
    with torch.no_grad():
        expected = stock(images)[0]
    torch.testing.assert_close(ours(images), expected, atol=0.02, rtol=1e-3)
    # The best few of the finest level, whose boxes come from patches, and all that are as good on the others.
    scores = expected[:, 4 : 4 + stock.model[-1].nc].amax(1)
    conf = scores[:, :560].flatten().topk(21).values[-2:].mean().item()
    for given, every, own in zip(ours(images, conf), expected, scores, strict=True):
        wanted = every[:, own > conf]
        torch.testing.assert_close(given[:, : wanted.shape[1]], wanted, atol=0.02, rtol=1e-3)
        assert not given[:, wanted.shape[1] :].any()


def test_only_predicting_with_stock_weights_is_in_half_precision_unasked(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    lively("yolo11n-obb.yaml", tmp_path / "stock.pt")
    stock, ours = YOLO(tmp_path / "stock.pt"), YOLO(trained)

    def precision(model, kind=PredictOptions, **options):
        return model._runtime(kind(device="cpu", **options)).precision

    assert precision(stock) == precision(ours, half=True) == precision(stock, ValOptions, half=True) == torch.bfloat16
    assert precision(ours) == precision(stock, ValOptions) == torch.float32
    assert precision(stock, half=False) == precision(stock, quantize=32) == torch.float32
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert precision(stock) == torch.float32


def test_half_precision_keeps_the_score_of_stock_weights(real_data, datasets_dir, tmp_path):
    (datasets_dir / "nwpu-vhr10").symlink_to(real_data / "nwpu-vhr10")
    model = YOLO(real_data / "stock-weights/yolo11n-obb-nwpu.pt")
    if not has_bf16(choose_device(None)):
        pytest.skip("needs bf16")
    options = {"data": "nwpu-vhr10-obb.yaml", "tile": False, "plots": False, "project": tmp_path}
    full, half = (model.val(half=half, **options).mean("AP50") for half in (False, True))
    assert 0 < abs(full - half) < 0.005


@pytest.mark.parametrize("scale", "nm")
def test_stock_weights_fill_the_whole_backbone_and_neck_of_rs_yolo_obb(scale, tmp_path):
    stock, network = lively(f"yolo11{scale}-obb.yaml", tmp_path / "stock.pt"), YOLO(f"rs-yolo-obb-{scale}.yaml").model
    assert "with all of layers 0 to 22" in load_pretrained(network, str(tmp_path / "stock.pt")).description
    images, necks = torch.rand(1, 3, 64, 64), []
    for model in (stock, network):
        model.model[23].register_forward_pre_hook(lambda _, inputs: necks.append(list(inputs[0])))
        model(images)
    torch.testing.assert_close(*necks)
    assert sum(map(torch.numel, network.parameters())) < sum(map(torch.numel, stock.parameters()))


def test_a_block_with_a_forward_of_its_own_is_not_fused_wrongly():
    block, features = Conv2(8, 8), torch.rand(2, 8, 6, 6)
    block(features)
    torch.testing.assert_close(fused(block)(features), block.eval()(features))


def test_a_hook_sees_the_networks_own_layer(trained):
    model, seen = YOLO(trained), []
    model(picture := paint_patchwork(1)[0])
    model.model.model[0].bn.register_forward_hook(lambda layer, *_: seen.append(layer))
    model(picture)
    assert seen == [model.model.model[0].bn]


def test_scores_have_stocks_members(trained, tmp_path):
    scores = YOLO(trained).half().val(plots=False, project=tmp_path)
    assert scores.mean_results() == [scores.box.mp, scores.box.mr, scores.box.map50, scores.box.map]
    np.testing.assert_allclose(scores.box.all_ap.mean(1), scores.box.ap)
    assert scores.box.class_result(1)[2] == scores.box.ap50[1] == scores.as_dict()["classes"]["cool"]["AP50"]
    assert scores.confusion_matrix.matrix[:, :2].sum(0).tolist() == scores.objects
    assert scores.to_df()["Class"].to_list() == ["warm", "cool"]
    assert scores.to_csv().splitlines()[1].startswith(f"warm,{scores.objects[0]},")
    assert scores.speed["inference"] > 0


def test_a_callback_finds_stocks_members_on_the_trainer(bars, tiny_model, tmp_path):
    (model := YOLO(tiny_model)).train(data=bars, project=tmp_path, **SHORT)
    trainer = model.trainer
    assert trainer.loss == pytest.approx(sum(trainer.loss_items[name].item() for name in trainer.loss_names))
    assert (trainer.wdir, trainer.args.model) == (tmp_path / "train/weights", str(tiny_model))
    assert 0 < trainer.epoch_time < trainer.standing.seconds
