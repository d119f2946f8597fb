"""RoIAlign over a pyramid, for horizontal and rotated boxes, plain or position-sensitive."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from rsyolo.boxes import into_frame
from rsyolo.nn.bilinear import bilinear_sums


def roi_levels(rois: Tensor, count: int, base: float = 56) -> Tensor:
    """The level of each (..., 5) RoI: 0 under twice the `base` size, and one more for each doubling."""
    size = (rois[..., 2] * rois[..., 3]).sqrt()
    return (size / base + 1e-6).log2().floor().clamp(0, count - 1).long()


def roi_align(
    maps: Sequence[Tensor],
    strides: Sequence[int],
    rois: Tensor,
    size: int = 7,
    samples: int = 2,
    position_sensitive: bool = False,
) -> Tensor:
    """(batch, RoIs, size, size, channels) features. Columns run along each RoI's `w`, and rows along its `h`.

    At angle 0 this is torchvision's `roi_align` with `aligned=True`.

    Args:
        maps: (batch, channels, height, width) each, finest first.
        rois: (batch, RoIs, 5) boxes in pixels. A horizontal RoI is one at angle 0.
        samples: Each bin is the mean of this many points along each of its sides.
        position_sensitive: Each bin reads its own `1 / size²` of the channels, which are ordered by bin.
    """
    batch, count, _ = rois.shape
    # The levels lie one under another in a single map, so that one read serves RoIs of every level.
    widest = maps[0].shape[3]
    atlas = torch.cat([pad(level, (0, widest - level.shape[3])) for level in maps], 2) if len(maps) > 1 else maps[0]
    levels = roi_levels(rois, len(maps))[..., None, None]

    def of_level(values: Sequence[int]) -> Tensor:
        return torch.stack([rois.new_full((), value) for value in values])[levels]

    heights = [level.shape[2] for level in maps]
    stride, height, width = of_level(strides), of_level(heights), of_level([level.shape[3] for level in maps])
    top = of_level([sum(heights[:number]) for number in range(len(maps))])

    steps = (torch.arange(size * samples, device=rois.device, dtype=rois.dtype) + 0.5) / (size * samples) - 0.5
    steps, lattice = steps.view(size, samples), (size, size, samples, samples)
    along = steps[None, :, None, :].expand(lattice).reshape(size**2, -1)
    across = steps[:, None, :, None].expand(lattice).reshape(size**2, -1)
    cx, cy, w, h, angle = rois[..., None, None].unbind(2)
    dx, dy = into_frame(along * w, across * h, -angle)
    x, y = (cx + dx) / stride - 0.5, (cy + dy) / stride - 0.5
    # Within a cell of its map a sample takes the edge's value, and further out it is 0.
    weights = ((x >= -1) & (x <= width) & (y >= -1) & (y <= height)).to(rois.dtype) / samples**2
    x, y = torch.minimum(x.clamp_min(0), width - 1), torch.minimum(y.clamp_min(0), height - 1) + top

    groups = size**2 if position_sensitive else 1
    shape = (batch, count * size**2 // groups, groups, samples**2)
    sums = bilinear_sums(atlas, x.reshape(shape), y.reshape(shape), weights.reshape(shape))
    return sums.reshape(batch, count, size, size, atlas.shape[1] // groups)
