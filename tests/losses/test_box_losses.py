import math

import pytest
import torch
from torch.distributions import MultivariateNormal, kl_divergence

from rsyolo.losses import GWD, KLD, IoU, KFIoU, SmoothL1, SquareAngle, gaussian
from tests.oracles import box, random_boxes, shapely_iou

A, B = random_boxes(100, 30, seed=0).double(), random_boxes(100, 30, seed=1).double()
LOSSES = [KLD(), KLD(first="prediction"), GWD(), KFIoU(), SmoothL1(), SquareAngle()]


def covariance(boxes, power=1.0):
    cos, sin = boxes[:, 4].cos(), boxes[:, 4].sin()
    rotation = torch.stack([cos, -sin, sin, cos], 1).view(-1, 2, 2)
    return rotation @ torch.diag_embed((boxes[:, 2:4] ** 2 / 4) ** power) @ rotation.mT


def test_kld_agrees_with_torch_distributions_in_both_directions():
    predicted, target = (MultivariateNormal(boxes[:, :2], covariance(boxes)) for boxes in (A, B))
    torch.testing.assert_close(KLD()(A, B, B), 1 - 1 / (1 + kl_divergence(target, predicted).log1p()))
    torch.testing.assert_close(KLD(2, "prediction")(A, B, B), 1 - 1 / (2 + kl_divergence(predicted, target).log1p()))


def test_wasserstein_agrees_with_the_matrix_form():
    cross = torch.linalg.eigvalsh(covariance(A, 0.5) @ covariance(B) @ covariance(A, 0.5)).sqrt().sum(1)
    trace = (covariance(A) + covariance(B)).diagonal(dim1=1, dim2=2).sum(1)
    expected = (A[:, :2] - B[:, :2]).square().sum(1) + trace - 2 * cross
    torch.testing.assert_close(gaussian.squared_wasserstein(A, B), expected)


def test_kfiou_agrees_with_the_kalman_update():
    a, b = covariance(A), covariance(B)
    shared = (a - a @ (a + b).inverse() @ a).det().sqrt()
    torch.testing.assert_close(gaussian.kalman_iou(A, B), shared / (a.det().sqrt() + b.det().sqrt() - shared))


def test_only_the_angle_term_sees_a_square_turn():
    square, turned = box(0, 0, 20, 20), box(0, 0, 20, 20, degrees=45)
    assert KLD()(turned, square, square).item() == pytest.approx(0, abs=1e-6)
    assert SquareAngle()(turned, square, square).item() == pytest.approx(1)
    assert SquareAngle()(turned, box(0, 0, 40, 20), square).item() == pytest.approx(math.exp(-4 * math.log(2) ** 2))


def test_smooth_l1_of_half_an_anchor():
    anchor = box(0, 0, 20, 20)
    assert SmoothL1(beta=0.1)(box(10, 0, 20, 20), anchor, anchor).item() == pytest.approx(0.45)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_the_right_box_costs_nothing_under_either_of_its_names(loss):
    predicted = box(5, 6, 30, 10, degrees=20).requires_grad_()
    for target in (box(5, 6, 30, 10, degrees=20), box(5, 6, 10, 30, degrees=110)):
        value = loss(predicted, target, box(0, 0, 32, 32))
        assert value.item() == pytest.approx(0, abs=1e-3)
        assert torch.autograd.grad(value, predicted)[0].isfinite().all()


def test_the_iou_loss_has_the_value_and_the_slopes_of_shapelys():
    predicted = A[:20].clone().requires_grad_()
    (loss := IoU()(predicted, B[:20], B[:20])).sum().backward()
    for row, target, value, slopes in zip(A[:20], B[:20], loss, predicted.grad, strict=True):
        assert value.item() == pytest.approx(1 - shapely_iou(row, target), abs=1e-5)
        steps = torch.eye(5).double() * 1e-3
        expected = [(shapely_iou(row - step, target) - shapely_iou(row + step, target)) / 2e-3 for step in steps]
        assert slopes.tolist() == pytest.approx(expected, abs=2e-3)


def test_the_iou_loss_has_modest_slopes_on_parallel_edges():
    predicted = torch.cat([box(10, 10, 8, 4), box(11, 10, 6, 4), box(10, 10, 4, 8, degrees=90), box(12, 11, 8, 8)])
    IoU()(predicted.requires_grad_(), box(10, 10, 8, 4).expand(4, 5), predicted).sum().backward()
    assert predicted.grad.abs().max() < 10
