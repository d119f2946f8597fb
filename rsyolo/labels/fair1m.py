"""FAIR1M's labels."""

from pathlib import Path
from xml.etree.ElementTree import Element

from rsyolo.labels import xml
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, collect


def read_fair1m(path: Path, classes: ClassNames, shape: tuple[int, int] | None = None) -> list[Entry]:
    root = xml.parse(path, "annotation")
    canvas = xml.canvas(root.findtext("size/height"), root.findtext("size/width"))

    def parse(where: str, entry: Element) -> Entry:
        corners = xml.outline(",".join(point.text or "" for point in entry.iter("point")), where)
        return Entry(where, corners, classes.index(xml.text(entry, "possibleresult/name", where), where), canvas=canvas)

    return collect(xml.objects(path, root, "object"), parse)
