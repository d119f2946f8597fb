"""Epochs of batches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from rsyolo.assign import Targets
from rsyolo.data.samples import Draw, Samples
from rsyolo.errors import UserError


@dataclass(frozen=True)
class Batch:
    """8-bit (batch, size, size, channels) `pixels`, and what is in them."""

    pixels: Tensor
    targets: Targets

    def pin_memory(self) -> "Batch":
        return Batch(self.pixels.pin_memory(), self.targets)


class _Collated(torch.utils.data.Dataset):
    def __init__(self, samples: Samples) -> None:
        self.samples = samples

    def __getitem__(self, draws: list[Draw]) -> Batch | UserError:
        try:
            pixels, boxes, classes = zip(*(self.samples[draw] for draw in draws), strict=True)
        except UserError as error:
            return error  # Raised in a worker, it would reach the user wrapped in a traceback.
        images = torch.repeat_interleave(torch.tensor([len(rows) for rows in classes]))
        return Batch(torch.stack(pixels), Targets(torch.cat(boxes), torch.cat(classes), images))


class Batches:
    """Every view once an epoch, in an order that the seed and the epoch decide. The last batch is filled up.

    Args:
        part: `i, n` gives only the `i`th of `n` equal parts of each batch.
        pinned: Whether pixels come in page-locked memory, from which a GPU copies them while the CPU goes on.
    """

    def __init__(
        self,
        samples: Samples,
        size: int,
        seed: int = 0,
        workers: int = 0,
        part: tuple[int, int] = (0, 1),
        pinned: bool = False,
    ) -> None:
        self.samples, self.size, self.seed, self.part = samples, size, seed, part
        self._draws: list[list[Draw]] = []
        self._loader = DataLoader(
            _Collated(samples),
            batch_size=None,
            sampler=self._draws,
            num_workers=workers,
            pin_memory=pinned,
            persistent_workers=workers > 0,
            generator=torch.Generator(),  # or starting the workers would use up the global random numbers
        )

    def __len__(self) -> int:
        return math.ceil(len(self.samples) / self.size)

    def epoch(self, number: int, mosaic: bool = True) -> Iterator[Batch]:
        order = np.resize(
            np.random.default_rng((self.seed, number)).permutation(len(self.samples)), len(self) * self.size
        )
        draws = [Draw(int(view), (self.seed, number, slot + 1), mosaic) for slot, view in enumerate(order)]
        index, parts = self.part
        self._draws[:] = [draws[start + index : start + self.size : parts] for start in range(0, len(draws), self.size)]
        for batch in self._loader:
            if isinstance(batch, UserError):
                raise batch
            yield batch
