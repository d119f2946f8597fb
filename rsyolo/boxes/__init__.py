"""Exact geometry of oriented boxes, as pure functions on tensors.

A box is `(cx, cy, w, h, angle)` in pixels and radians, clockwise on screen. See docs/boxes.md.
"""

from rsyolo.boxes.coder import decode, encode, from_phases
from rsyolo.boxes.convert import canonical, from_corners, from_hulls, into_frame, to_corners, to_hulls
from rsyolo.boxes.iou import paired_intersection, paired_iou, rotated_iou
from rsyolo.boxes.nms import rotated_nms
from rsyolo.boxes.pairs import HullPairs
from rsyolo.boxes.polygons import enclosing_box, polygon_area, polygon_hulls, polygon_intersection

__all__ = [
    "HullPairs",
    "canonical",
    "decode",
    "enclosing_box",
    "encode",
    "from_corners",
    "from_hulls",
    "from_phases",
    "into_frame",
    "paired_intersection",
    "paired_iou",
    "polygon_area",
    "polygon_hulls",
    "polygon_intersection",
    "rotated_iou",
    "rotated_nms",
    "to_corners",
    "to_hulls",
]
