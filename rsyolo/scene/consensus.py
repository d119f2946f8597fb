"""What the tiles that saw an object make of it together."""

import torch
from torch import Tensor

from rsyolo.boxes import HullPairs, paired_iou, to_hulls
from rsyolo.boxes.ragged import best_per_row
from rsyolo.scene.detections import Detections

_SAME_OBJECT = 0.3
# The rest is the best tile's own confidence. With the mean alone, a few right objects were lost with the false ones.
_MEAN_SHARE = 0.75


def agreed_scores(found: Detections, seen: Detections, tile: Tensor, shown: Tensor, witness: Tensor) -> Tensor:
    """The confidence in each of `found`, mostly the mean over the tiles that show it whole.

    Overlapping tiles give a place several looks. With the highest of their confidences, there would be several times
    the chance of a false detection there.

    Args:
        seen, tile: Every tile's boxes, and the tile that each came from.
        shown, witness: Pairs of a row of `found` and a tile that shows it whole. One with no box there votes 0.
    """
    i, j = HullPairs(to_hulls(found.boxes), to_hulls(seen.boxes), found.classes, seen.classes).all()
    ballots = (i << 32) + tile[j]
    same = paired_iou(found.boxes[i], seen.boxes[j]) > _SAME_OBJECT
    votes = (same & torch.isin(ballots, (shown << 32) + witness)).nonzero()[:, 0]
    votes = votes[best_per_row(ballots[votes], seen.scores[j[votes]])]
    total = torch.zeros_like(found.scores).index_add_(0, i[votes], seen.scores[j[votes]])
    count = shown.bincount(minlength=len(found))
    # A box from a tile that cut it has a vote of its own, unless a tile that shows it whole has found it too.
    own = total == 0
    return found.scores.lerp(torch.where(own, found.scores, total) / (count + own), _MEAN_SHARE)
