"""HRSC2016's labels."""

from pathlib import Path
from xml.etree.ElementTree import Element

from rsyolo.labels import xml
from rsyolo.labels.annotation import box_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, collect


def read_hrsc(path: Path, classes: ClassNames, shape: tuple[int, int] | None = None) -> list[Entry]:
    """Everything is a `ship`, as the benchmark has it, but for the class ids that the dataset names."""

    def parse(where: str, entry: Element) -> Entry:
        box = xml.values(entry, (f"mbox_{part}" for part in ("cx", "cy", "w", "h", "ang")), where)
        kind = (entry.findtext("class_id") or "").strip()
        return Entry(
            where, box_corners(*box), classes.index(kind if kind in classes else "ship", where), xml.is_difficult(entry)
        )

    return collect(xml.objects(path, xml.parse(path, "hrsc_image"), "hrsc_object"), parse)
