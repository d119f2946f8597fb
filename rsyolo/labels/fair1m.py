"""FAIR1M's labels."""

from pathlib import Path
from xml.etree.ElementTree import Element

from rsyolo.labels import xml
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, collect


def read_fair1m(path: Path, classes: ClassNames, shape: tuple[int, int] | None = None) -> list[Entry]:
    def parse(where: str, entry: Element) -> Entry:
        corners = xml.outline(",".join(point.text or "" for point in entry.iter("point")), where)
        return Entry(where, corners, classes.index(xml.text(entry, "possibleresult/name", where), where))

    return collect(xml.objects(path, xml.parse(path, "annotation"), "object"), parse)
