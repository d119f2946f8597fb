"""What every model must do. A new file in cfg/models joins by being there."""

import cv2
import onnx
import pytest
import torch

from rsyolo import YOLO
from rsyolo.assign import Targets
from rsyolo.catalog import CFG
from rsyolo.engine.exported import OnnxRuntime
from rsyolo.engine.runtime import TorchRuntime
from tests.oracles import box

MODELS = [f"{path.stem}-n.yaml" for path in sorted((CFG / "models").glob("*.yaml"))]
CPU = torch.device("cpu")
OBJECTS = torch.cat([box(30, 30, 40, 14, degrees=30), box(64, 60, 30, 24, degrees=100), box(50, 40, 50, 12)])
CASES = {
    "objects": Targets(OBJECTS, torch.tensor([0, 1, 2]), torch.tensor([0, 0, 1])),
    "no objects": Targets(OBJECTS[:0], torch.zeros(0).long(), torch.zeros(0).long()),
    "a 1 px object": Targets(box(41, 33, 1, 1), torch.tensor([0]), torch.tensor([1])),
    "only a region to ignore": Targets(box(40, 40, 60, 30), torch.tensor([-1]), torch.tensor([0])),
}


def noise(*shape):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(0))


def agreeing(given, expected):
    """The share of candidates that have a twin. Those of nearly equal score may come in another order."""
    assert given.shape == expected.shape
    return (torch.cdist(expected.mT, given.mT, p=torch.inf).amin(2) < 0.02).float().mean().item()


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(name):
    """The model after some steps on one batch, and its loss at each."""
    torch.manual_seed(0)
    model, losses = YOLO(name), []
    optimizer = torch.optim.AdamW(model.model.train().parameters(), 5e-4, fused=True)
    # A later stage's loss first rises, as real RoIs join the objects' own boxes, so it may need many more steps.
    while len(losses) < 20 or (len(losses) < 200 and max(losses[-3:]) >= 0.7 * losses[0]):
        loss = sum(model.model(noise(2, 3, 96, 96), CASES["objects"]).losses.values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    model.model.eval()
    return model, losses


@pytest.mark.parametrize("case", CASES)
def test_losses_and_gradients_are_finite(name, case, device):
    network = YOLO(name).model.to(device).train()
    losses = network(noise(2, 3, 96, 128).to(device), CASES[case].to(device)).losses
    sum(losses.values()).backward()
    assert all(loss.isfinite() for loss in losses.values())
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in network.parameters())


def test_losses_are_computed_in_full_precision_under_autocast(name, device):
    with torch.autocast(device.type, torch.bfloat16):
        lesson = YOLO(name).model.to(device).train()(noise(2, 3, 64, 96).to(device), CASES["objects"].to(device))
    assert all(loss.dtype == torch.float32 and loss.isfinite() for loss in lesson.losses.values())


def test_the_loss_falls_on_one_batch(fitted):
    _, losses = fitted
    assert max(losses[-3:]) < 0.7 * losses[0]


def test_candidates_have_stocks_layout(fitted):
    model, _ = fitted
    output, classes = model.model(noise(2, 3, 96, 128)), len(model.names)
    assert output.shape[:2] == (2, 4 + classes + (model.task == "obb"))
    assert (output[:, 2:4] > 0).all()
    assert ((output[:, 4 : 4 + classes] >= 0) & (output[:, 4 : 4 + classes] <= 1)).all()


def test_saving_and_loading_keep_the_output(fitted, tmp_path):
    model, _ = fitted
    model.save(tmp_path / "model.pt")
    assert torch.load(tmp_path / "model.pt", weights_only=True)["rsyolo_format"] == 1
    assert torch.equal(YOLO(tmp_path / "model.pt").model(noise(1, 3, 96, 96)), model.model(noise(1, 3, 96, 96)))


def test_onnx_gives_the_same_output_in_standard_operators_at_any_size(fitted, tmp_path):
    model, _ = fitted
    path = model.export(format="onnx", imgsz=96, dynamic=True, project=tmp_path)
    graph = onnx.load(path)
    onnx.checker.check_model(graph)
    assert {node.domain for node in graph.graph.node} == {""}
    assert not graph.functions
    runtime = OnnxRuntime(path, CPU)
    for pixels in ((noise(3, 96, 160, 3) * 255).byte(), torch.zeros(1, 64, 32, 3, dtype=torch.uint8)):
        assert agreeing(runtime(pixels), TorchRuntime(model.model, CPU)(pixels)) > 0.98


def test_the_fast_copy_gives_the_same_output_at_any_size(fitted):
    model, _ = fitted
    fast, plain = TorchRuntime.on_a_copy(model.model, CPU), TorchRuntime(model.model, CPU)
    for pixels in ((noise(1, 96, 96, 3) * 255).byte(), (noise(3, 64, 160, 3) * 255).byte()):
        assert agreeing(fast(pixels), plain(pixels)) > 0.98


def test_visualize_draws_a_heat_map(fitted, tmp_path):
    model, _ = fitted
    grey = 0.5 + noise(1, 3, 96, 128) / 20
    model(grey, imgsz=128, conf=0, visualize=True, project=tmp_path)
    blue, _, red = cv2.imread(str(tmp_path / "predict/image0.heat.jpg")).astype(int).transpose(2, 0, 1)
    assert red.shape == (96, 128)
    assert (red - blue).min() < -30 < 30 < (red - blue).max()
