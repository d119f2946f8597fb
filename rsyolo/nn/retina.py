"""RetinaNet's head, for oriented or horizontal boxes."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from rsyolo.assign import IGNORED, AnchorGrid, Assigner, Targets
from rsyolo.assign.anchors import anchor_shapes
from rsyolo.boxes import decode, from_phases, paired_iou
from rsyolo.nn.blocks import OutputLayer, common_width, per_anchor
from rsyolo.nn.network import ClassRows, Lesson, Losses, Stage, candidates, require
from rsyolo.nn.registry import register

# Under the lowest confidence that validation keeps, so that an untrained head does not flood it.
PRIOR = 0.005
# An object is taught as one even while its box is still poor.
_LEAST_QUALITY = 0.3
_BOX_OUTPUTS = {"none": 4, "offset": 5, "phases": 7}


class Subnet(nn.Module):
    """3x3 convolutions that all levels share, with BatchNorm for each level, and then the output.

    GroupNorm would make an object's score depend on what else is in its tile.
    """

    def __init__(self, width: int, levels: int, depth: int, outputs: int, prior: float = 0.5) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(depth))
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for _ in range(levels * depth))
        self.output = OutputLayer(width, outputs, prior=prior)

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
        angle: "offset" is one output, as in the paper. "phases" has no seam (see `from_phases`). With "none", boxes
            are horizontal.
        balance: An object's K anchors each weigh `K ** -balance`, so that large objects do not drown small ones.
        quality: A positive's score is taught to be its box's IoU, and not 1. It needs a loss such as QFL.
    """

    shapes: Tensor

    def __init__(
        self,
        channels: list[int],
        strides: list[int],
        nc: int,
        assigner: Assigner,
        losses: Losses,
        depth: int = 4,
        sizes: Sequence[float] = (4,),
        ratios: Sequence[float] = (1,),
        angles: Sequence[float] = (0,),
        angle: str = "offset",
        balance: float = 0,
        quality: bool = False,
    ) -> None:
        super().__init__()
        require(losses, "losses", "cls", "box")
        if angle not in _BOX_OUTPUTS:
            raise ValueError(f"angle must be one of {', '.join(_BOX_OUTPUTS)}.")
        width, self.outputs, self.oriented = common_width(channels), _BOX_OUTPUTS[angle], angle != "none"
        self.balance, self.quality = balance, quality
        self.strides, self.nc, self.assigner, self.losses = strides, nc, assigner, losses
        self.register_buffer("shapes", anchor_shapes(sizes, ratios, angles))
        count = len(self.shapes)
        self.classify = Subnet(width, len(strides), depth, count * nc, PRIOR)
        self.regress = Subnet(width, len(strides), depth, count * self.outputs)

    def class_rows(self) -> list[ClassRows]:
        return [ClassRows(self.classify.output)]

    def _predict(self, maps: list[Tensor]) -> tuple[AnchorGrid, Tensor, Tensor]:
        grid = AnchorGrid.over(maps, self.strides, self.shapes)
        return grid, per_anchor(self.classify(maps), self.nc), per_anchor(self.regress(maps), self.outputs)

    def _boxes(self, outputs: Tensor, anchors: Tensor) -> Tensor:
        return decode(from_phases(outputs) if self.outputs == 7 else pad(outputs, (0, 5 - self.outputs)), anchors)

    def forward(self, maps: list[Tensor]) -> Tensor:
        grid, logits, offsets = self._predict(maps)
        return candidates(self._boxes(offsets, grid.boxes), logits.sigmoid(), self.oriented)

    def learn(self, inputs: list[Tensor], targets: Targets) -> tuple[None, Lesson]:
        grid, logits, offsets = self._predict(inputs)
        logits, offsets = logits.flatten(0, 1), offsets.flatten(0, 1)
        targets = targets if self.oriented else targets.as_hulls()
        objects = targets.objects()

        def anchors_of(numbers: Tensor) -> Tensor:
            return grid.boxes[numbers % len(grid.boxes)]

        grid = replace(grid, predicted=lambda numbers: self._boxes(offsets.detach()[numbers], anchors_of(numbers)))
        found = self.assigner(grid, objects).ignoring(grid, targets.regions())
        positives = max(len(found.anchors), 1)
        weights = found.objects.bincount()[found.objects].float() ** -self.balance
        weights = weights / weights.mean()
        anchors, boxes = anchors_of(found.anchors), objects.boxes[found.objects]
        predicted = self._boxes(offsets[found.anchors], anchors)

        wanted = torch.zeros_like(logits)
        wanted[found.anchors, objects.classes[found.objects]] = (
            paired_iou(boxes, predicted.detach()).clamp_min(_LEAST_QUALITY) if self.quality else 1
        )
        counted = (found.labels(logits[:, 0]) != IGNORED).float().index_put_((found.anchors,), weights)
        losses = {"cls": (self.losses["cls"](logits, wanted) * counted).sum() / positives}
        for name, loss in self.losses.items():
            if name != "cls":
                losses[name] = (loss(predicted, boxes, anchors) * weights).sum() / positives
        return None, Lesson(losses)
