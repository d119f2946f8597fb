"""Small pieces that necks and heads share."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate


def conv_norm(c1: int, c2: int, kernel: int = 3, stride: int = 1, groups: int = 1, act: bool = True) -> nn.Sequential:
    """Convolution, BatchNorm and, with `act`, ReLU."""
    conv = nn.Conv2d(c1, c2, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(c2), nn.ReLU(inplace=True) if act else nn.Identity())


def resize_to(features: Tensor, like: Tensor) -> Tensor:
    return interpolate(features, size=like.shape[2:], mode="nearest")


def per_anchor(maps: list[Tensor], width: int) -> Tensor:
    """(batch, anchors * width, H, W) maps as (batch, all anchors, width) floats, in an `AnchorGrid`'s order."""
    return torch.cat([level.permute(0, 2, 3, 1).reshape(level.shape[0], -1, width) for level in maps], 1).float()


class OutputLayer(nn.Conv2d):
    """A convolution whose outputs all start near the logit of `prior`, which by default is 0."""

    def __init__(self, c1: int, c2: int, kernel: int = 3, prior: float = 0.5) -> None:
        super().__init__(c1, c2, kernel, padding=kernel // 2)
        nn.init.normal_(self.weight, std=0.002)
        nn.init.constant_(self.get_parameter("bias"), math.log(prior / (1 - prior)))


def common_width(channels: list[int]) -> int:
    if len(set(channels)) != 1:
        raise ValueError(f"its maps must have one width, not {channels}. Put a neck before it.")
    return channels[0]
