"""Choosing among sparse pairs of an object and an anchor."""

import torch
from torch import Tensor

from rsyolo.assign.anchors import AnchorGrid
from rsyolo.assign.targets import Assignment, Targets
from rsyolo.boxes.ragged import places


def preference(ious: Tensor, distances: Tensor) -> Tensor:
    """An order by IoU in which the nearer anchor wins a tie, as all the anchors that contain an object do tie."""
    return (ious * 1e4).round() - distances / (distances + 32)


def share_out(objects: Tensor, anchors: Tensor, values: Tensor, quotas: Tensor) -> Tensor:
    """The indices of the pairs that are taken when each object takes up to its quota of its best anchors.

    An anchor that two objects want goes to the pair of higher value, and the loser takes its next best.
    """
    pairs = values.argsort(descending=True, stable=True)
    while True:
        wanted = (places(objects[pairs]) < quotas[objects[pairs]]).nonzero()[:, 0]
        lost = wanted[places(anchors[pairs[wanted]]) > 0]
        if not len(lost):
            return pairs[wanted]
        pairs = pairs[torch.ones_like(pairs, dtype=torch.bool).index_fill_(0, lost, False)]


def with_every_object(grid: AnchorGrid, targets: Targets, found: Assignment) -> Assignment:
    """`found`, with the nearest free anchor added for each object that has none."""
    margin = 1.0
    while True:
        left_out = torch.ones_like(targets.classes, dtype=torch.bool).index_fill_(0, found.objects, False)
        waiting = left_out.nonzero()[:, 0]
        # Past the finest grid's size, every anchor has been looked at.
        if not len(waiting) or margin > 2 * max(map(max, grid.sizes)):
            return found
        rows, local = grid.under(targets.boxes[waiting, :2].repeat(1, 2), margin)
        objects = waiting[rows]
        anchors = grid.in_batch(targets.images[objects], local)
        distances = grid.distance(targets.boxes[objects], local)
        free = ~torch.isin(anchors, found.anchors) & (distances <= margin * min(grid.strides))
        objects, anchors = objects[free], anchors[free]
        taken = share_out(objects, anchors, -distances[free], torch.ones_like(targets.classes))
        found = Assignment(
            torch.cat([found.anchors, anchors[taken]]), torch.cat([found.objects, objects[taken]]), found.ignored
        )
        margin *= 2
