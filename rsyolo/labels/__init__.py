"""One module per label format, all to and from `Annotation`."""

from rsyolo.labels.annotation import REGION, Annotation
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.coco import read_coco, read_coco_detections, to_coco
from rsyolo.labels.cvat import read_cvat
from rsyolo.labels.dota import read_dota, read_dota_detections, to_dota, to_dota_detections
from rsyolo.labels.entries import Entry, annotation_of
from rsyolo.labels.fair1m import read_fair1m
from rsyolo.labels.geojson import to_geojson, write_geopackage
from rsyolo.labels.hrsc import read_hrsc
from rsyolo.labels.labelme import read_labelme
from rsyolo.labels.labelstudio import read_labelstudio
from rsyolo.labels.nwpu import read_nwpu
from rsyolo.labels.table import read_csv, to_csv
from rsyolo.labels.vector import read_layer, read_vector
from rsyolo.labels.visdrone import read_visdrone
from rsyolo.labels.voc import read_voc
from rsyolo.labels.yolo import read_yolo, to_yolo

__all__ = [
    "REGION",
    "Annotation",
    "ClassNames",
    "Entry",
    "annotation_of",
    "read_coco",
    "read_coco_detections",
    "read_csv",
    "read_cvat",
    "read_dota",
    "read_dota_detections",
    "read_fair1m",
    "read_hrsc",
    "read_labelme",
    "read_labelstudio",
    "read_layer",
    "read_nwpu",
    "read_vector",
    "read_visdrone",
    "read_voc",
    "read_yolo",
    "to_coco",
    "to_csv",
    "to_dota",
    "to_dota_detections",
    "to_geojson",
    "to_yolo",
    "write_geopackage",
]
