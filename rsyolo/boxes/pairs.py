"""The pairs of horizontal hulls that overlap, found without looking at all pairs."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from rsyolo.boxes.ragged import expand

_STRIP_BITS, _COLUMN_BITS = 16, 20
_CHUNK = 1 << 19


@dataclass(frozen=True)
class _Entries:
    """Each hull once for every strip that it touches, sorted by group, strip and left edge."""

    hull: Tensor
    topmost: Tensor  # whether this is the hull's first strip
    left: Tensor
    right: Tensor


def _entries(hulls: Tensor, groups: Tensor | None, origin: Tensor, cell: Tensor) -> _Entries:
    left, top, right, bottom = ((hulls - origin.repeat(2)) / cell.repeat(2)).long().unbind(1)
    hull, place = expand(bottom - top + 1)
    if groups is not None:
        top = top + (groups.long() << (_STRIP_BITS + 1))
    lane = (top[hull] + place) << (_COLUMN_BITS + 1)
    starts, order = (lane + left[hull]).sort()
    return _Entries(hull[order], place[order] == 0, starts, (lane + right[hull])[order])


class HullPairs:
    """Iterates over chunks of indices `(i, j)` for which hull `a[i]` overlaps hull `b[j]`.

    The plane is cut into horizontal strips and each is swept from left to right, so time follows the number of
    close pairs, and memory the size of a chunk.

    Args:
        a: (N, 4) `left, top, right, bottom`.
        b: (M, 4). Without it, each overlapping pair within `a` comes once, with `i < j`.
        groups_a, groups_b: (N,) and (M,) small integers. Only hulls of one group are paired.

    Attributes:
        work: How many pairs will be looked at, known before any is.
    """

    def __init__(
        self, a: Tensor, b: Tensor | None = None, groups_a: Tensor | None = None, groups_b: Tensor | None = None
    ) -> None:
        self._a, self._b, self._within = a, a if b is None else b, b is None
        self._sweeps: list[tuple[_Entries, _Entries, Tensor, Tensor]] = []
        self.work = 0
        if not len(self._a) or not len(self._b):
            return
        both = (a if b is None else torch.cat([a, b])).detach()
        origin = both[:, :2].amin(0)
        width, height = (both[:, 2:].amax(0) - origin).clamp_min(1e-6)
        strip = torch.maximum((both[:, 3] - both[:, 1]).mean() * 1.5, height / 2**_STRIP_BITS)
        cell = torch.stack([width / 2**_COLUMN_BITS, strip])
        first = _entries(a, groups_a, origin, cell)
        if b is None:
            self._sweep(first, first, torch.arange(1, len(first.left) + 1, device=a.device))
        else:
            second = _entries(b, groups_b, origin, cell)
            self._sweep(first, second, torch.searchsorted(second.left, first.left))
            self._sweep(second, first, torch.searchsorted(first.left, second.left, right=True))

    def _sweep(self, spans: _Entries, others: _Entries, start: Tensor) -> None:
        """Pair each of `spans` with those of `others`, from `start` on, whose left edge lies within it."""
        counts = torch.searchsorted(others.left, spans.right, right=True) - start
        self._sweeps.append((spans, others, start, counts))
        self.work += int(counts.sum())

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for swapped, (spans, others, start, counts) in enumerate(self._sweeps):
            done = 0
            for size in (counts.cumsum(0) // _CHUNK).unique_consecutive(return_counts=True)[1].tolist():
                span, place = expand(counts[done : done + size])
                span += done
                done += size
                other = start[span] + place
                i, j = spans.hull[span], others.hull[other]
                if self._within:
                    i, j = torch.minimum(i, j), torch.maximum(i, j)
                elif swapped:
                    i, j = j, i
                a, b = self._a.index_select(0, i), self._b.index_select(0, j)
                overlap = (a[:, 0] < b[:, 2]) & (b[:, 0] < a[:, 2]) & (a[:, 1] < b[:, 3]) & (b[:, 1] < a[:, 3])
                # Two hulls can share several strips; they count in the first, where one of them begins.
                keep = (overlap & (spans.topmost[span] | others.topmost[other])).nonzero()[:, 0]
                yield i[keep], j[keep]

    def all(self) -> tuple[Tensor, Tensor]:
        """Every chunk at once."""
        none = torch.empty(0, dtype=torch.long, device=self._a.device)
        first, second = zip((none, none), *self, strict=True)
        return torch.cat(first), torch.cat(second)
