"""Which anchor answers for which object."""

from rsyolo.assign.anchor_ratio import AnchorRatio
from rsyolo.assign.anchors import AnchorGrid
from rsyolo.assign.atss import ATSS
from rsyolo.assign.max_iou import MaxIoU
from rsyolo.assign.points import FCOS
from rsyolo.assign.sampling import sample
from rsyolo.assign.targets import IGNORED, Assigner, Assignment, Targets
from rsyolo.assign.tsda import TSDA

__all__ = [
    "ATSS",
    "FCOS",
    "IGNORED",
    "TSDA",
    "AnchorGrid",
    "AnchorRatio",
    "Assigner",
    "Assignment",
    "MaxIoU",
    "Targets",
    "sample",
]
