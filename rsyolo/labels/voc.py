"""The VOC family: plain VOC, DIOR, RSOD, DIOR-R, roLabelImg, SSDD and DroneVehicle."""

from pathlib import Path
from xml.etree.ElementTree import Element

from rsyolo.errors import UserError
from rsyolo.labels import xml
from rsyolo.labels.annotation import box_corners, hull_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, collect

_NUMBERED = [f"{axis}{corner}" for corner in "1234" for axis in "xy"]
_NAMED = [f"{axis}_{corner}" for corner in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"]


def _corners(entry: Element, where: str) -> list[float]:
    """From the most exact of the shapes that the object has."""
    for tag in ("polygon", "rotated_bndbox", "robndbox", "bndbox"):
        if (shape := entry.find(tag)) is None:
            continue
        for tags in (_NUMBERED, _NAMED):
            if shape.find(tags[-1]) is not None:
                return xml.values(shape, tags, where)
        if tag == "bndbox":
            return hull_corners(*xml.values(shape, ("xmin", "ymin", "xmax", "ymax"), where))
        return box_corners(*xml.values(shape, ("cx", "cy", "w", "h", "angle"), where))
    if entry.find("point") is not None:
        return [0.0] * 8  # DroneVehicle has a few. They are counted among the boxes with no area.
    raise UserError(f"{where}: it has no <bndbox>, <robndbox> or <polygon>.")


def read_voc(path: Path, classes: ClassNames, shape: tuple[int, int] | None = None) -> list[Entry]:
    def parse(where: str, entry: Element) -> Entry:
        corners = _corners(entry, where)
        return Entry(where, corners, classes.index(xml.text(entry, "name", where), where), xml.is_difficult(entry))

    return collect(xml.objects(path, "annotation", "object"), parse)
