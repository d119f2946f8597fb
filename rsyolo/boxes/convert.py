"""Conversions between boxes, their corners and their horizontal hulls."""

import math

import torch
from torch import Tensor


def precise(values: Tensor) -> Tensor:
    """`values` in the widest float that their device has."""
    return values.float() if values.is_mps else values.double()


def into_frame(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """An offset along and across the axes of a box at `angle`. The negated angle turns it back."""
    cos, sin = angle.cos(), angle.sin()
    return x * cos + y * sin, y * cos - x * sin


def canonical(boxes: Tensor) -> Tensor:
    """The same (..., 5) rectangles with `w` the long edge and the angle in [-45°, 135°)."""
    x, y, w, h, angle = boxes.unbind(-1)
    angle = (torch.where(w < h, angle + math.pi / 2, angle) + math.pi / 4).remainder(math.pi)
    # The remainder of a tiny negative number rounds up to the divisor.
    angle = torch.where(angle < math.pi, angle, 0) - math.pi / 4
    return torch.stack([x, y, torch.maximum(w, h), torch.minimum(w, h), angle], -1)


def to_corners(boxes: Tensor) -> Tensor:
    """(..., 5) boxes as (..., 4, 2) corners, clockwise on screen from the top left of the unturned box."""
    x, y, w, h, angle = boxes.unsqueeze(-2).unbind(-1)
    dx, dy = into_frame(torch.cat([-w, w, w, -w], -1) / 2, torch.cat([-h, -h, h, h], -1) / 2, -angle)
    return torch.stack([x + dx, y + dy], -1)


def from_corners(corners: Tensor) -> Tensor:
    """The minimum-area rectangles, (..., 5), around (..., 4, 2) or (..., 8) corners in any order."""
    if corners.shape[-1] == 8:
        corners = corners.unflatten(-1, (4, 2))
    origin = corners[..., 0, :]
    points = corners - origin.unsqueeze(-2)
    # The best rectangle lies along an edge of the convex hull, which is one of these six.
    edges = points[..., [1, 2, 3, 3, 2, 3], :] - points[..., [0, 1, 2, 0, 0, 1], :]
    angle = torch.atan2(edges[..., 1], edges[..., 0])
    along, across = into_frame(points[..., None, :, 0], points[..., None, :, 1], angle.unsqueeze(-1))
    left, right, top, bottom = along.amin(-1), along.amax(-1), across.amin(-1), across.amax(-1)
    x, y = into_frame((left + right) / 2, (top + bottom) / 2, -angle)
    boxes = torch.stack([x + origin[..., :1], y + origin[..., 1:], right - left, bottom - top, angle], -1)
    best = (boxes[..., 2] * boxes[..., 3]).argmin(-1)
    return canonical(boxes.take_along_dim(best[..., None, None], -2).squeeze(-2))


def to_hulls(boxes: Tensor) -> Tensor:
    """The horizontal (..., 4) `left, top, right, bottom` around (..., 5) boxes."""
    x, y, w, h, angle = boxes.unbind(-1)
    cos, sin = angle.cos().abs(), angle.sin().abs()
    reach_x, reach_y = (w * cos + h * sin) / 2, (w * sin + h * cos) / 2
    return torch.stack([x - reach_x, y - reach_y, x + reach_x, y + reach_y], -1)


def from_hulls(hulls: Tensor) -> Tensor:
    """(..., 4) `left, top, right, bottom` as (..., 5) boxes at angle 0, so `w` may be the short edge."""
    low, high = hulls[..., :2], hulls[..., 2:]
    return torch.cat([(low + high) / 2, high - low, torch.zeros_like(low[..., :1])], -1)
