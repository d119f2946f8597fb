"""Losses on a box's offsets from its reference."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from rsyolo.boxes import encode, into_frame


@dataclass(frozen=True)
class SmoothL1:
    """Smooth L1 on the five offsets, each divided by its usual size in `deviations`."""

    beta: float = 1 / 9
    deviations: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0, 1.0)

    def __call__(self, predicted: Tensor, target: Tensor, reference: Tensor) -> Tensor:
        # `encode` would wrap the prediction's angle too, and hide an error of a whole quarter turn.
        x, y = (predicted[:, :2] - reference[:, :2]).unbind(1)
        along, across = into_frame(x, y, reference[:, 4])
        shift = torch.stack([along, across], 1) / reference[:, 2:4]
        given = torch.cat([shift, (predicted[:, 2:4] / reference[:, 2:4]).log(), (predicted - reference)[:, 4:]], 1)
        error = (given - encode(target, reference)) / given.new_tensor(self.deviations)
        return smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=self.beta).sum(1)


@dataclass(frozen=True)
class BoundedIoU:
    """For width and height apart, Smooth L1 on 1 minus the best IoU that the other errors would allow."""

    beta: float = 0.2

    def __call__(self, predicted: Tensor, target: Tensor, reference: Tensor) -> Tensor:
        ratio = predicted[:, 2:4] / target[:, 2:4]
        bound = torch.minimum(ratio, 1 / ratio)
        return smooth_l1_loss(bound, torch.ones_like(bound), reduction="none", beta=self.beta).sum(1)
