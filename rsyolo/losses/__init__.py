"""What each error costs. Every loss gives one unreduced value per row, and the head normalises them.

A class loss takes `(logits, targets)`. A box loss takes `(predicted, target, reference)` boxes, each (N, 5),
where the reference is the anchor or RoI that the prediction started from.
"""

from rsyolo.losses.classes import BCE, QFL, CrossEntropy, Focal
from rsyolo.losses.gaussian import GWD, KLD, KFIoU, SquareAngle
from rsyolo.losses.offsets import BoundedIoU, SmoothL1
from rsyolo.losses.overlap import CIoU, GIoU, IoU

__all__ = [
    "BCE",
    "GWD",
    "KLD",
    "QFL",
    "BoundedIoU",
    "CIoU",
    "CrossEntropy",
    "Focal",
    "GIoU",
    "IoU",
    "KFIoU",
    "SmoothL1",
    "SquareAngle",
]
