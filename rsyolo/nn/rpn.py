"""The region proposal network: horizontal boxes that may hold objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from rsyolo.assign import AnchorGrid, MaxIoU, Targets, sample
from rsyolo.assign.anchors import anchor_shapes
from rsyolo.boxes import decode, from_hulls, to_hulls
from rsyolo.nn.blocks import OutputLayer, common_width, per_anchor
from rsyolo.nn.network import Lesson, Losses, Stage, require
from rsyolo.nn.registry import register
from rsyolo.nn.suppress import hull_nms

_FEWEST_PROPOSALS = 64
_BEFORE_NMS = 4  # times the number of proposals


@dataclass(frozen=True)
class RoIs:
    """(batch, N, 5) `boxes`, best first, in those slots that the (batch, N) mask `filled` marks."""

    boxes: Tensor
    filled: Tensor


@dataclass(frozen=True)
class AnchorOutput:
    """For (batch, N) anchors: their (.., 5) `anchors`, `logits`, (.., 5) `offsets`, and whether each is `active`."""

    grid: AnchorGrid
    anchors: Tensor
    logits: Tensor
    offsets: Tensor
    active: Tensor


@register
class RPN(Stage):
    """Scores and moves fixed anchors. Its losses are `rpn_cls` and `rpn_box`, and its assigner is `rpn`.

    Args:
        spacing: There is one proposal for each square of this side in the input, so a larger tile gets more.
        samples: Anchors taught in each image, at most half of them positive.
        sizes, ratios: The anchors of a cell: sides in strides, and width over height.
    """

    oriented = False
    shapes: Tensor

    def __init__(
        self,
        channels: list[int],
        strides: list[int],
        assigner: dict[str, MaxIoU],
        losses: Losses,
        spacing: int = 23,
        samples: int = 256,
        sizes: Sequence[float] = (8,),
        ratios: Sequence[float] = (0.5, 1, 2),
        nms: float = 0.7,
    ) -> None:
        super().__init__()
        width = common_width(channels)
        self.strides, self.spacing, self.samples, self.nms = strides, spacing, samples, nms
        (self.assigner,) = require(assigner, "assigner", "rpn")
        self.class_loss, self.box_loss = require(losses, "losses", "rpn_cls", "rpn_box")
        self.register_buffer("shapes", anchor_shapes(sizes, ratios))
        self.hidden: nn.Module = nn.Conv2d(width, width, 3, padding=1)
        self.output = OutputLayer(width, len(self.shapes) * 5, 1)

    def capacity(self, height: int, width: int) -> int:
        """The most proposals for an input of this size."""
        return _FEWEST_PROPOSALS + height * width // self.spacing**2

    def _scored(self, hidden: list[Tensor]) -> tuple[Tensor, Tensor]:
        values = per_anchor([self.output(level.relu()) for level in hidden], 5)
        return values[..., 0], pad(values[..., 1:], (0, 1))  # with no turn

    def _predict(self, maps: list[Tensor]) -> AnchorOutput:
        grid = AnchorGrid.over(maps, self.strides, self.shapes)
        logits, offsets = self._scored([self.hidden(level) for level in maps])
        active = torch.ones_like(logits, dtype=torch.bool)
        return AnchorOutput(grid, grid.boxes.expand_as(offsets), logits, offsets, active)

    def _propose(self, output: AnchorOutput) -> RoIs:
        height, width = (side * self.strides[0] for side in output.grid.sizes[0])
        count = self.capacity(height, width)
        considered = _BEFORE_NMS * count
        # Empty slots at the end, so that there are always enough to choose from.
        scores, best = pad(output.logits.detach().sigmoid() * output.active, (0, considered)).topk(considered)
        best = best.clamp_max(output.logits.shape[1] - 1)[..., None].expand(-1, -1, 5)
        hulls = to_hulls(decode(output.offsets.detach().gather(1, best), output.anchors.gather(1, best)))
        left, top, right, bottom = hulls.nan_to_num().clamp_min(0).unbind(-1)
        left, top = left.clamp_max(width - 1), top.clamp_max(height - 1)
        right, bottom = (
            torch.maximum(right.clamp_max(width), left + 1),
            torch.maximum(bottom.clamp_max(height), top + 1),
        )
        hulls = torch.stack([left, top, right, bottom], -1)
        scores, best = (scores * hull_nms(hulls, scores, self.nms)).topk(count)
        return RoIs(from_hulls(hulls.gather(1, best[..., None].expand(-1, -1, 4))), scores > 0)

    def forward(self, maps: list[Tensor]) -> RoIs:
        return self._propose(self._predict(maps))

    def _labels(self, output: AnchorOutput, hulls: Targets) -> Tensor:
        found = self.assigner(output.grid, hulls.objects())
        return found.ignoring(output.grid, hulls.regions()).labels(output.logits)

    def _losses(self, output: AnchorOutput, hulls: Targets) -> dict[str, Tensor]:
        labels = self._labels(output, hulls)
        images, anchors = sample(labels, self.samples, 0.5).rows()
        objects = labels[images, anchors]
        positive, count = objects >= 0, max(len(objects), 1)
        class_loss = self.class_loss(output.logits[images, anchors, None], positive[:, None].float())
        images, anchors, wanted = images[positive], anchors[positive], hulls.objects().boxes[objects[positive]]
        references = output.anchors[images, anchors]
        box_loss = self.box_loss(decode(output.offsets[images, anchors], references), wanted, references)
        return {"rpn_cls": class_loss.sum() / count, "rpn_box": box_loss.sum() / count}

    def learn(self, inputs: list[Tensor], targets: Targets) -> tuple[RoIs, Lesson]:
        output, hulls = self._predict(inputs), targets.as_hulls()
        proposals, objects = self._propose(output), hulls.objects()
        reached = MaxIoU.reached(proposals.boxes, proposals.filled, objects, 0.5)
        return proposals, Lesson(self._losses(output, hulls), {"proposed": reached})
