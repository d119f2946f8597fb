"""Which anchor answers for which object."""

from rsyolo.assign.anchors import AnchorGrid
from rsyolo.assign.atss import ATSS
from rsyolo.assign.max_iou import MaxIoU
from rsyolo.assign.sampling import sample
from rsyolo.assign.targets import IGNORED, Assigner, Assignment, Targets
from rsyolo.assign.tsda import TSDA

__all__ = ["ATSS", "IGNORED", "TSDA", "AnchorGrid", "Assigner", "Assignment", "MaxIoU", "Targets", "sample"]
