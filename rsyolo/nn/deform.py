"""Deformable convolution with nothing to compile."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from rsyolo.nn.bilinear import bilinear_sums


def deform_conv(features: Tensor, offsets: Tensor, weight: Tensor, stride: int = 1) -> Tensor:
    """torchvision's `deform_conv2d`, padded by half the kernel, with no bias.

    Args:
        features: (batch, channels, height, width).
        offsets: (batch, offset groups * kernel² * 2, rows, columns), with y before x for each tap.
        weight: (outputs, channels, kernel, kernel), or (channels, 1, kernel, kernel) for a depthwise convolution.
    """
    batch, _, rows, columns = offsets.shape
    kernel = weight.shape[-1]
    shifts = offsets.permute(0, 2, 3, 1).unflatten(3, (-1, kernel, kernel, 2)).permute(0, 1, 2, 4, 5, 3, 6)
    taps = torch.arange(kernel, device=offsets.device) - kernel // 2
    top, left = (torch.arange(count, device=offsets.device)[:, None] * stride + taps for count in (rows, columns))
    shifts = shifts.to(torch.promote_types(shifts.dtype, torch.float32))
    y = (shifts[..., 0] + top[:, None, :, None, None]).flatten(1, 4)[..., None]
    x = (shifts[..., 1] + left[None, :, None, :, None]).flatten(1, 4)[..., None]
    patches = bilinear_sums(features, x, y, torch.ones_like(x)).reshape(batch, rows, columns, kernel**2, -1)
    patches = patches.to(weight.dtype)
    if weight.shape[1] == features.shape[1]:
        output = linear(patches.flatten(3), weight.permute(0, 2, 3, 1).flatten(1))
    else:
        output = (patches * weight.flatten(1).T).sum(3)
    return output.permute(0, 3, 1, 2)


class DeformConv(nn.Conv2d):
    """A 3x3 deformable convolution whose offsets come from `guide`, and start at zero.

    Args:
        guide: The channels of the map that the offsets are made from. By default that is the input itself.
    """

    def __init__(
        self, c1: int, c2: int, stride: int = 1, offset_groups: int = 1, depthwise: bool = False, guide: int = 0
    ) -> None:
        super().__init__(c1, c2, 3, stride, 1, groups=c1 if depthwise else 1, bias=False)
        # A full 3x3 for the offsets would outweigh a depthwise convolution.
        kernel = 1 if guide or depthwise else 3
        self.offsets = nn.Conv2d(guide or c1, offset_groups * 18, kernel, stride, kernel // 2, bias=not guide)
        for weight in self.offsets.parameters():
            nn.init.zeros_(weight)

    def forward(self, features: Tensor, guide: Tensor | None = None) -> Tensor:
        return deform_conv(features, self.offsets(features if guide is None else guide), self.weight, self.stride[0])
