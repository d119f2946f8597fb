"""Which anchor answers for which object."""

from rsyolo.assign.anchors import AnchorGrid
from rsyolo.assign.atss import ATSS
from rsyolo.assign.max_iou import MaxIoU
from rsyolo.assign.targets import Assigner, Assignment, Targets
from rsyolo.assign.tsda import TSDA

__all__ = ["ATSS", "TSDA", "AnchorGrid", "Assigner", "Assignment", "MaxIoU", "Targets"]
