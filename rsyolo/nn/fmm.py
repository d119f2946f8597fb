"""USTDNet's feature mining module, and a ResNet made of it."""

from collections.abc import Sequence

import torch
from timm.layers import SEModule
from torch import Tensor, nn

from rsyolo.nn.backbones import Timm
from rsyolo.nn.blocks import conv_norm
from rsyolo.nn.deform import DeformConv
from rsyolo.nn.registry import register


def _branch(width: int, stride: int, deform: bool, depthwise: bool) -> nn.Sequential:
    plain = nn.Conv2d(width, width, 3, stride, 1, groups=width if depthwise else 1, bias=False)
    layers: list[nn.Module] = [DeformConv(width, width, stride, depthwise=depthwise) if deform else plain]
    if depthwise:
        layers.append(nn.Conv2d(width, width, 1, bias=False))
    return nn.Sequential(*layers, nn.BatchNorm2d(width), nn.ReLU(inplace=True))


@register
class FMM(nn.Module):
    """A bottleneck whose middle is split, with each part passing through one more deformable 3x3 than the last.

    Its 1x1 layers have the names of a ResNet bottleneck's, so that they can take its weights.

    Args:
        deform, se: Whether the 3x3 convolutions deform, and whether squeeze-and-excitation weighs the output.
        depthwise: Make each 3x3 depthwise separable.
    """

    def __init__(
        self,
        c1: int,
        c2: int,
        stride: int = 1,
        splits: int = 4,
        deform: bool = True,
        se: bool = True,
        depthwise: bool = False,
    ) -> None:
        super().__init__()
        part = max(c2 // 4 // splits, 4)
        self.stride = stride
        self.conv1, self.bn1, _ = conv_norm(c1, part * splits, 1)
        self.branches = nn.ModuleList(_branch(part, stride, deform, depthwise) for _ in range(splits - 1))
        self.pool = nn.AvgPool2d(3, stride, 1) if stride > 1 else nn.Identity()
        self.conv3, self.bn3, _ = conv_norm(part * splits, c2, 1)
        self.se = SEModule(c2, 1 / 16) if se else nn.Identity()
        self.downsample = nn.Identity() if (c1, stride) == (c2, 1) else conv_norm(c1, c2, 1, stride, act=False)

    def forward(self, features: Tensor) -> Tensor:
        first, *rest = self.bn1(self.conv1(features)).relu_().chunk(len(self.branches) + 1, 1)
        outputs = [self.pool(first)]
        for number, (branch, part) in enumerate(zip(self.branches, rest, strict=True)):
            # After a stride, the part before is too small to be added.
            outputs.append(branch(part + outputs[-1] if number and self.stride == 1 else part))
        return (self.se(self.bn3(self.conv3(torch.cat(outputs, 1)))) + self.downsample(features)).relu_()


@register
class FMMResNet(Timm):
    """A timm ResNet with every bottleneck replaced by `FMM`. Its stem and 1x1 layers take the ImageNet weights."""

    def __init__(
        self,
        c1: int,
        name: str,
        levels: Sequence[int] = (8, 16, 32),
        blocks: int | None = None,
        deform: bool = True,
        se: bool = True,
        depthwise: bool = False,
    ) -> None:
        super().__init__(c1, name, levels, blocks)
        stages = [stage for key, stage in self.body.named_children() if key.startswith("layer")]
        if not stages or not all(hasattr(block, "conv3") for stage in stages for block in stage):
            raise ValueError(f"{name} is not a ResNet of bottlenecks.")
        for stage in stages:
            for number, old in enumerate(stage):
                sizes = old.conv1.in_channels, old.conv3.out_channels, old.stride
                stage[number] = FMM(*sizes, deform=deform, se=se, depthwise=depthwise)

    def early_layers(self, stages: int) -> list[nn.Module]:
        """Only the stem, since every stage has new layers."""
        return [self.body.conv1, self.body.bn1]
