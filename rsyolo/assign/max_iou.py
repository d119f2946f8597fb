"""Assignment by fixed IoU thresholds, as in RetinaNet and Faster R-CNN."""

from dataclasses import dataclass

import torch

from rsyolo.assign.anchors import AnchorGrid
from rsyolo.assign.matching import preference, share_out, with_every_object
from rsyolo.assign.targets import Assignment, Targets
from rsyolo.boxes import paired_iou, to_hulls
from rsyolo.boxes.ragged import best_per_row


@dataclass(frozen=True)
class MaxIoU:
    """An anchor is positive from an IoU of `positive`, background under `negative`, and ignored between them.

    Each object also takes its best anchor, however poor.
    """

    positive: float = 0.5
    negative: float = 0.4

    def __call__(self, grid: AnchorGrid, targets: Targets) -> Assignment:
        # An anchor centred further out has less than the share `negative` of its area inside the object's hull.
        reach = float(grid.shapes[:, :2].norm(dim=1).max()) * max(0.5 - self.negative, 0)
        objects, local = grid.under(to_hulls(targets.boxes), max(reach, 0.5))
        boxes = targets.boxes[objects]
        ious = paired_iou(grid.boxes[local], boxes)
        anchors = grid.in_batch(targets.images[objects], local)
        values = preference(ious, grid.distance(boxes, local))
        values[share_out(objects, anchors, values, torch.ones_like(targets.classes))] = torch.inf
        able = ((ious >= self.positive) | values.isinf()).nonzero()[:, 0]
        taken = able[best_per_row(anchors[able], values[able])]
        found = Assignment(anchors[taken], objects[taken], anchors[ious >= self.negative])
        return with_every_object(grid, targets, found)
