"""What a reader gives: one entry for each object, which remembers where it was written."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from rsyolo.errors import Problems, UserError
from rsyolo.labels.annotation import REGION, Annotation, outline_corners

Item = TypeVar("Item")


class Entry(NamedTuple):
    """One object.

    Attributes:
        outline: `x1, y1, x2, ...` of any number of points.
        kind: The index of its class.
        canvas: The height and width of the picture that it was drawn on, if the file says.
    """

    where: str
    outline: Sequence[float]
    kind: int
    difficult: bool = False
    score: float = 1.0
    canvas: tuple[float, float] | None = None


def shapeless(where: str) -> Entry:
    """A point or a line. It is counted among the boxes with no area, and dropped."""
    return Entry(where, [0.0] * 8, REGION)


def collect(items: Iterable[tuple[str, Item]], parse: Callable[[str, Item], Entry]) -> list[Entry]:
    """`parse` of each place and item. A bad one does not hide the later ones: all are reported together."""
    entries, problems = [], []
    for where, item in items:
        try:
            entries.append(parse(where, item))
        except UserError as error:
            problems.append(str(error))
    if problems:
        raise Problems(problems)
    return entries


def by_picture(pictures: Iterable[str], owners: Iterable[str], entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """`entries` under the names of their `owners`, and an empty list for each other of the `pictures`."""
    grouped: dict[str, list[Entry]] = {name: [] for name in pictures}
    for owner, entry in zip(owners, entries, strict=True):
        grouped.setdefault(owner, []).append(entry)
    return grouped


def annotation_of(entries: Sequence[Entry], oriented: bool = True) -> Annotation:
    """Unless `oriented`, an outline that is no quadrilateral becomes its own hull, not its rectangle."""
    if not entries:
        return Annotation.of()
    _, outlines, kinds, difficult, scores, _ = zip(*entries, strict=True)
    corners = (outline if len(outline) == 8 else outline_corners(outline, oriented) for outline in outlines)
    return Annotation.of(np.fromiter(chain.from_iterable(corners), np.float64), kinds, difficult, scores)
