"""Assignment to points, for an anchor-free head."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rsyolo.assign.anchors import AnchorGrid
from rsyolo.assign.matching import with_every_object
from rsyolo.assign.targets import Assignment, Targets
from rsyolo.boxes.ragged import best_per_row


def side_distances(points: Tensor, boxes: Tensor) -> Tensor:
    """(N, 4) distances from (N, 2) points to the left, top, right and bottom of (N, 5) horizontal boxes."""
    shift, half = points - boxes[:, :2], boxes[:, 2:4] / 2
    return torch.cat([half + shift, half - shift], 1)


def centerness(sides: Tensor) -> Tensor:
    """How central each point is, from its (N, 4) `side_distances`: 1 at the centre, 0 on an edge or outside."""
    pairs = sides.unflatten(-1, (2, 2))
    return (pairs.amin(-2).clamp_min(0) / pairs.amax(-2).clamp_min(1e-6)).prod(-1).sqrt()


@dataclass(frozen=True)
class FCOS:
    """Every point inside a box is positive, on the finest level where no side is over `reach` strides away.

    A point inside several boxes goes to the smallest.
    """

    reach: float = 8

    def __call__(self, grid: AnchorGrid, targets: Targets) -> Assignment:
        objects, local = grid.inside(targets.boxes)
        furthest = side_distances(grid.boxes[local, :2], targets.boxes[objects]).amax(1)
        limits = furthest.new_tensor(grid.strides[:-1]) * self.reach
        own = torch.searchsorted(limits, furthest) == grid.level_of(local)
        objects, anchors = objects[own], grid.in_batch(targets.images[objects[own]], local[own])
        taken = best_per_row(anchors, -targets.boxes[objects, 2:4].prod(1))
        return with_every_object(grid, targets, Assignment(anchors[taken], objects[taken], anchors[:0]))
