"""One module per label format, all to and from `Annotation`."""

from rsyolo.labels.annotation import REGION, Annotation
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.coco import read_coco
from rsyolo.labels.dota import read_dota, read_dota_detections, write_dota
from rsyolo.labels.nwpu import read_nwpu
from rsyolo.labels.voc import read_voc
from rsyolo.labels.yolo import read_yolo

__all__ = [
    "REGION",
    "Annotation",
    "ClassNames",
    "read_coco",
    "read_dota",
    "read_dota_detections",
    "read_nwpu",
    "read_voc",
    "read_yolo",
    "write_dota",
]
