"""RetinaNet's head, with five box outputs per anchor."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import torch
from torch import Tensor, nn

from rsyolo.assign import AnchorGrid, Assigner, Targets
from rsyolo.boxes import decode
from rsyolo.nn.blocks import per_anchor
from rsyolo.nn.network import Lesson, Stage, candidates
from rsyolo.nn.registry import register

# Under the lowest confidence that validation keeps, so that an untrained head does not flood it.
_PRIOR = 0.005


def anchor_shapes(sizes: Sequence[float], ratios: Sequence[float], angles: Sequence[float] = (0,)) -> Tensor:
    """(A, 3) width, height and radians of every combination of a size, a width-to-height ratio and degrees."""
    return torch.tensor([[s * r**0.5, s / r**0.5, math.radians(a)] for s, r, a in product(sizes, ratios, angles)])


class Subnet(nn.Module):
    """3x3 convolutions that all levels share, with BatchNorm for each level, and then the output.

    GroupNorm would make an object's score depend on what else is in its tile.
    """

    def __init__(self, width: int, levels: int, depth: int, outputs: int, bias: float = 0) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(depth))
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for _ in range(levels * depth))
        self.output = nn.Conv2d(width, outputs, 3, padding=1)
        with torch.no_grad():
            self.output.weight.normal_(std=0.002)
            nn.init.constant_(self.output.get_parameter("bias"), bias)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        norms, results = iter(self.norms), []
        for level in maps:
            for conv in self.convs:
                level = next(norms)(conv(level)).relu_()
            results.append(self.output(level))
        return results


@register
class RetinaHead(Stage):
    """A class subnet and a box subnet over anchors. The loss `cls` is for classes, and every other for boxes.

    Args:
        depth: Convolutions in each subnet.
        sizes, ratios, angles: The anchors of a cell: sides in strides, width over height, and degrees.
    """

    shapes: Tensor

    def __init__(
        self,
        channels: list[int],
        strides: list[int],
        nc: int,
        assigner: Assigner,
        losses: dict[str, Callable[..., Tensor]],
        depth: int = 4,
        sizes: Sequence[float] = (4,),
        ratios: Sequence[float] = (1,),
        angles: Sequence[float] = (0,),
    ) -> None:
        super().__init__()
        if len(set(channels)) != 1:
            raise ValueError(f"its maps must have one width, not {channels}. Put a neck before it.")
        if "cls" not in losses or len(losses) < 2:
            raise ValueError("`losses` needs `cls` and at least one box loss.")
        self.strides, self.nc, self.assigner, self.losses = strides, nc, assigner, losses
        self.register_buffer("shapes", anchor_shapes(sizes, ratios, angles))
        count = len(self.shapes)
        self.classify = Subnet(channels[0], len(strides), depth, count * nc, math.log(_PRIOR / (1 - _PRIOR)))
        self.regress = Subnet(channels[0], len(strides), depth, count * 5)

    def _predict(self, maps: list[Tensor]) -> tuple[AnchorGrid, Tensor, Tensor]:
        grid = AnchorGrid([(level.shape[2], level.shape[3]) for level in maps], self.strides, self.shapes.float())
        return grid, per_anchor(self.classify(maps), self.nc), per_anchor(self.regress(maps), 5)

    def forward(self, maps: list[Tensor]) -> Tensor:
        grid, logits, offsets = self._predict(maps)
        return candidates(decode(offsets, grid.boxes), logits.sigmoid())

    def learn(self, inputs: list[Tensor], targets: Targets) -> tuple[None, Lesson]:
        grid, logits, offsets = self._predict(inputs)
        logits, offsets = logits.flatten(0, 1), offsets.flatten(0, 1)
        objects, regions = targets.objects(), targets.regions()
        found = self.assigner(grid, objects)
        positives = max(len(found.anchors), 1)

        wanted = torch.zeros_like(logits)
        wanted[found.anchors, objects.classes[found.objects]] = 1
        counted = torch.ones_like(logits[:, 0])
        # Half a stride of margin reaches the nearest anchor even from a sliver that holds no centre.
        region, covered = grid.inside(regions.boxes, margin=0.5)
        counted[grid.in_batch(regions.images[region], covered)] = 0
        counted[found.ignored] = 0
        counted[found.anchors] = 1
        losses = {"cls": (self.losses["cls"](logits, wanted) * counted).sum() / positives}

        anchors = grid.boxes[found.anchors % len(grid.boxes)]
        predicted = decode(offsets[found.anchors], anchors)
        for name, loss in self.losses.items():
            if name != "cls":
                losses[name] = loss(predicted, objects.boxes[found.objects], anchors).sum() / positives
        return None, Lesson(losses)
