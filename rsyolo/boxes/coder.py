"""Boxes as offsets from a reference box, in that box's own frame."""

import math

import torch
from torch import Tensor

from rsyolo.boxes.convert import into_frame

# An untrained network can ask for any size, and exp() would overflow.
_MAX_LOG_RATIO = 6.0


def encode(boxes: Tensor, references: Tensor) -> Tensor:
    """The (..., 5) offsets that take `references` to `boxes` by the smallest turn, which is at most 45°."""
    x, y, w, h, angle = boxes.unbind(-1)
    ref_x, ref_y, ref_w, ref_h, ref_angle = references.unbind(-1)
    quarters = ((angle - ref_angle) / (math.pi / 2)).round()
    swap = quarters.remainder(2) == 1
    w, h = torch.where(swap, h, w), torch.where(swap, w, h)
    along, across = into_frame(x - ref_x, y - ref_y, ref_angle)
    turn = angle - ref_angle - quarters * (math.pi / 2)
    return torch.stack([along / ref_w, across / ref_h, (w / ref_w).log(), (h / ref_h).log(), turn], -1)


def decode(offsets: Tensor, references: Tensor) -> Tensor:
    """The (..., 5) boxes that `offsets` make of `references`. They are not yet canonical."""
    along, across, log_w, log_h, turn = offsets.unbind(-1)
    x, y, w, h, angle = references.unbind(-1)
    dx, dy = into_frame(along * w, across * h, -angle)
    grow_w, grow_h = (ratio.clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO).exp() for ratio in (log_w, log_h))
    return torch.stack([x + dx, y + dy, w * grow_w, h * grow_h, angle + turn], -1)


def from_phases(outputs: Tensor) -> Tensor:
    """The (..., 5) offsets that (..., 7) `along, across, log size, u, v, p, q` stand for.

    An angle has a seam, since a box is the same after half a turn, and a network blurs the boxes near it into
    squares. These outputs have none. `u + iv` is the log of the aspect ratio at the phase 2 x angle. Its square, plus
    `p + iq`, has the phase 4 x angle, which squares have too. Where that angle jumps a quarter turn, the sides swap.
    """
    along, across, size, u, v, p, q = outputs.unbind(-1)
    # The constant gives outputs that start at 0 a phase, and so a gradient.
    turn = torch.atan2(q + 2 * u * v, p + u * u - v * v + 0.1) / 4
    stretch = (u * (2 * turn).cos() + v * (2 * turn).sin()) / 2
    return torch.stack([along, across, size + stretch, size - stretch, turn], -1)
