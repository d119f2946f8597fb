"""Necks: any number of maps in, finest first, and as many out at one width."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from rsyolo.nn.blocks import conv_norm, resize_to
from rsyolo.nn.registry import register


def _projections(channels: list[int], width: int) -> nn.ModuleList:
    return nn.ModuleList(conv_norm(c, width, 1, act=False) for c in channels)


@register
class OneWidth(nn.Module):
    """Brings the coarser maps to the finest one's width, so that one head can serve them all."""

    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        self.project = nn.ModuleList(conv_norm(c, channels[0], 1) for c in channels[1:])

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return [maps[0], *(project(level) for project, level in zip(self.project, maps[1:], strict=True))]


@register
class FIFN(nn.Module):
    """The Improved RetinaNet's feature interaction fusion network.

    Each map is multiplied by a summary of all the coarser ones, added to itself, and fused with the result from
    the level above.

    Args:
        groups: Of the 3x3 convolutions.
        single: Give only the paper's `f'`, at the finest stride, instead of every level.
    """

    def __init__(self, channels: list[int], width: int = 256, groups: int = 4, single: bool = False) -> None:
        super().__init__()
        self.groups = groups
        self.project = _projections(channels, width)
        self.top = conv_norm(width, width, groups=groups)
        self.interact = nn.ModuleList(
            nn.Sequential(conv_norm(width * coarser, width, 1), conv_norm(width, width, groups=groups, act=False))
            for coarser in range(len(channels) - 1, 0, -1)
        )
        self.fuse = nn.ModuleList(conv_norm(2 * width, width, groups=groups) for _ in channels[1:])
        self.last = conv_norm(width, width, groups=groups) if single else None

    def _join(self, a: Tensor, b: Tensor) -> Tensor:
        """Joined group by group: end to end, each group of the next convolution would see only one of the two."""
        parts = zip(a.chunk(self.groups, 1), b.chunk(self.groups, 1), strict=True)
        return torch.cat([part for pair in parts for part in pair], 1)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        maps = [project(level) for project, level in zip(self.project, maps, strict=True)]
        fused = [self.top(maps[-1])]
        for i in reversed(range(len(maps) - 1)):
            level = maps[i]
            context = self.interact[i](torch.cat([resize_to(coarser, level) for coarser in maps[:i:-1]], 1))
            fused.insert(0, self.fuse[i](self._join(context * level + level, resize_to(fused[0], level))))
        return fused if self.last is None else [self.last(fused[0])]


@register
class FPN(nn.Module):
    """The feature pyramid network: each map plus the enlarged one above it, then a 3x3 convolution."""

    def __init__(self, channels: list[int], width: int = 256) -> None:
        super().__init__()
        self.project = _projections(channels, width)
        self.smooth = nn.ModuleList(conv_norm(width, width, act=False) for _ in channels)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        maps = [project(level) for project, level in zip(self.project, maps, strict=True)]
        for i in reversed(range(len(maps) - 1)):
            maps[i] = maps[i] + resize_to(maps[i + 1], maps[i])
        return [smooth(level) for smooth, level in zip(self.smooth, maps, strict=True)]


@register
class PAN(FPN):
    """The path aggregation network: FPN, and then a second path from the finest map up."""

    def __init__(self, channels: list[int], width: int = 256) -> None:
        super().__init__(channels, width)
        self.shrink = nn.ModuleList(conv_norm(width, width, stride=2) for _ in channels[1:])
        self.merge = nn.ModuleList(conv_norm(width, width, act=False) for _ in channels[1:])

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        maps = super().forward(maps)
        for i, (shrink, merge) in enumerate(zip(self.shrink, self.merge, strict=True)):
            maps[i + 1] = merge(maps[i + 1] + shrink(maps[i]))
        return maps


@register
class HRFPN(nn.Module):
    """HRNet's pyramid: every branch is resized to the finest and joined, and that is pooled into the levels."""

    def __init__(self, channels: list[int], width: int = 256) -> None:
        super().__init__()
        self.project = nn.ModuleList(nn.Conv2d(c, width, 1, bias=False) for c in channels)
        self.norm = nn.BatchNorm2d(width)
        self.smooth = nn.ModuleList(conv_norm(width, width, act=False) for _ in channels)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        # A 1x1 convolution of the joined branches is the sum of one on each, and costs less before the resizing.
        joined, *coarser = (project(level) for project, level in zip(self.project, maps, strict=True))
        for level in coarser:
            joined = joined + interpolate(level, size=joined.shape[2:], mode="bilinear")
        levels = [self.norm(joined)]
        for _ in coarser:
            levels.append(avg_pool2d(levels[-1], 2))
        return [smooth(level) for smooth, level in zip(self.smooth, levels, strict=True)]


@register
class ExtraLevels(nn.Module):
    """The maps, followed by `count` more, each made from the one before at twice its stride.

    Args:
        learnt: Use a 3x3 convolution. Without it, a level takes every second cell of the one before.
    """

    def __init__(self, channels: list[int], count: int = 2, learnt: bool = True) -> None:
        super().__init__()
        width = channels[-1]
        self.shrink = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.Conv2d(width, width, 3, 2, 1)) if learnt else nn.MaxPool2d(1, 2)
            for _ in range(count)
        )

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        for shrink in self.shrink:
            maps = [*maps, shrink(maps[-1])]
        return maps
