"""Slow, obvious versions to check the fast ones against."""

import math

import numpy as np
import shapely
import torch

from tests.painted import corners_of


def box(x, y, w, h, degrees=0):
    return torch.tensor([[x, y, w, h, math.radians(degrees)]], dtype=torch.float32)


def random_boxes(count, spread, seed, sides=(4, 60)):
    rng = np.random.default_rng(seed)
    columns = [rng.uniform(0, spread, (count, 2)), rng.uniform(*sides, (count, 2)), rng.uniform(-4, 4, (count, 1))]
    return torch.from_numpy(np.hstack(columns)).float()


def polygon(row):
    return shapely.Polygon(corners_of(*map(float, row)))


def polygon_iou(a, b, grid_size=1e-6):
    if a.area == 0 or b.area == 0:
        return 0.0
    shared = shapely.intersection(a, b, grid_size=grid_size).area
    return shared / (a.area + b.area - shared)


def shapely_iou(a, b):
    # Snapping to a grid keeps shapely right on nearly equal edges, and the grid must be far finer than the box.
    thinnest = max(min(*a[2:4], *b[2:4]), 1e-3)
    return polygon_iou(polygon(a), polygon(b), grid_size=min(1e-6, float(thinnest) * 1e-6))


def greedy_nms(boxes, scores, threshold, classes=None):
    shapes, kept = [polygon(row) for row in boxes], []
    for i in sorted(range(len(boxes)), key=lambda i: -float(scores[i])):
        rivals = (j for j in kept if (classes is None or classes[i] == classes[j]) and shapes[i].intersects(shapes[j]))
        if all(polygon_iou(shapes[i], shapes[j]) <= threshold for j in rivals):
            kept.append(i)
    return kept


def same_detections(a, b, pixels=0.01):
    """The share of two results' detections that have a twin of the same class, with its extent within `pixels`."""
    own = [result.obb if result.obb is not None else result.boxes for result in (a, b)]
    if not len(a) or not len(b):
        return float(len(a) == len(b))
    ours, theirs = (
        torch.cat([found.xyxy, found.data[:, 2:4].sort().values, found.conf[:, None] * 10, found.cls[:, None] * 1e3], 1)
        for found in own
    )
    return (torch.cdist(ours, theirs, p=torch.inf) < pixels).any(1).sum().item() / max(len(a), len(b))
