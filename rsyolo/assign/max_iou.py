"""Assignment by fixed IoU thresholds, as in RetinaNet and Faster R-CNN."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rsyolo.assign.anchors import AnchorGrid
from rsyolo.assign.matching import preference, share_out, with_every_object
from rsyolo.assign.targets import IGNORED, Assignment, Targets
from rsyolo.boxes import HullPairs, paired_intersection, paired_iou, to_hulls
from rsyolo.boxes.ragged import best_per_row

# A box with this share of its area in a region to ignore is not background.
_IN_REGION = 0.3


def _near(boxes: Tensor, filled: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Pairs of a row of `targets` and a filled slot of (batch, N, 5) `boxes`, numbered through the batch."""
    slots = (filled & boxes.isfinite().all(-1)).flatten().nonzero()[:, 0]
    hulls = to_hulls(boxes.flatten(0, 1)[slots])
    rows, near = HullPairs(to_hulls(targets.boxes), hulls, targets.images, slots // boxes.shape[1]).all()
    return rows, slots[near]


@dataclass(frozen=True)
class MaxIoU:
    """A box is positive from an IoU of `positive`, background under `negative`, and ignored between them.

    With `best`, each object also takes its best box, however poor.
    """

    positive: float = 0.5
    negative: float = 0.4
    best: bool = True

    def _decide(self, targets: Targets, objects: Tensor, slots: Tensor, boxes: Tensor) -> Assignment:
        wanted = targets.boxes[objects]
        ious = paired_iou(boxes, wanted)
        values = preference(ious, (boxes - wanted)[:, :2].norm(dim=1))
        if self.best:
            # Only an object's few best can be its choice, and sorting the rest would be most of the work.
            top = torch.zeros_like(targets.boxes[:, 0]).scatter_reduce_(0, objects, ious, "amax")
            good = (ious >= 0.8 * top[objects]).nonzero()[:, 0]
            values[good[share_out(objects[good], slots[good], values[good], torch.ones_like(top))]] = torch.inf
        able = ((ious >= self.positive) | values.isinf()).nonzero()[:, 0]
        taken = able[best_per_row(slots[able], values[able])]
        return Assignment(slots[taken], objects[taken], slots[ious >= self.negative])

    def __call__(self, grid: AnchorGrid, targets: Targets) -> Assignment:
        # An anchor centred further out has less than the share `negative` of its area inside the object's hull.
        reach = float(grid.shapes[:, :2].norm(dim=1).max()) * max(0.5 - self.negative, 0)
        objects, local = grid.under(to_hulls(targets.boxes), max(reach, 0.5))
        found = self._decide(targets, objects, grid.in_batch(targets.images[objects], local), grid.boxes[local])
        return with_every_object(grid, targets, found) if self.best else found

    def label(self, boxes: Tensor, filled: Tensor, targets: Targets) -> Tensor:
        """The (batch, N) labels of any (batch, N, 5) `boxes`, such as RoIs. Slots that are not `filled` are ignored."""
        flat, objects, regions = boxes.flatten(0, 1), targets.objects(), targets.regions()
        rows, slots = _near(boxes, filled, objects)
        found = self._decide(objects, rows, slots, flat[slots])
        rows, slots = _near(boxes, filled, regions)
        inside = paired_intersection(flat[slots], regions.boxes[rows]) > _IN_REGION * flat[slots, 2:4].prod(1)
        found = Assignment(found.anchors, found.objects, torch.cat([found.ignored, slots[inside]]))
        return found.labels(filled).masked_fill_(~filled, IGNORED)

    @staticmethod
    def reached(boxes: Tensor, filled: Tensor, objects: Targets, iou: float) -> Tensor:
        """Whether each object has one of the `filled` (batch, N, 5) `boxes` at this IoU or better."""
        rows, slots = _near(boxes, filled, objects)
        close = paired_iou(boxes.flatten(0, 1)[slots], objects.boxes[rows]) >= iou
        return torch.zeros_like(objects.classes, dtype=torch.bool).index_fill_(0, rows[close], True)
