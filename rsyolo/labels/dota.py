"""DOTA's label files, and the detection files that its benchmark takes."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rsyolo.errors import UserError
from rsyolo.files import write_text
from rsyolo.labels.annotation import Annotation
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.rows import is_number, numbers, rows


def read_dota(path: Path, classes: ClassNames, shape: tuple[int, int] | None = None) -> Annotation:
    """Rows of `x1 y1 ... x4 y4 class [difficulty]`. Any difficulty but 0 is difficult."""
    corners, indices, difficult = [], [], []
    for where, fields in rows(path, 9):
        words = fields[8:]
        level = numbers([words.pop()], where)[0] if len(words) > 1 and is_number(words[-1]) else 0
        if len(words) > 1 and is_number(words[0]):
            raise UserError(f"{where}: expected a class after the eight coordinates, but found more numbers.")
        corners.append(numbers(fields[:8], where))
        indices.append(classes.index(" ".join(words), where))
        difficult.append(level != 0)
    return Annotation.of(corners, indices, difficult)


def read_dota_detections(folder: Path, classes: ClassNames) -> dict[str, Annotation]:
    """By picture, the rows `picture score x1 y1 ... x4 y4` of each `Task1_<class>.txt` in `folder`."""
    found = defaultdict(list)
    for path in sorted(folder.glob("Task1_*.txt")):
        index = classes.index(path.stem.removeprefix("Task1_"), str(path))
        for where, fields in rows(path, 10):
            score, *corners = numbers(fields[-9:], where)
            found[" ".join(fields[:-9])].append((corners, index, False, score))
    return {picture: Annotation.of(*zip(*entries, strict=True)) for picture, entries in found.items()}


def write_dota(path: Path, objects: Annotation, names: Sequence[str]) -> None:
    """A label file that `read_dota` reads back to a hundredth of a pixel. Regions to ignore are left out."""
    objects = objects[objects.classes >= 0]
    lines = [
        " ".join([*(f"{value:.2f}" for value in corners.ravel()), "-".join(names[index].split()), str(int(difficult))])
        for corners, index, difficult in zip(objects.corners, objects.classes, objects.difficult, strict=True)
    ]
    write_text(path, "".join(f"{line}\n" for line in lines))
