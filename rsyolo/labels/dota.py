"""DOTA's label files, and the detection files that its benchmark takes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rsyolo.errors import UserError
from rsyolo.files import read_text, safe_name
from rsyolo.labels.annotation import Annotation, hull_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, by_picture, collect
from rsyolo.labels.rows import is_number, number_text, numbers, rows

TASK_FILE = re.compile(r"task([12])_(.+)\.txt", re.IGNORECASE)
_LEVEL = re.compile(r"-?\d([.,]0*)?")  # one digit, so that "Boeing 737" is a class


def _word(name: str) -> str:
    return "-".join(name.split())


def read_dota(path: Path, classes: ClassNames, shape: tuple[int, int] | None = None) -> list[Entry]:
    """Rows of `x1 y1 ... x4 y4 class [difficulty]`. Any difficulty but 0 is difficult."""

    def parse(where: str, fields: list[str]) -> Entry:
        corners, words = numbers(fields[:8], where, 8), fields[8:]
        level = numbers([words.pop()], where)[0] if len(words) > 1 and _LEVEL.fullmatch(words[-1]) else 0
        if not words or (len(words) > 1 and is_number(words[0])):
            raise UserError(f"{where}: expected a class after the eight coordinates.")
        return Entry(where, corners, classes.index(" ".join(words), where), level != 0)

    return collect(rows(path, 9), parse)


def read_dota_gsd(path: Path) -> float | None:
    """The metres per pixel in the file's header, if it has them."""
    found = re.search(r"^gsd:\s*(\d+\.?\d*)\s*$", read_text(path)[:200], re.MULTILINE)
    return float(found[1]) or None if found else None


def to_dota(objects: Annotation, names: Sequence[str]) -> str:
    """A label file. It has no way to write a region to ignore, so those are left out."""
    objects = objects[objects.classes >= 0]
    parts = zip(objects.corners.reshape(-1, 8).tolist(), objects.classes, objects.difficult, strict=True)
    return "".join(f"{number_text(corners, 4)} {_word(names[kind])} {int(hard)}\n" for corners, kind, hard in parts)


def read_dota_detections(files: Sequence[Path], classes: ClassNames) -> dict[str, list[Entry]]:
    """By picture, the rows `picture score x1 y1 ... x4 y4` of Task 1, or `picture score left top right bottom`."""
    owners, entries = [], []
    written = {safe_name(_word(name)): name for name in classes.names}
    for path in files:
        task, name = next(TASK_FILE.finditer(path.name)).groups()
        kind, count = classes.index(written.get(name, name), str(path)), 9 if task == "1" else 5

        def parse(where: str, fields: list[str], kind: int = kind, count: int = count) -> Entry:
            score, *corners = numbers(fields[1:][-count:], where, count)
            owners.append(" ".join(fields[:-count]))
            return Entry(where, corners if count == 9 else hull_corners(*corners), kind, score=score)

        entries += collect(rows(path, count + 1), parse)
    return by_picture((), owners, entries)


def to_dota_detections(found: Mapping[str, Annotation], names: Sequence[str], oriented: bool) -> dict[str, str]:
    """The name and the text of one file for every class, from each picture's detections."""
    lines: list[list[str]] = [[] for _ in names]
    for picture, objects in found.items():
        corners = objects.corners if oriented else objects.as_hulls().corners[:, [0, 2]]
        for kind, score, points in zip(objects.classes, objects.scores, corners, strict=True):
            lines[kind].append(f"{picture} {score:.9g} {number_text(points.ravel().tolist(), 4)}\n")
    task = 1 if oriented else 2
    return {f"Task{task}_{safe_name(_word(name))}.txt": "".join(own) for name, own in zip(names, lines, strict=True)}
