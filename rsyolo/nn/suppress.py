"""NMS inside a network, as masks of a fixed shape, so that it exports to standard ONNX at any batch size."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torchvision.ops import nms

from rsyolo.boxes import canonical, paired_iou, rotated_nms, to_hulls

_BLOCK = 64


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


def box_nms(boxes: Tensor, filled: Tensor, iou: float | Tensor, classes: Tensor | int = 0) -> Tensor:
    """Which of the (batch, N, 5) rotated `boxes`, given best first, greedy NMS keeps among the `filled` slots."""
    batch, count, _ = boxes.shape
    groups = classes * batch + torch.arange(batch, device=boxes.device)[:, None]
    groups = torch.where(filled & boxes.isfinite().all(-1), groups, -1).flatten()
    if torch.compiler.is_exporting():  # the exporter puts a loop of `NmsRound` here
        inputs = (boxes.flatten(0, 1), groups, iou * boxes.new_ones(()))
        kept = torch.onnx.ops.symbolic("rsyolo::Nms", inputs, dtype=torch.float32, shape=groups.shape, version=1)
        return kept.view(batch, count) > 0
    slots = (groups >= 0).nonzero()[:, 0]
    kept = slots[rotated_nms(boxes.flatten(0, 1)[slots], -slots, float(iou), groups[slots])]
    return torch.zeros_like(groups, dtype=torch.bool).index_fill_(0, kept, True).view(batch, count)


class NmsRound(nn.Module):
    """One pass of NMS in a graph: it settles the best few of the waiting boxes, and drops all that those beat."""

    def forward(
        self, boxes: Tensor, groups: Tensor, iou: Tensor, waiting: Tensor, kept: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From and to the numbers of the `waiting` boxes, best first, and a 1 for each box that is `kept`."""
        own, group = pad(boxes[waiting], (0, 0, 0, _BLOCK)), pad(groups[waiting], (0, _BLOCK), value=-1)
        left, top, right, bottom = to_hulls(own).unbind(1)
        order = torch.arange(own.shape[0])
        # A box is paired with itself too, since runtimes differ on empty tensors.
        near = (group[:_BLOCK, None] == group) & (order[:_BLOCK, None] <= order)
        for low, high in ((left, right), (top, bottom)):
            near = near & (low[:_BLOCK, None] <= high) & (low <= high[:_BLOCK, None])
        i, j = near.nonzero().unbind(1)
        torch._check(i.shape[0] >= _BLOCK)
        over = (paired_iou(own[i], own[j]) > iou) & (i < j)
        beats = torch.zeros_like(near, dtype=own.dtype).index_put((i, j), over.to(own.dtype))
        alive = greedy(beats[None, :, :_BLOCK])[0]
        spared = ((alive @ beats)[0] == 0) & (group >= 0)
        winners = waiting[(spared & (order < _BLOCK)).nonzero()[:, 0]]
        return waiting[(spared & (order >= _BLOCK)).nonzero()[:, 0]], kept.scatter(0, winners, 1.0)


class Suppression(nn.Module):
    """From a network's candidates to its best `most` detections, in stock's columns, with rows of 0 after them."""

    def __init__(self, oriented: bool, most: int) -> None:
        super().__init__()
        self.oriented, self.most = oriented, most

    def forward(self, candidates: Tensor, conf: Tensor, iou: Tensor, agnostic: Tensor) -> Tensor:
        rows = pad(candidates, (0, self.most)).transpose(1, 2)
        scores, classes = rows[..., 4 : -1 if self.oriented else None].max(-1)
        boxes = (
            canonical(torch.cat([rows[..., :4], rows[..., -1:]], -1)) if self.oriented else pad(rows[..., :4], (0, 1))
        )
        scores, order = scores.topk(scores.shape[1])
        boxes, classes = boxes.gather(1, order[..., None].expand(-1, -1, 5)), classes.gather(1, order)
        scores = scores * box_nms(boxes, scores > conf, iou, torch.where(agnostic, 0, classes))
        scores, best = scores.topk(self.most)
        boxes, classes = boxes.gather(1, best[..., None].expand(-1, -1, 5)), classes.gather(1, best)
        verdicts = torch.stack([scores, classes.to(scores.dtype)], -1)
        columns = [boxes[..., :4], verdicts, boxes[..., 4:]] if self.oriented else [to_hulls(boxes), verdicts]
        return torch.where(scores[..., None] > 0, torch.cat(columns, -1), 0)
