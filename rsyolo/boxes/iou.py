"""Exact intersection over union of oriented boxes."""

import torch
from torch import Tensor

from rsyolo.boxes.convert import into_frame, precise, to_hulls
from rsyolo.boxes.pairs import HullPairs

_TINY = 1e-20
# Pairs at a time on a CPU: few enough that the intermediate values stay in its cache.
_CPU_CHUNK = 16384


def _intersection(a: Tensor, b: Tensor) -> Tensor:
    """Green's theorem over B's edges, clamped to A, in the frame where A is centred and axis-aligned."""
    ax, ay, aw, ah, a_angle = a.unbind(-1)
    bx, by, bw, bh, b_angle = b.unbind(-1)
    right, bottom = aw / 2, ah / 2
    left, top = -right, -bottom
    cx, cy = into_frame(bx - ax, by - ay, a_angle)
    turn = b_angle - a_angle
    cos, sin = turn.cos(), turn.sin()
    wx, wy, hx, hy = bw * cos, bw * sin, -bh * sin, bh * cos
    dx, dy = torch.stack([wx, hx, -wx, -hx]), torch.stack([wy, hy, -wy, -hy])
    x, y = cx + (dx.roll(1, 0) - dx) / 2, cy + (dy.roll(1, 0) - dy) / 2

    # The part of each edge that lies between A's top and bottom, and the x range of that part.
    enter = y.clamp(top, bottom)
    leave = enter.roll(-1, 0)
    rise = torch.where(dy.abs() < _TINY, 1, dy)
    x0 = x + ((enter - y) / rise).clamp(0, 1) * dx
    x1 = x + ((leave - y) / rise).clamp(0, 1) * dx
    low, high = torch.minimum(x0, x1), torch.maximum(x0, x1)

    # The mean of clamped x along it. A weighted mean of three stretches stays exact as the range shrinks to 0.
    inner_low, inner_high = low.clamp(left, right), high.clamp(left, right)
    before = torch.minimum(high, left) - torch.minimum(low, left)
    after = torch.maximum(high, right) - torch.maximum(low, right)
    middle = (inner_low + inner_high) / 2
    length = (before + after + (inner_high - inner_low)).clamp_min(_TINY)
    mean = middle + (before * (left - middle) + after * (right - middle)) / length
    return torch.minimum((mean * (leave - enter)).sum(0).clamp_min(0), torch.minimum(aw * ah, bw * bh))


def paired_intersection(a: Tensor, b: Tensor) -> Tensor:
    """The (N,) area that each of the (N, 5) boxes `a` shares with the box in the same row of `b`."""
    if not a.is_cpu or torch.compiler.is_exporting() or len(a) <= _CPU_CHUNK:
        return _intersection(a, b)
    return torch.cat([_intersection(*pair) for pair in zip(a.split(_CPU_CHUNK), b.split(_CPU_CHUNK), strict=True)])


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    """The (N,) IoU of each of the (N, 5) boxes `a` with the box in the same row of `b`."""
    shared = paired_intersection(a, b)
    return shared / (a[:, 2] * a[:, 3] + b[:, 2] * b[:, 3] - shared).clamp_min(_TINY)


def check_boxes(boxes: Tensor) -> None:
    if boxes.ndim != 2 or boxes.shape[1] != 5:
        raise ValueError(f"expected boxes of shape (N, 5), got {tuple(boxes.shape)}")
    if not (boxes.isfinite().all() & (boxes[:, 2:4] >= 0).all()):
        raise ValueError("boxes must be finite, with sides that are not negative")


def rotated_iou(a: Tensor, b: Tensor) -> Tensor:
    """The (N, M) IoU of (N, 5) boxes with (M, 5) boxes. A box with no area has IoU 0 with everything."""
    check_boxes(a)
    check_boxes(b)
    ious = a.new_zeros((len(a), len(b)), dtype=torch.promote_types(a.dtype, torch.float32))
    a, b = precise(a), precise(b)
    for i, j in HullPairs(to_hulls(a), to_hulls(b)):
        ious[i, j] = paired_iou(a[i], b[j]).to(ious.dtype)
    return ious
