"""NMS inside a network, as masks of a fixed shape, so that it exports to standard ONNX at any batch size."""

import torch
from torch import Tensor
from torchvision.ops import nms

from rsyolo.boxes import paired_iou, rotated_nms


@torch.library.custom_op("rsyolo::hull_nms", mutates_args=())
def hull_nms(hulls: Tensor, scores: Tensor, iou: float) -> Tensor:
    """Which of the (batch, N, 4) `hulls` greedy NMS keeps. A score that is not positive marks an empty slot."""
    kept = torch.zeros_like(scores, dtype=torch.bool)
    for own_hulls, own_scores, own_kept in zip(hulls, scores, kept, strict=True):
        filled = (own_scores > 0).nonzero()[:, 0]
        own_kept[filled[nms(own_hulls[filled], own_scores[filled], iou)]] = True
    return kept


@torch.library.custom_op("rsyolo::greedy", mutates_args=())
def greedy(beats: Tensor) -> Tensor:
    """Who lives, if (batch, i, j) is 1 where a living `i` suppresses `j`. As 0 or 1, (batch, 1, N)."""
    alive = torch.ones_like(beats[:, :1])
    while not torch.equal(alive, updated := (alive @ beats == 0).to(beats.dtype)):
        alive = updated
    return alive


hull_nms.register_fake(lambda hulls, scores, iou: torch.empty_like(scores, dtype=torch.bool))
greedy.register_fake(lambda beats: torch.empty_like(beats[:, :1]))


def box_nms(boxes: Tensor, filled: Tensor, iou: float) -> Tensor:
    """Which of the (batch, N, 5) rotated `boxes`, given best first, greedy NMS keeps among the `filled` slots."""
    batch, count, _ = boxes.shape
    if torch.compiler.is_exporting():
        # A graph has no sparse search, so it compares all pairs.
        pairs = (side.expand(batch, count, count, 5).reshape(-1, 5) for side in (boxes[:, :, None], boxes[:, None]))
        order = torch.arange(count, device=boxes.device)
        beats = (paired_iou(*pairs).view(batch, count, count) > iou) & (order[:, None] < order) & filled[..., None]
        return (greedy(beats.float())[:, 0] > 0) & filled
    images, slots = (filled & boxes.isfinite().all(-1)).nonzero().unbind(1)
    kept = rotated_nms(boxes[images, slots], -slots, iou, images)
    return torch.zeros_like(filled).index_put_((images[kept], slots[kept]), filled.new_ones(()))
