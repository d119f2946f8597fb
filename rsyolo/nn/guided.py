"""Guided Anchoring: the network says where anchors go, and what shape each has."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rsyolo.assign import IGNORED, AnchorGrid, MaxIoU, Targets
from rsyolo.assign.centres import centre_cells
from rsyolo.boxes import decode
from rsyolo.nn.blocks import OutputLayer, per_anchor
from rsyolo.nn.deform import DeformConv
from rsyolo.nn.network import Losses, require
from rsyolo.nn.registry import register
from rsyolo.nn.rpn import RPN, AnchorOutput


@dataclass(frozen=True)
class GuidedOutput(AnchorOutput):
    """With each cell's `location` logit, and its `shaped` anchor still attached to the gradient."""

    location: Tensor
    shaped: Tensor


@register
class GuidedRPN(RPN):
    """An RPN with at most one anchor a cell. It has the further losses `rpn_location` and `rpn_shape`.

    Args:
        sigma: An anchor's side is `sigma * stride * exp(shape)`.
        threshold: A cell gets an anchor if its chance of being an object's centre reaches this.
        centre, ignore: The shares of an object's width and height that are taught as its centre, and not taught.
    """

    def __init__(
        self,
        channels: list[int],
        strides: list[int],
        assigner: dict[str, MaxIoU],
        losses: Losses,
        spacing: int = 23,
        samples: int = 256,
        sigma: float = 8,
        threshold: float = 0.01,
        centre: float = 0.2,
        ignore: float = 0.5,
        offset_groups: int = 4,
        nms: float = 0.7,
    ) -> None:
        super().__init__(channels, strides, assigner, losses, spacing, samples, [sigma], [1], nms)
        width = channels[0]
        self.threshold, self.centre, self.ignore = threshold, centre, ignore
        self.location_loss, self.shape_loss = require(losses, "losses", "rpn_location", "rpn_shape")
        self.location = OutputLayer(width, 1, 1, prior=0.02)
        self.shape = OutputLayer(width, 2, 1)
        self.adapt = DeformConv(width, width, offset_groups=offset_groups, guide=2)

    def _predict(self, maps: list[Tensor]) -> GuidedOutput:
        grid = AnchorGrid.over(maps, self.strides, self.shapes)
        hidden = [self.hidden(level).relu() for level in maps]
        shapes = [self.shape(level) for level in hidden]
        location = per_anchor([self.location(level) for level in hidden], 1)[..., 0]
        logits, offsets = self._scored([self.adapt(level, s.detach()) for level, s in zip(hidden, shapes, strict=True)])
        shaped = decode(torch.nn.functional.pad(per_anchor(shapes, 2), (2, 1)), grid.boxes)
        return GuidedOutput(
            grid, shaped.detach(), logits, offsets, location.sigmoid() >= self.threshold, location, shaped
        )

    def _labels(self, output: AnchorOutput, hulls: Targets) -> Tensor:
        return self.assigner.label(output.anchors, output.active, hulls)

    def _losses(self, output: AnchorOutput, hulls: Targets) -> dict[str, Tensor]:
        assert isinstance(output, GuidedOutput)
        grid, objects = output.grid, hulls.objects()
        centres, around = centre_cells(grid, objects, self.centre, self.ignore)
        labels = centres.ignoring(grid, hulls.regions()).labels(output.location).flatten()
        location = self.location_loss(output.location.reshape(-1, 1), (labels >= 0).float()[:, None])

        # Every cell that may come to hold an anchor learns the shape of the object that it is in.
        shaped = output.shaped.flatten(0, 1)[around.anchors]
        shape = self.shape_loss(shaped, objects.boxes[around.objects], grid.boxes[around.anchors % len(grid.boxes)])
        return {
            "rpn_location": (location * (labels != IGNORED)).sum() / max(len(centres.anchors), 1),
            "rpn_shape": shape.sum() / max(len(shape), 1),
        } | super()._losses(output, hulls)
