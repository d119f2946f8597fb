"""A random, balanced few of many labelled boxes. It knows no geometry, so every stage shares it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rsyolo.assign.targets import BACKGROUND


@dataclass(frozen=True)
class Sample:
    """(batch, K) chosen `slots`, of which those that `filled` marks count. An image may have too few to choose."""

    slots: Tensor
    filled: Tensor

    def rows(self) -> tuple[Tensor, Tensor]:
        """The image and the slot of each that counts."""
        return self.filled.nonzero()[:, 0], self.slots[self.filled]


def sample(labels: Tensor, count: int, positive_share: float) -> Sample:
    """Up to `count` of each image's (batch, N) `labels`: positives up to their share, and then background."""
    count = min(count, labels.shape[1])
    keys = torch.rand(labels.shape, device=labels.device)
    luck, positives = torch.where(labels >= 0, keys + 1, -1).topk(max(int(count * positive_share), 1))
    keys = torch.where(labels == BACKGROUND, keys, -1)
    keys = keys.scatter_reduce(1, positives, luck, "amax")
    keys, slots = keys.topk(count)
    return Sample(slots, keys >= 0)
