"""What a reader gives: one entry for each object, which remembers where it was written."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from rsyolo.errors import Problems, UserError
from rsyolo.labels.annotation import REGION, Annotation

Item = TypeVar("Item")


class Entry(NamedTuple):
    """An object's eight `corners` coordinates and its `kind`, which is the index of its class."""

    where: str
    corners: Sequence[float]
    kind: int
    difficult: bool = False
    score: float = 1.0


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


def annotation_of(entries: Sequence[Entry]) -> Annotation:
    return Annotation.of(*list(zip(*entries, strict=True))[1:])
