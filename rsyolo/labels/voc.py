"""The VOC family: plain VOC, DIOR, RSOD, DIOR-R, roLabelImg, SSDD and DroneVehicle."""

from pathlib import Path
from xml.etree.ElementTree import Element

from rsyolo.errors import UserError
from rsyolo.labels import xml
from rsyolo.labels.annotation import box_corners, turned_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, collect
from rsyolo.labels.rows import numbers

_NAMED = [f"{axis}_{corner}" for corner in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"]


def _corners(entry: Element, where: str) -> list[float]:
    """From the most exact of the shapes that the object has."""
    for tag in ("polygon", "rotated_bndbox", "robndbox", "bndbox"):
        if (shape := entry.find(tag)) is None or (tag != "bndbox" and not len(shape)):
            continue
        if points := shape.findall("pt"):  # from LabelMe's web tool
            return xml.outline(" ".join(xml.text(point, axis, where) for point in points for axis in "xy"), where)
        if shape.find("y3") is not None:
            count = sum(point.tag[0] == "x" and point.tag[1:].isdecimal() for point in shape)
            return xml.values(shape, (f"{axis}{number + 1}" for number in range(count) for axis in "xy"), where)
        if shape.find(_NAMED[-1]) is not None:
            return xml.values(shape, _NAMED, where)
        if tag == "bndbox":
            turn = xml.attribute(entry, "rotation")
            (degrees,) = [0.0] if turn is None else numbers([turn.text or ""], where)
            left, top, right, bottom = xml.values(shape, ("xmin", "ymin", "xmax", "ymax"), where)
            return turned_corners(left, top, right, bottom, degrees)
        return box_corners(*xml.values(shape, ("cx", "cy", "w", "h", "angle"), where))
    if entry.find("point") is not None:
        return [0.0] * 8  # DroneVehicle has a few. They are counted among the boxes with no area.
    raise UserError(f"{where}: it has no <bndbox>, <robndbox> or <polygon>.")


def read_voc(path: Path, classes: ClassNames, shape: tuple[int, int] | None = None) -> list[Entry]:
    root = xml.parse(path, "annotation")
    canvas = xml.canvas(root.findtext("size/height"), root.findtext("size/width"))

    def parse(where: str, entry: Element) -> Entry:
        corners, kind = _corners(entry, where), classes.index(xml.text(entry, "name", where), where)
        return Entry(where, corners, kind, xml.is_difficult(entry), canvas=canvas)

    return collect(xml.objects(path, root, "object"), parse)
