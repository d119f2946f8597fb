"""VisDrone's detection labels."""

from pathlib import Path

from rsyolo.labels.annotation import REGION, sized_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, collect
from rsyolo.labels.rows import numbers, rows

# The classes that its numbers stand for, from 1.
NAMES = ("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor")
_IGNORED = (0, 11)  # a region, and "others"


def read_visdrone(path: Path, classes: ClassNames, shape: tuple[int, int] | None = None) -> list[Entry]:
    """Rows of `left,top,width,height,score,category,truncation,occlusion`. A score of 0 marks a region to ignore."""

    def parse(where: str, fields: list[str]) -> Entry:
        *box, score, category, _, _ = numbers(fields, where, 8)
        kind = REGION if not score or category in _IGNORED else classes.numbered(category, where, NAMES)
        return Entry(where, sized_corners(*box), kind)

    return collect(rows(path, 8, separators=","), parse)
