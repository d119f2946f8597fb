"""Muon (Jordan et al. 2024), for convolutions too: PyTorch's own takes only matrices, and only in bf16."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

_QUINTIC, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# AdamW's steps have about this root mean square, so the two take like rates and weight decay (Liu et al. 2025).
_STEP_SIZE = 0.2


def orthogonalised(matrices: Tensor, in_bf16: bool = False) -> Tensor:
    """(N, rows, columns) with every singular value brought near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, in_bf16).mT
    a, b, c = _QUINTIC
    result = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    result = result.bfloat16() if in_bf16 else result
    for _ in range(_ITERATIONS):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), result, beta=a)
    return result.to(matrices.dtype)


def _steps(gradients: list[Tensor], in_bf16: bool) -> list[Tensor]:
    """Each of `gradients`, orthogonalised as a matrix of outputs by inputs, with a root mean square near 1."""
    matrices, alike, steps = [gradient.flatten(1) for gradient in gradients], defaultdict(list), {}
    tall = [matrix if len(matrix) > matrix.shape[1] else matrix.T for matrix in matrices]
    for index, matrix in enumerate(tall):
        # Rows of zeros change nothing, and a GPU would rather work on those than be given more batches.
        alike[matrix.shape if matrix.is_cpu else matrix.shape[1]].append(index)
    for members in alike.values():
        batch = orthogonalised(pad_sequence([tall[index] for index in members], batch_first=True), in_bf16)
        for index, padded in zip(members, batch, strict=True):
            step = padded[: len(tall[index])] * len(tall[index]) ** 0.5
            steps[index] = step if tall[index] is matrices[index] else step.T
    return [steps[index].unflatten(1, gradient.shape[1:]) for index, gradient in enumerate(gradients)]


def mixes_channels(weight: Tensor) -> bool:
    """Whether Muon suits `weight`. It does not suit a bias, a depthwise filter, or a layer with few ins or outs."""
    return weight.ndim > 1 and min(weight.shape[:2]) >= 8


class Muon(torch.optim.AdamW):
    """Groups marked `orthogonal` step along their orthogonalised Nesterov momentum. The others are AdamW's."""

    in_bf16 = False

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            if group.get("orthogonal"):
                self._step_orthogonally(group)
        super().step()

    def _step_orthogonally(self, group: dict[str, Any]) -> None:
        weights, momentum = [weight for weight in group["params"] if weight.grad is not None], group["betas"][0]
        if not weights:
            return
        for weight in weights:
            if not self.state[weight]:  # AdamW reads `step` when it loads a state
                self.state[weight] |= {"step": torch.zeros(()), "mean": torch.zeros_like(weight)}
        gradients, means = [weight.grad for weight in weights], [self.state[weight]["mean"] for weight in weights]
        torch._foreach_lerp_(means, gradients, 1 - momentum)
        torch._foreach_lerp_(gradients, means, momentum)
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(weights, _steps(gradients, self.in_bf16), alpha=-group["lr"] * _STEP_SIZE)
        for weight in weights:
            weight.grad = None  # so that AdamW passes over it
