"""NWPU VHR-10's own labels."""

from pathlib import Path

from rsyolo.labels.annotation import hull_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, collect
from rsyolo.labels.rows import numbers, rows

# The classes that its numbers stand for, from 1.
NAMES = (
    "airplane",
    "ship",
    "storage_tank",
    "baseball_diamond",
    "tennis_court",
    "basketball_court",
    "ground_track_field",
    "harbor",
    "bridge",
    "vehicle",
)


def read_nwpu(path: Path, classes: ClassNames, shape: tuple[int, int] | None = None) -> list[Entry]:
    """Rows of `(x1,y1),(x2,y2),class`."""

    def parse(where: str, fields: list[str]) -> Entry:
        *hull, number = numbers(fields, where, 5)
        return Entry(where, hull_corners(*hull), classes.numbered(number, where, NAMES))

    return collect(rows(path, 5, separators="(),"), parse)
