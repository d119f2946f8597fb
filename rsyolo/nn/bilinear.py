"""Weighted sums of bilinear samples, of which RoIAlign and deformable convolution are both made."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, grid_sample


def _by_grid_sample(maps: Tensor, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    batch, _, groups, _ = x.shape
    height, width = maps.shape[2:]
    grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], -1).transpose(1, 2).flatten(0, 1)
    samples = grid_sample(maps.reshape(batch * groups, -1, height, width), grid, align_corners=False)
    sums = (samples * weights.transpose(1, 2).flatten(0, 1)[:, None]).sum(-1)
    return sums.unflatten(0, (batch, groups)).permute(0, 3, 1, 2)


def _neighbours(position: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """The two cells around each position and their shares, along a new first axis. A cell outside has no share."""
    low = position.detach().floor()
    cells, past = torch.stack([low, low + 1]), position - low
    inside = cells.nan_to_num().clamp(0, length - 1)
    return inside.long(), torch.stack([1 - past, past]) * (cells == inside)


def _by_embedding_bag(maps: Tensor, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    batch, points, groups, samples = x.shape
    channels, height, width = maps.shape[1:]
    (columns, across), (rows, down) = _neighbours(x, width), _neighbours(y, height)
    first = torch.arange(batch, device=x.device).view(-1, 1, 1, 1) * (height * width * groups)
    first = first + torch.arange(groups, device=x.device).view(-1, 1)
    entries = (rows * (width * groups) + first)[:, None] + columns * groups
    shares = (down * weights)[:, None] * across
    entries, shares = (part.flatten(0, 1).movedim(0, -1).reshape(-1, 4 * samples) for part in (entries, shares))
    table = maps.permute(0, 2, 3, 1).reshape(-1, channels // groups)
    sums = embedding_bag(entries, table, per_sample_weights=shares, mode="sum")
    return sums.view(batch, points, groups, channels // groups)


def bilinear_sums(maps: Tensor, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """(batch, points, groups, channels / groups) sums of samples. Outside the map is 0.

    Args:
        maps: (batch, channels, height, width). Each group of channels is sampled at positions of its own.
        x, y: (batch, points, groups, samples), with whole numbers at the centres of cells.
        weights: Of each sample, in the same shape.
    """
    # `embedding_bag` is the faster, but it exports as a loop; `grid_sample` is one standard ONNX operator.
    method = _by_grid_sample if torch.compiler.is_exporting() else _by_embedding_bag
    precision = torch.promote_types(maps.dtype, torch.float32)
    return method(*(part.to(precision) for part in (maps, x, y, weights)))
