"""Putting part of a picture, and its objects, on the network's input with one warp."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
import torch
from torch import Tensor

from rsyolo.boxes import canonical, from_corners, from_hulls, into_frame, polygon_hulls
from rsyolo.imagery import PADDING, Image, Window, by_channels
from rsyolo.labels import REGION, Annotation

# A cut object of which this share shows is still taught as an object.
RECOGNISABLE = 0.6
_LEAST_WARPED = 0.55


@dataclass(frozen=True)
class Placement:
    """The point `centre` of a picture goes to the middle of `cell`, and the (2, 2) `matrix` acts around it."""

    cell: Window
    centre: np.ndarray
    matrix: np.ndarray

    @property
    def reach(self) -> np.ndarray:
        """Half the width and height, in the picture, of what the cell shows."""
        return np.abs(np.linalg.inv(self.matrix)) @ self.cell.size / 2

    def apply(self, points: np.ndarray) -> np.ndarray:
        """(..., 2) points of the picture as points of the input."""
        cell = self.cell
        return (points - self.centre) @ self.matrix.T + ((cell.left + cell.right) / 2, (cell.top + cell.bottom) / 2)


def place_pixels(image: Image, placement: Placement) -> np.ndarray:
    """The pixels of the placement's cell."""
    cell, limits = placement.cell, image.shape[::-1]
    low = np.clip(np.floor(placement.centre - placement.reach) - 2, 0, np.subtract(limits, 1)).astype(int)
    high = np.clip(np.ceil(placement.centre + placement.reach) + 2, low + 1, limits).astype(int)
    window = Window(*low.tolist(), *high.tolist())
    scale = abs(np.linalg.det(placement.matrix)) ** 0.5
    # Where a warp would skip pixels, shrinking comes first, by averaging as in detection.
    pixels = image.read(window, scale if scale < _LEAST_WARPED else 1)
    linear = placement.matrix * np.divide(window.size, pixels.shape[1::-1])
    # OpenCV puts whole coordinates at pixels' centres, and we at their corners.
    shift = placement.apply(low) - (cell.left, cell.top) + linear.sum(1) / 2 - 0.5
    matrix = np.column_stack([linear, shift])
    return by_channels(lambda part: cv2.warpAffine(part, matrix, cell.size, borderValue=(PADDING,) * 4), pixels)


def _visible_boxes(boxes: Tensor, parts: np.ndarray) -> Tensor:
    """The boxes, at the angles of `boxes`, around the shapely geometries `parts`."""
    points, owners = (torch.from_numpy(array) for array in shapely.get_coordinates(parts, return_index=True))
    angle = boxes[:, 4]
    local = torch.stack(into_frame(points[:, 0], points[:, 1], angle[owners]), 1)
    low, high = (
        torch.zeros_like(boxes[:, :2]).scatter_reduce(0, owners[:, None].expand(-1, 2), local, side, include_self=False)
        for side in ("amin", "amax")
    )
    along, across = ((low + high) / 2).unbind(1)
    centre = torch.stack(into_frame(along, across, -angle), 1)
    return torch.cat([centre, high - low, angle[:, None]], 1)


@dataclass(frozen=True)
class Visible:
    """The objects that show in a cell: their `rows`, the (N, 5) `boxes` of what shows, and two (N,) masks."""

    rows: np.ndarray
    boxes: Tensor
    cut: np.ndarray
    recognisable: np.ndarray


def visible_parts(objects: Annotation, placement: Placement, overlap: float, oriented: bool = True) -> Visible:
    """Unless `oriented`, the boxes are hulls.

    A cut object is recognisable if most of it shows, or if what shows is as large as the `overlap` of tiles, because
    then no tile need ever show more.
    """
    cell = placement.cell
    start, end = (cell.left, cell.top), (cell.right, cell.bottom)
    placed = replace(objects, corners=placement.apply(objects.corners))
    low, high = placed.hulls()
    rows = np.flatnonzero(((high > start) & (low < end)).all(1))
    points = torch.from_numpy(placed.corners[rows])
    boxes = (from_corners(points) if oriented else from_hulls(polygon_hulls(points))).numpy()
    cut = np.any((low[rows] < start) | (high[rows] > end), axis=1).reshape(-1)
    shown, recognisable = np.ones_like(cut), np.ones_like(cut)
    if cut.any():
        outlines = shapely.convex_hull(shapely.multipoints(points.numpy()[cut]))
        parts = shapely.clip_by_rect(outlines, *start, *end)
        share, visible = (
            shapely.area(parts) / shapely.area(outlines),
            _visible_boxes(torch.from_numpy(boxes[cut]), parts),
        )
        large = (visible.numpy()[:, 2:4] >= 0.9 * boxes[cut, 2:4].clip(max=overlap)).all(1)
        shown[cut], recognisable[cut] = share > 0, (share >= RECOGNISABLE) | large
        boxes[cut] = canonical(visible) if oriented else visible
    return Visible(rows[shown], torch.from_numpy(boxes[shown]), cut[shown], recognisable[shown])


def place_objects(
    objects: Annotation, placement: Placement, overlap: float, oriented: bool = True
) -> tuple[Tensor, Tensor]:
    """The (N, 5) boxes and (N,) classes of all that shows in the cell. What is not recognisable becomes a region."""
    seen = visible_parts(objects, placement, overlap, oriented)
    return seen.boxes.float(), torch.from_numpy(np.where(seen.recognisable, objects.classes[seen.rows], REGION))
