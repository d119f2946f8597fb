"""Training sample dynamic assignment, from the Improved RetinaNet."""

from rsyolo.assign.anchors import AnchorGrid
from rsyolo.assign.matching import preference, share_out, with_every_object
from rsyolo.assign.targets import Assignment, Targets
from rsyolo.boxes import paired_iou


class TSDA:
    """Of the anchors centred in an object, the K of highest IoU are positive, where K is the sum of their IoUs."""

    def __call__(self, grid: AnchorGrid, targets: Targets) -> Assignment:
        objects, local = grid.inside(targets.boxes)
        boxes = targets.boxes[objects]
        ious = paired_iou(grid.boxes[local], boxes)
        quotas = ious.new_zeros(len(targets)).index_add_(0, objects, ious).round().clamp_min(1)
        anchors = grid.in_batch(targets.images[objects], local)
        taken = share_out(objects, anchors, preference(ious, grid.distance(boxes, local)), quotas)
        return with_every_object(grid, targets, Assignment(anchors[taken], objects[taken], anchors[:0]))
