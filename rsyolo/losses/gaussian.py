"""Losses that compare boxes as Gaussians with covariance `R diag(w²/4, h²/4) Rᵀ`, all in closed form."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from rsyolo.boxes import into_frame


def _variances(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The variances along and across each box. A side under a tenth of a pixel counts as that."""
    along, across = (boxes[:, 2:4].clamp_min(0.1).square() / 4).unbind(1)
    return along, across


def _mixed(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The variances of `a` along and across the axes of `b`."""
    along, across = _variances(a)
    sin2 = (a[:, 4] - b[:, 4]).sin().square()
    return along * (1 - sin2) + across * sin2, along * sin2 + across * (1 - sin2)


def _determinant(boxes: Tensor) -> Tensor:
    along, across = _variances(boxes)
    return along * across


def kl_divergence(p: Tensor, q: Tensor) -> Tensor:
    """(N,) KL(p ‖ q) of (N, 5) boxes."""
    dx, dy = into_frame(p[:, 0] - q[:, 0], p[:, 1] - q[:, 1], q[:, 4])
    (p_along, p_across), (q_along, q_across) = _mixed(p, q), _variances(q)
    spread = (dx.square() + p_along) / q_along + (dy.square() + p_across) / q_across
    return ((spread + (_determinant(q) / _determinant(p)).log()) / 2 - 1).clamp_min(0)


def squared_wasserstein(a: Tensor, b: Tensor) -> Tensor:
    """(N,) squared 2-Wasserstein distance of (N, 5) boxes, in square pixels."""
    (a_along, a_across), (b_along, b_across) = _mixed(a, b), _variances(b)
    root = (a_along * b_along + a_across * b_across + 2 * (_determinant(a) * _determinant(b)).sqrt()).sqrt()
    shift = (a[:, :2] - b[:, :2]).square().sum(1)
    return (shift + a_along + a_across + b_along + b_across - 2 * root).clamp_min(0)


def kalman_iou(a: Tensor, b: Tensor) -> Tensor:
    """(N,) overlap of the product of two Gaussians moved onto one centre: 1/3 for equal shapes, less otherwise."""
    (a_along, a_across), (b_along, b_across) = _mixed(a, b), _variances(b)
    det_a, det_b = _determinant(a), _determinant(b)
    det_sum = det_a + det_b + a_along * b_across + a_across * b_along
    shared = (det_a / det_sum * det_b).sqrt()
    return shared / (det_a.sqrt() + det_b.sqrt() - shared)


def _bounded(distance: Tensor, tau: float) -> Tensor:
    return 1 - 1 / (tau + distance.log1p())


@dataclass(frozen=True)
class KLD:
    """`1 - 1 / (tau + ln(1 + D))`, where D is KL(target ‖ prediction) or, with `first="prediction"`, the reverse."""

    tau: float = 1.0
    first: Literal["target", "prediction"] = "target"

    def __post_init__(self) -> None:
        if self.tau < 1 or self.first not in ("target", "prediction"):
            raise ValueError('tau must be at least 1, and first must be "target" or "prediction"')

    def __call__(self, predicted: Tensor, target: Tensor, reference: Tensor) -> Tensor:
        pair = (target, predicted) if self.first == "target" else (predicted, target)
        return _bounded(kl_divergence(*pair), self.tau)


@dataclass(frozen=True)
class GWD:
    """The same bounded form around the Wasserstein distance, measured in units of the boxes' size."""

    tau: float = 1.0

    def __call__(self, predicted: Tensor, target: Tensor, reference: Tensor) -> Tensor:
        size = 2 * (_determinant(predicted).sqrt() * _determinant(target).sqrt()) ** 0.25
        # The square root has no gradient at 0.
        return _bounded(squared_wasserstein(predicted, target).clamp_min(1e-6).sqrt() / size, self.tau)


@dataclass(frozen=True)
class KFIoU:
    """`1 - 3 KFIoU` for the shape, which KFIoU alone measures, plus Smooth L1 on the centre's offset."""

    beta: float = 1 / 9

    def __call__(self, predicted: Tensor, target: Tensor, reference: Tensor) -> Tensor:
        shift = (predicted[:, :2] - target[:, :2]) / reference[:, 2:4].prod(1, keepdim=True).sqrt()
        centre = smooth_l1_loss(shift, torch.zeros_like(shift), reduction="none", beta=self.beta).sum(1)
        return centre + 1 - 3 * kalman_iou(predicted, target)


@dataclass(frozen=True)
class SquareAngle:
    """`exp(-4 ln²(w/h)) sin²(2 Δangle)`: teaches the angle of near-square objects, whose Gaussians have none."""

    def __call__(self, predicted: Tensor, target: Tensor, reference: Tensor) -> Tensor:
        along, across = _variances(target)
        return (-(along / across).log().square()).exp() * (2 * (predicted[:, 4] - target[:, 4])).sin().square()
