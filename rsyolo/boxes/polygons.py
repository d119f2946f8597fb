"""Geometry of outlines that need not be rectangles, such as labels as they were drawn."""

import math

import cv2
import torch
from torch import Tensor

from rsyolo.boxes.convert import canonical


def polygon_area(polygons: Tensor) -> Tensor:
    """The (...,) area of (..., K, 2) simple polygons."""
    x, y = (polygons - polygons[..., :1, :]).unbind(-1)
    return (x * y.roll(-1, -1) - y * x.roll(-1, -1)).sum(-1).abs() / 2


def polygon_hulls(polygons: Tensor) -> Tensor:
    """The horizontal (..., 4) `left, top, right, bottom` around (..., K, 2) points."""
    return torch.cat([polygons.amin(-2), polygons.amax(-2)], -1)


def _edges(polygons: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The (K, N) start x, start y, run and slope of each edge."""
    x, y = polygons.permute(2, 1, 0).contiguous()
    run = x.roll(-1, 0) - x
    return x, y, run, (y.roll(-1, 0) - y) / torch.where(run == 0, 1, run)


def polygon_intersection(a: Tensor, b: Tensor) -> Tensor:
    """The (N,) area shared by (N, K, 2) and (N, L, 2) simple polygons, convex or not, in either direction.

    On any vertical line, the length that two polygons share is half a signed sum of the distances between their
    edges. Each such distance is linear in x, so it integrates in closed form.
    """
    origin = a[:, :1]
    ax, ay, a_run, a_slope = (part[:, None] for part in _edges(a - origin))
    bx, by, b_run, b_slope = (part[None] for part in _edges(b - origin))
    left = torch.maximum(ax + a_run.clamp_max(0), bx + b_run.clamp_max(0))
    right = torch.minimum(ax + a_run.clamp_min(0), bx + b_run.clamp_min(0))
    width = (right - left).clamp_min(0)
    start = ay + (left - ax) * a_slope - by - (left - bx) * b_slope
    end = start + width * (a_slope - b_slope)
    total = start.abs() + end.abs()
    # Edges that cross enclose two triangles instead of a trapezium.
    gap = total / 2 + (start * end).clamp_max(0) / total.clamp_min(1e-20)
    return (gap * width * a_run.sign() * b_run.sign()).sum((0, 1)).abs() / 2


def enclosing_box(points: Tensor) -> Tensor:
    """The minimum-area (5,) box around any number of (K, 2) points."""
    # OpenCV works in single precision, which is enough only near the origin.
    origin = points[0].tolist()
    (x, y), (w, h), degrees = cv2.minAreaRect((points - points[0]).float().cpu().numpy())
    return canonical(points.new_tensor([x + origin[0], y + origin[1], w, h, math.radians(degrees)]))
