"""Which cells Guided Anchoring teaches as objects' centres."""

import torch

from rsyolo.assign.anchors import AnchorGrid
from rsyolo.assign.targets import Assignment, Targets
from rsyolo.boxes import to_hulls
from rsyolo.boxes.ragged import best_per_row


def centre_cells(grid: AnchorGrid, objects: Targets, centre: float, ignore: float) -> tuple[Assignment, Assignment]:
    """The cells at the centres of horizontal `objects`, and those around the centres, on a grid of one anchor a cell.

    An object belongs to the level whose anchor is nearest its size. There, the share `centre` of its sides is
    positive, and always holds a cell. The share `ignore`, on that level and the two beside it, is not background.
    """
    sides = grid.shapes[0, 0] * grid.shapes.new_tensor(grid.strides)
    own_level = (objects.boxes[:, 2:4].prod(1, keepdim=True).sqrt() / sides).log().abs().argmin(1)

    def cells(share: float, levels_away: int) -> Assignment:
        shrunk = objects.boxes * objects.boxes.new_tensor([1, 1, share, share, 1])
        rows, local = grid.under(to_hulls(shrunk), margin=0.5)
        near = (grid.level_of(local) - own_level[rows]).abs() <= levels_away
        rows, local = rows[near], local[near]
        anchors = grid.in_batch(objects.images[rows], local)
        taken = best_per_row(anchors, -grid.distance(objects.boxes[rows], local))
        return Assignment(anchors[taken], rows[taken], torch.empty_like(anchors[:0]))

    centres, around = cells(centre, 0), cells(ignore, 1)
    return Assignment(centres.anchors, centres.objects, around.anchors), around
