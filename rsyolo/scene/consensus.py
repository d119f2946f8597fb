"""What the tiles that saw an object make of it together."""

import torch
from torch import Tensor

from rsyolo.boxes import HullPairs, paired_iou, to_hulls
from rsyolo.boxes.ragged import best_per_row
from rsyolo.scene.detections import Detections

_SAME_OBJECT = 0.3


def agreed_scores(found: Detections, sightings: Detections, tile: Tensor, witnesses: Tensor) -> Tensor:
    """The confidence in each of `found`, as the mean over the tiles that show it whole.

    Overlapping tiles give a place several looks. With the highest of their confidences, there would be several times
    the chance of a false detection there.

    Args:
        sightings, tile: Every tile's whole boxes, and the tile that each came from.
        witnesses: For each of `found`, how many tiles show it whole. One that has no sighting of it votes 0.
    """
    i, j = HullPairs(to_hulls(found.boxes), to_hulls(sightings.boxes), found.classes, sightings.classes).all()
    ious = paired_iou(found.boxes[i], sightings.boxes[j])
    close = (ious > _SAME_OBJECT).nonzero()[:, 0]
    best = close[best_per_row((i[close] << 32) + tile[j[close]], ious[close])]
    count = i[best].bincount(minlength=len(found))
    total = torch.zeros_like(found.scores).index_add_(0, i[best], sightings.scores[j[best]])
    # A piece that no tile saw whole has a vote of its own.
    return torch.where(count > 0, total, found.scores) / torch.maximum(count, witnesses + (count == 0))
