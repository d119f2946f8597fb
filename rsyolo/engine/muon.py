"""Muon (Jordan et al. 2024), for convolutions too: PyTorch's own takes only matrices, and only in bf16."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_QUINTIC, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# AdamW's steps have about this root mean square, so the two take like rates and weight decay (Liu et al. 2025).
_STEP_SIZE = 0.2


def orthogonalised(matrices: Tensor) -> Tensor:
    """(N, rows, columns) with every singular value brought near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _QUINTIC
    result = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    if result.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False):
        result = result.bfloat16()
    for _ in range(_ITERATIONS):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), result, beta=a)
    return result.to(matrices.dtype)


def mixes_channels(weight: Tensor) -> bool:
    """Whether Muon suits `weight`. It does not suit a bias, a depthwise filter, or a layer with few ins or outs."""
    return weight.ndim > 1 and min(weight.shape[:2]) >= 8


class Muon(torch.optim.AdamW):
    """Groups marked `orthogonal` step along their orthogonalised Nesterov momentum. The others are AdamW's."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            if group.get("orthogonal"):
                self._step_orthogonally(group)
        super().step()

    def _step_orthogonally(self, group: dict[str, Any]) -> None:
        alike, momentum = defaultdict(list), group["betas"][0]
        for weight in group["params"]:
            if weight.grad is not None:
                alike[weight.shape].append(weight)
        for shape, weights in alike.items():
            nesterov = []
            for weight in weights:
                state = self.state[weight]
                if not state:  # AdamW reads `step` when it loads a state
                    state |= {"step": torch.zeros(()), "mean": torch.zeros_like(weight)}
                nesterov.append(weight.grad.lerp_(state["mean"].lerp_(weight.grad, 1 - momentum), momentum))
            steps = orthogonalised(torch.stack(nesterov).flatten(2))
            size = group["lr"] * _STEP_SIZE * max(steps.shape[1:]) ** 0.5
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, steps.reshape(-1, *shape).unbind(), alpha=-size)
            for weight in weights:
                weight.grad = None  # so that AdamW passes over it
