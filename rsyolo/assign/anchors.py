"""Anchors on a feature pyramid, and the few of them that lie near an object."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import torch
from torch import Tensor

from rsyolo.boxes import into_frame, to_hulls
from rsyolo.boxes.ragged import expand


def anchor_shapes(sizes: Sequence[float], ratios: Sequence[float], angles: Sequence[float] = (0,)) -> Tensor:
    """(A, 3) width, height and radians of every combination of a size, a width-to-height ratio and degrees."""
    return torch.tensor([[s * r**0.5, s / r**0.5, math.radians(a)] for s, r, a in product(sizes, ratios, angles)])


@dataclass(frozen=True)
class AnchorGrid:
    """Anchors in every cell of each level, ordered by level, row, column and shape.

    Attributes:
        sizes: The rows and columns of each level.
        strides: The pixels between the cells of each level.
        shapes: (A, 3) width and height in strides, and angle, or (levels, A, 3) if the levels differ.
        predicted: From anchors, numbered through the batch, to the (N, 5) boxes that the head now makes of them.
    """

    sizes: list[tuple[int, int]]
    strides: list[int]
    shapes: Tensor
    predicted: Callable[[Tensor], Tensor] | None = None

    @classmethod
    def over(cls, maps: list[Tensor], strides: list[int], shapes: Tensor) -> "AnchorGrid":
        return cls([(level.shape[2], level.shape[3]) for level in maps], strides, shapes.float())

    @cached_property
    def boxes(self) -> Tensor:
        """(anchors, 5) for one image."""
        levels = []
        for level, ((rows, columns), stride) in enumerate(zip(self.sizes, self.strides, strict=True)):
            y, x = (
                (torch.arange(n, dtype=torch.float32, device=self.shapes.device) + 0.5) * stride
                for n in (rows, columns)
            )
            w, h, angle = (self.shapes[level] if self.shapes.ndim == 3 else self.shapes).unbind(1)
            parts = torch.broadcast_tensors(x[None, :, None], y[:, None, None], w * stride, h * stride, angle)
            levels.append(torch.stack(parts, -1).reshape(-1, 5))
        return torch.cat(levels)

    @cached_property
    def _levels(self) -> Tensor:
        """(levels, 4) stride, rows, columns and first anchor."""
        table = torch.tensor([[stride, *size] for stride, size in zip(self.strides, self.sizes, strict=True)])
        counts = table[:, 1] * table[:, 2] * self.shapes.shape[-2]
        return torch.cat([table, (counts.cumsum(0) - counts)[:, None]], 1).to(self.shapes.device)

    def level_of(self, anchors: Tensor) -> Tensor:
        return torch.searchsorted(self._levels[:, 3].contiguous(), anchors, right=True) - 1

    def by_level(self, values: Sequence[float]) -> Tensor:
        """(anchors,) the value of each anchor's level."""
        counts = [rows * columns * self.shapes.shape[-2] for rows, columns in self.sizes]
        return torch.cat([self.shapes.new_full((count,), value) for count, value in zip(counts, values, strict=True)])

    def in_batch(self, images: Tensor, anchors: Tensor) -> Tensor:
        """The numbers, through the whole batch, of `anchors` in `images`."""
        return images * len(self.boxes) + anchors

    def under(self, hulls: Tensor, margin: float = 0) -> tuple[Tensor, Tensor]:
        """Pairs of a row of the (N, 4) `hulls` and an anchor centred within `margin` strides of it."""
        stride, rows, columns, first = self._levels.unbind(1)
        cells = hulls[:, None] / stride[:, None] - 0.5
        low = (cells[..., :2] - margin).ceil().long().clamp_min(0)
        high = torch.minimum((cells[..., 2:] + margin).floor().long() + 1, torch.stack([columns, rows], 1))
        left, top = low.flatten(0, 1).unbind(1)
        wide, tall = (high - low).clamp_min(0).flatten(0, 1).unbind(1)
        per_cell = self.shapes.shape[-2]
        patch, place = expand(wide * tall * per_cell)
        level, run = patch % len(stride), wide[patch] * per_cell
        row_start = ((top[patch] + place // run) * columns[level] + left[patch]) * per_cell
        return patch // len(stride), first[level] + row_start + place % run

    def holds(self, boxes: Tensor, anchors: Tensor, margin: float = 0) -> Tensor:
        """Whether each of the (N, 5) `boxes`, grown by `margin` strides, holds the centre of its anchor."""
        x, y = (self.boxes[anchors, :2] - boxes[:, :2]).unbind(1)
        along, across = into_frame(x, y, boxes[:, 4])
        slack = margin * self._levels[self.level_of(anchors), 0] if margin else 0
        return (along.abs() <= boxes[:, 2] / 2 + slack) & (across.abs() <= boxes[:, 3] / 2 + slack)

    def inside(self, boxes: Tensor, margin: float = 0) -> tuple[Tensor, Tensor]:
        """Pairs of a row of the (N, 5) `boxes` and an anchor centred within `margin` strides of it."""
        rows, anchors = self.under(to_hulls(boxes), margin * 2**0.5)
        held = self.holds(boxes[rows], anchors, margin).nonzero()[:, 0]
        return rows[held], anchors[held]

    def distance(self, boxes: Tensor, anchors: Tensor) -> Tensor:
        """Pixels between the centre of each of the (N, 5) `boxes` and that of its anchor."""
        return (self.boxes[anchors, :2] - boxes[:, :2]).norm(dim=1)
