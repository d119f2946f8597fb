"""YOLOv5's assignment by the ratio of sides."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rsyolo.assign.anchors import AnchorGrid
from rsyolo.assign.targets import Assignment, Targets
from rsyolo.boxes.ragged import best_per_row


def fit(sizes: Tensor, anchors: Tensor) -> Tensor:
    """The worse of the ratios of widths and of heights of (..., 2) sizes: 1 if they are equal, and less otherwise."""
    ratio = sizes / anchors
    return torch.minimum(ratio, 1 / ratio).amin(-1)


@dataclass(frozen=True)
class AnchorRatio:
    """In an object's cell and its two nearest neighbours, anchors within a factor `ratio` of its sides are positive.

    An object that no anchor fits takes the one that fits best.
    """

    ratio: float = 4

    def __call__(self, grid: AnchorGrid, targets: Targets) -> Assignment:
        objects, local = grid.under(targets.boxes[:, :2].repeat(1, 2), margin=1)
        boxes, chosen = targets.boxes[objects], grid.boxes[local]
        cells = (boxes - chosen)[:, :2].abs() / boxes.new_tensor(grid.strides)[grid.level_of(local), None]
        in_line = (cells.amin(1) <= 0.5) & (cells.amax(1) < 1)
        fits = fit(boxes[:, 2:4], chosen[:, 2:4]) * in_line
        best = torch.zeros_like(targets.boxes[:, 0]).scatter_reduce_(0, objects, fits, "amax")
        able = (in_line & ((fits > 1 / self.ratio) | (fits == best[objects]))).nonzero()[:, 0]
        anchors = grid.in_batch(targets.images[objects], local)
        taken = able[best_per_row(anchors[able], (fits - cells.sum(1))[able])]
        return Assignment(anchors[taken], objects[taken], anchors[:0])
