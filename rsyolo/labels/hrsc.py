"""HRSC2016's labels."""

from pathlib import Path
from xml.etree.ElementTree import Element

from rsyolo.labels import xml
from rsyolo.labels.annotation import box_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, collect


def read_hrsc(path: Path, classes: ClassNames, shape: tuple[int, int] | None = None) -> list[Entry]:
    """Everything is a `ship`, as the benchmark has it, but for the class ids that the dataset names."""
    root = xml.parse(path, "hrsc_image")
    canvas = xml.canvas(root.findtext("img_sizeheight"), root.findtext("img_sizewidth"))

    def parse(where: str, entry: Element) -> Entry:
        box = xml.values(entry, (f"mbox_{part}" for part in ("cx", "cy", "w", "h", "ang")), where)
        kind = (entry.findtext("class_id") or "").strip()
        index = classes.index(kind if kind in classes else "ship", where)
        return Entry(where, box_corners(*box), index, xml.is_difficult(entry), canvas=canvas)

    return collect(xml.objects(path, root, "hrsc_object"), parse)
