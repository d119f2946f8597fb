"""Index arithmetic for rows of unequal length, in place of Python loops and dense matrices."""

import torch
from torch import Tensor


def expand(counts: Tensor) -> tuple[Tensor, Tensor]:
    """The row and the place within it of every item: counts [2, 0, 1] give rows [0, 0, 2] and places [0, 1, 0]."""
    rows = torch.repeat_interleave(counts)
    return rows, torch.arange(len(rows), device=counts.device) - (counts.cumsum(0) - counts)[rows]


def places(rows: Tensor) -> Tensor:
    """How many earlier items share each item's row: rows [5, 2, 5] give [0, 0, 1]."""
    ordered, order = rows.sort(stable=True)
    within = torch.arange(len(rows), device=rows.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(order).scatter_(0, order, within)


def best_per_row(rows: Tensor, values: Tensor) -> Tensor:
    """The index of the item with the highest value in each row that has any; the earliest wins a tie."""
    order = values.argsort(descending=True, stable=True)
    return order[places(rows[order]) == 0]
