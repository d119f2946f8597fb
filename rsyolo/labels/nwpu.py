"""NWPU VHR-10's own labels."""

from pathlib import Path

from rsyolo.errors import UserError
from rsyolo.labels.annotation import Annotation, hull_corners
from rsyolo.labels.classes import ClassNames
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


def read_nwpu(path: Path, classes: ClassNames, shape: tuple[int, int] | None = None) -> Annotation:
    """Rows of `(x1,y1),(x2,y2),class`."""
    corners, indices = [], []
    for where, fields in rows(path, 5, separators="(),"):
        *hull, number = numbers(fields, where)
        if len(hull) != 4:
            raise UserError(f"{where}: expected (x1,y1),(x2,y2),class, but found {len(fields)} numbers.")
        corners.append(hull_corners(*hull))
        indices.append(classes.numbered(number, where, first=1))
    return Annotation.of(corners, indices)
