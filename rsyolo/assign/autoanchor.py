"""Anchors that suit a dataset's objects."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rsyolo.assign.anchor_ratio import fit

_MOST_OBJECTS = 20_000  # in the search; recall is measured on all


def best_possible_recall(sizes: Tensor, anchors: Tensor, ratio: float = 4) -> float:
    """The share of (N, 2) `sizes` that one of the (K, 2) `anchors` fits within a factor `ratio`."""
    return (fit(sizes[:, None], anchors).amax(1) > 1 / ratio).float().mean().item()


def _k_means(sizes: Tensor, count: int) -> Tensor:
    """On log sizes, since the fit is a ratio. It starts from quantiles of area."""
    points = sizes.log()
    centres = points[points.sum(1).argsort(stable=True)[((torch.arange(count) + 0.5) / count * len(points)).long()]]
    for _ in range(30):
        nearest = torch.cdist(points, centres).argmin(1)
        centres = centres.scatter_reduce(0, nearest[:, None].expand(-1, 2), points, "mean", include_self=False)
    return centres.exp()


@dataclass(frozen=True)
class Autoanchor:
    """Keeps anchors whose best possible recall is above `recall`. Otherwise, k-means and then a genetic search."""

    ratio: float = 4
    recall: float = 0.98
    generations: int = 1000
    mutation: float = 0.9
    deviation: float = 0.1

    def __call__(self, sizes: Tensor, anchors: Tensor, seed: int = 0) -> Tensor:
        """(K, 2) anchors for (N, 2) `sizes`, smallest first: new ones only if they are better than `anchors`."""
        before = best_possible_recall(sizes, anchors, self.ratio)
        if before > self.recall:
            return anchors
        random = torch.Generator().manual_seed(seed)
        some = sizes[torch.randperm(len(sizes), generator=random)[:_MOST_OBJECTS]]

        def fitness(candidate: Tensor) -> Tensor:
            best = fit(some[:, None], candidate).amax(1)
            return (best * (best > 1 / self.ratio)).mean()

        found = _k_means(some, len(anchors))
        best = fitness(found)
        for _ in range(self.generations):
            changed = torch.rand(found.shape, generator=random) < self.mutation
            step = torch.randn(found.shape, generator=random) * self.deviation * torch.rand((), generator=random)
            child = found * (step * changed).exp()
            if (value := fitness(child)) > best:
                found, best = child, value
        return found[found.prod(1).argsort()] if best_possible_recall(sizes, found, self.ratio) > before else anchors
