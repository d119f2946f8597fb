"""Adaptive training sample selection."""

import math
from dataclasses import dataclass

from rsyolo.assign.anchors import AnchorGrid
from rsyolo.assign.matching import with_every_object
from rsyolo.assign.targets import Assignment, Targets
from rsyolo.boxes import paired_iou
from rsyolo.boxes.ragged import best_per_row, places


@dataclass(frozen=True)
class ATSS:
    """An object's candidates are the `topk` nearest anchors of each level.

    Those are positive that are centred in it, and whose IoU reaches the candidates' mean plus their deviation.
    """

    topk: int = 9

    def __call__(self, grid: AnchorGrid, targets: Targets) -> Assignment:
        # Enough cells to hold the nearest ones even when the object is in a corner.
        objects, local = grid.under(targets.boxes[:, :2].repeat(1, 2), math.sqrt(self.topk) + 1)
        order = grid.distance(targets.boxes[objects], local).argsort(stable=True)
        nearest = order[places((objects * len(grid.strides) + grid.level_of(local))[order]) < self.topk]
        objects, local = objects[nearest], local[nearest]
        boxes = targets.boxes[objects]
        ious = paired_iou(grid.boxes[local], boxes)

        count = objects.bincount(minlength=len(targets))[objects]
        zeros = ious.new_zeros(len(targets))
        excess = ious - zeros.index_add(0, objects, ious)[objects] / count
        deviation = (zeros.index_add(0, objects, excess**2)[objects] / (count - 1).clamp_min(1)).sqrt()
        able = ((excess >= deviation) & grid.holds(boxes, local)).nonzero()[:, 0]
        anchors = grid.in_batch(targets.images[objects], local)
        taken = able[best_per_row(anchors[able], ious[able])]
        return with_every_object(grid, targets, Assignment(anchors[taken], objects[taken], anchors[:0]))
