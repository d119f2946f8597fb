"""Greedy non-maximum suppression with exact IoU, over sparse pairs."""

import torch
from torch import Tensor

from rsyolo.boxes.convert import precise, to_hulls
from rsyolo.boxes.iou import check_boxes, paired_iou
from rsyolo.boxes.pairs import HullPairs

_SMALLEST_BLOCK = 512
# A block grows or shrinks to hold about this many close pairs. A GPU prefers few large steps.
_CPU_WORK, _GPU_WORK = 1 << 16, 1 << 22


def _conflicts(boxes: Tensor, hulls: Tensor, i: Tensor, j: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """Those of the pairs `(i, j)` whose IoU exceeds `threshold`."""
    a, b = hulls.index_select(0, i), hulls.index_select(0, j)
    sides = torch.minimum(a[:, 2:4], b[:, 2:4]) - torch.maximum(a[:, :2], b[:, :2])
    at_most = torch.minimum(sides[:, 0] * sides[:, 1], torch.minimum(a[:, 4], b[:, 4]))
    possible = (at_most > threshold * (a[:, 4] + b[:, 4] - at_most)).nonzero()[:, 0]
    i, j = i[possible], j[possible]
    over = paired_iou(boxes.index_select(0, i), boxes.index_select(0, j)) > threshold
    return i[over], j[over]


def _survivors(count: int, better: Tensor, worse: Tensor) -> Tensor:
    """Greedy suppression as a fixed point: a box lives unless a living, better one conflicts with it."""
    alive = torch.ones(count, dtype=torch.bool, device=better.device)
    while True:
        updated = torch.ones_like(alive).index_fill_(0, worse[alive[better]], False)
        if torch.equal(updated, alive):
            return alive
        alive = updated


def rotated_nms(boxes: Tensor, scores: Tensor, iou: float = 0.3, classes: Tensor | None = None) -> Tensor:
    """The indices of the boxes that greedy NMS keeps, best first. Of equal scores, the earlier goes first.

    Args:
        boxes: (N, 5).
        scores: (N,).
        iou: A box is dropped if its IoU with a kept box exceeds this.
        classes: (N,). If given, boxes of different classes leave each other alone.
    """
    check_boxes(boxes)
    if scores.shape != boxes.shape[:1] or (classes is not None and classes.shape != scores.shape):
        raise ValueError(f"expected one score and class for each of the {len(boxes)} boxes")
    boxes = boxes.detach().to(torch.promote_types(boxes.dtype, torch.float32))
    exact = precise(boxes)
    hulls = torch.cat([to_hulls(exact), exact[:, 2:3] * exact[:, 3:4]], 1)  # with the box's area last
    groups = torch.zeros_like(scores, dtype=torch.long) if classes is None else classes.long()
    budget = _CPU_WORK if boxes.is_cpu else _GPU_WORK

    # Work through the score order in blocks, so that a suppressed box stops costing anything.
    waiting = scores.argsort(descending=True, stable=True)
    kept = [waiting[:0]]
    size = _SMALLEST_BLOCK if boxes.is_cpu else 16 * _SMALLEST_BLOCK
    while len(waiting):
        block = waiting[:size]
        pairs = HullPairs(hulls[block, :4], groups_a=groups[block])
        if pairs.work > 2 * budget and len(block) > _SMALLEST_BLOCK:
            size = max(_SMALLEST_BLOCK, len(block) // 2)
            continue
        winners = block[_survivors(len(block), *_conflicts(boxes[block], hulls[block], *pairs.all(), iou))]
        kept.append(winners)
        waiting = waiting[size:]
        beaten = torch.zeros_like(groups, dtype=torch.bool)
        for i, j in HullPairs(hulls[winners, :4], hulls[waiting, :4], groups[winners], groups[waiting]):
            beaten[_conflicts(boxes, hulls, winners[i], waiting[j], iou)[1]] = True
        waiting = waiting[~beaten[waiting]]
        size = int(len(block) * min(8.0, max(1.0, budget / (pairs.work + 1)) ** 0.5))
    return torch.cat(kept)
