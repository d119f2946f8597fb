"""USTDNet's anchor-free head."""

import torch
from torch import Tensor

from rsyolo.assign import IGNORED, AnchorGrid, Assigner, Targets
from rsyolo.assign.points import centerness, side_distances
from rsyolo.nn.blocks import common_width, per_anchor
from rsyolo.nn.network import ClassRows, Lesson, Losses, Stage, candidates, require
from rsyolo.nn.registry import register
from rsyolo.nn.retina import PRIOR, Subnet


@register
class PointHead(Stage):
    """Each point gives its distances to four sides, and class scores that are taught to be its centre-ness.

    Args:
        depth: Convolutions in each of its two subnets.
    """

    oriented = False

    def __init__(
        self, channels: list[int], strides: list[int], nc: int, assigner: Assigner, losses: Losses, depth: int = 4
    ) -> None:
        super().__init__()
        width = common_width(channels)
        self.strides, self.nc, self.assigner = strides, nc, assigner
        self.class_loss, self.box_loss = require(losses, "losses", "cls", "box")
        self.classify = Subnet(width, len(strides), depth, nc, PRIOR)
        self.regress = Subnet(width, len(strides), depth, 4)

    def class_rows(self) -> list[ClassRows]:
        return [ClassRows(self.classify.output)]

    def _predict(self, maps: list[Tensor]) -> tuple[AnchorGrid, Tensor, Tensor]:
        grid = AnchorGrid.over(maps, self.strides, maps[0].new_tensor([[1, 1, 0]]))
        # A distance can reach minus half a stride, so a speck between the points can still be described.
        sides = (3 * per_anchor(self.regress(maps), 4).clamp_max(8).exp() - 0.5) * grid.boxes[:, 2:3]
        before, after = sides[..., :2], sides[..., 2:]
        sizes = (before + after).clamp_min(0.01)
        boxes = torch.cat([grid.boxes[:, :2] + (after - before) / 2, sizes, torch.zeros_like(sides[..., :1])], -1)
        return grid, per_anchor(self.classify(maps), self.nc), boxes

    def forward(self, maps: list[Tensor]) -> Tensor:
        _, logits, boxes = self._predict(maps)
        return candidates(boxes, logits.sigmoid(), oriented=False)

    def learn(self, inputs: list[Tensor], targets: Targets) -> tuple[None, Lesson]:
        grid, logits, boxes = self._predict(inputs)
        logits, targets = logits.flatten(0, 1), targets.as_hulls()
        objects = targets.objects()
        found = self.assigner(grid, objects).ignoring(grid, targets.regions())
        points, wanted = grid.boxes[found.anchors % len(grid.boxes)], objects.boxes[found.objects]

        # An object's best point counts as central, or a small one between the points could never score highly.
        quality = centerness(side_distances(points[:, :2], wanted)).clamp_min(1e-3)
        best = torch.zeros_like(objects.boxes[:, 0]).scatter_reduce_(0, found.objects, quality, "amax")
        quality = quality / best[found.objects]
        total = quality.sum().clamp_min(1)

        scores = torch.zeros_like(logits).index_put_((found.anchors, objects.classes[found.objects]), quality)
        class_loss = self.class_loss(logits, scores) * (found.labels(logits[:, 0]) != IGNORED)
        box_loss = self.box_loss(boxes.flatten(0, 1)[found.anchors], wanted, points) * quality
        return None, Lesson({"cls": class_loss.sum() / total, "box": box_loss.sum() / total})
