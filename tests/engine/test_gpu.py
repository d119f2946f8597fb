"""The paths that only a GPU takes. A machine with none runs them on a stand-in, in a process of their own."""

from pathlib import Path

import pytest
import torch

from rsyolo import YOLO
from rsyolo.catalog import CFG
from rsyolo.engine.muon import Muon
from tests import stand_in_gpu
from tests.oracles import same_detections
from tests.painted import paint_patchwork
from tests.programs import succeed

ROOT = Path(__file__).parents[2]
FAMILIES = sorted(path.stem for path in (CFG / "models").glob("*.yaml"))
SCENE = paint_patchwork(3)[0][..., ::-1]
on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="it runs on the stand-in")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="the stand-in needs a CUDA build of PyTorch")
def test_all_these_pass_on_the_stand_in():
    options = ("-p", "tests.stand_in_gpu", "-q", "-rp", "--tb=short")
    assert "::test_every_model_trains" in succeed("python", "-m", "pytest", *options, __file__, cwd=ROOT)


@on_gpu
def test_the_gpu_refuses_tensors_of_two_devices():
    here, there = torch.arange(3), torch.arange(3, device="cuda")
    for mistake in (lambda: here + there, lambda: here[there], lambda: torch.cat([here, there]), there.numpy):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()


@on_gpu
@pytest.mark.parametrize("family", FAMILIES)
def test_every_model_trains_and_detects_in_half_precision(family, bars, tmp_path):
    model = YOLO(f"{family}-n.yaml")
    options = {"imgsz": 96, "fraction": 2, "pretrained": False, "workers": 0, "plots": False, "project": tmp_path}
    model.train(data=bars, epochs=1, **options)
    assert model.trainer.learner.precision != torch.float32
    assert model.trainer.ema.updates == 1  # a step that is not finite would have been skipped
    (result,) = model(SCENE[:96, :150], tile=96, conf=0, max_det=5, half=True, visualize=True, project=tmp_path)
    assert len(result) == 5


@on_gpu
@pytest.mark.parametrize(("options", "pixels"), [({}, 0.2), ({"half": True, "augment": True, "classes": [1]}, 0.5)])
def test_a_scene_gives_the_cpus_detections(options, pixels):
    model, options = YOLO(ROOT / "tests/fixtures/format-1.pt"), options | {"tile": 96}
    (expected,), (found,) = model(SCENE, device="cpu", **options), model(SCENE, **options)
    assert model.predictor.runtime.device.type == "cuda"
    assert len(expected) > 5
    assert same_detections(expected, found, pixels) > 0.9


@on_gpu
def test_a_batch_of_tiles_stops_the_gpu_no_more_often_than_one_tile():
    model, waits = YOLO(ROOT / "tests/fixtures/format-1.pt"), []
    for side in (96, 96, 160):  # the first also moves the weights
        stand_in_gpu.counts.clear()
        assert len(model(SCENE[:side, :side], tile=96)[0])
        waits.append(stand_in_gpu.counts["waits"])
    if not any(waits):
        pytest.skip("only the stand-in counts")
    assert waits[2] < 1.3 * waits[1]


@on_gpu
def test_stock_weights_give_the_cpus_detections(real_data):
    model = YOLO(real_data / "stock-weights/yolo11n-obb-nwpu.pt")
    (expected,) = model(picture := real_data / "dota/train/images/P0706.png", device="cpu", half=False)
    assert len(expected) > 5
    assert same_detections(expected, model(picture, half=False)[0], 0.5) > 0.9
    assert same_detections(expected, model(picture)[0], 3) > 0.9  # by default, in half precision


@on_gpu
def test_a_run_with_workers_and_a_gradient_scaler_resumes(bars, tiny_model, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    model = YOLO(tiny_model)
    model.add_callback("on_model_save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.train(data=bars, epochs=2, imgsz=64, fraction=24, optimizer="Muon", amp="fp16", project=tmp_path)
    scaled = model.trainer.learner.scaler.get_scale()
    model = YOLO(model.trainer.last)
    model.add_callback("on_train_start", lambda trainer: scales.append(trainer.learner.scaler.get_scale()))
    scales = []
    model.train(resume=True)
    assert scales == [scaled]
    assert (model.trainer.device.type, model.trainer.standing.epochs) == ("cuda", 2)
    assert model.trainer.ema.updates > 0


@on_gpu
def test_muons_padded_batches_give_the_cpus_steps():
    shapes = [(16, 8, 3, 3), (16, 40), (48, 16, 1, 1), (16, 16), (9, 30)]
    steps = []
    for device in ("cpu", "cuda"):
        torch.manual_seed(0)
        weights = [torch.zeros(shape, device=device) for shape in shapes]
        for weight in weights:
            weight.grad = torch.randn(weight.shape).to(device)
        Muon([{"params": weights, "orthogonal": True}]).step()
        steps.append([weight.cpu() for weight in weights])
    for exact, rough in zip(*steps, strict=True):  # a GPU computes in bf16
        assert (exact - rough).norm() < 0.08 * exact.norm()
