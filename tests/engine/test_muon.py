import pytest
import torch

from rsyolo import YOLO
from rsyolo.engine.muon import Muon, orthogonalised
from rsyolo.engine.options import TrainOptions
from rsyolo.engine.schedule import build_optimizer


@pytest.mark.parametrize(("in_bf16", "error"), [(False, 1e-4), (True, 0.03)])
def test_singular_values_come_near_1_and_the_singular_vectors_stay(in_bf16, error):
    for shape in ((3, 8, 40), (3, 40, 8)):
        matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        u, _, v = torch.linalg.svd(matrices, full_matrices=False)
        middle = u.mT @ orthogonalised(matrices, in_bf16) @ v.mT
        values = middle.diagonal(dim1=1, dim2=2)
        assert 0.65 < values.min() < values.max() < 1.25
        torch.testing.assert_close(middle, values.diag_embed(), atol=error, rtol=0)


def test_steps_are_those_of_pytorchs_muon_and_adamw():
    torch.manual_seed(0)
    filters, bias = torch.randn(16, 8, 3, 3), torch.randn(16)
    twins = filters.flatten(1).clone(), bias.clone()
    start, settings = twins[0].clone(), {"lr": 0.01, "weight_decay": 0.05}
    optimisers = [
        Muon([{"params": [filters], "orthogonal": True}, {"params": [bias]}], **settings),
        torch.optim.Muon([twins[0]], momentum=0.9, adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW([twins[1]], **settings),
    ]
    for _ in range(5):
        for ours, theirs in zip((filters, bias), twins, strict=True):
            ours.grad = torch.randn_like(ours)
            theirs.grad = ours.grad.view_as(theirs).clone()
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(bias, twins[1])
    assert (filters.flatten(1) - twins[0]).norm() < 0.03 * (twins[0] - start).norm()  # PyTorch's computes in bf16


def test_outputs_and_the_stem_are_left_to_adamw():
    network = YOLO("rs-yolo-obb-n.yaml").model
    groups = build_optimizer(network, TrainOptions(optimizer="muon")).param_groups
    turned = {weight for group in groups if group["orthogonal"] for weight in group["params"]}
    assert network.model[1].conv.weight in turned
    assert not turned & {network.model[0].conv.weight, network.model[-1].classify.output.weight}
