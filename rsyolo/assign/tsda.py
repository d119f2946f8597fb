"""Training sample dynamic assignment, from the Improved RetinaNet."""

from dataclasses import dataclass

from rsyolo.assign.anchors import AnchorGrid
from rsyolo.assign.matching import preference, share_out, with_every_object
from rsyolo.assign.targets import Assignment, Targets
from rsyolo.boxes import paired_iou


@dataclass(frozen=True)
class TSDA:
    """Of the anchors centred in an object, the K of highest IoU are positive, where K is the sum of their IoUs.

    The defaults are the paper's.

    Args:
        predicted: The share of an anchor's IoU that is that of its predicted box, and not of the anchor itself.
        most: The largest K.
        smallest: An object's sides count as at least this many of the finest strides, so that a speck has a choice.
    """

    predicted: float = 0
    most: int | None = None
    smallest: float = 0

    def __call__(self, grid: AnchorGrid, targets: Targets) -> Assignment:
        grown = targets.boxes.clone()
        grown[:, 2:4].clamp_min_(self.smallest * grid.strides[0])
        objects, local = grid.inside(grown)
        boxes, anchors = grown[objects], grid.in_batch(targets.images[objects], local)
        ious = paired_iou(grid.boxes[local], boxes)
        if self.predicted and grid.predicted:
            ious = ious.lerp(paired_iou(targets.boxes[objects], grid.predicted(anchors)).nan_to_num(), self.predicted)
        quotas = ious.new_zeros(len(targets)).index_add_(0, objects, ious).round().clamp(1, self.most)
        taken = share_out(objects, anchors, preference(ious, grid.distance(boxes, local)), quotas)
        return with_every_object(grid, targets, Assignment(anchors[taken], objects[taken], anchors[:0]))
