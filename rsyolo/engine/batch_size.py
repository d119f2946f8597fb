"""The default batch: as large as is useful, and no larger than the free memory allows."""

import copy

import torch
from torch import Tensor

from rsyolo.assign import Targets
from rsyolo.engine.hardware import autocast, free_memory
from rsyolo.nn import Network

_PROBES = (128, 256)
# Gradients of the activations, workspaces and the allocator's waste, over what the backward pass keeps.
_OVERHEAD = 1.5
_FEWEST_STEPS = 8


def _kept_bytes(network: Network, side: int, device: torch.device, precision: torch.dtype) -> int:
    """What a forward pass over two pictures keeps for its backward pass."""
    kept = {}

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    box = torch.tensor([[side / 2, side / 2, 32, 16, 0]])
    targets = Targets(box, torch.tensor([0]), torch.tensor([0])).to(device)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor), autocast(device, precision):
        network(torch.zeros(2, network.spec.channels, side, side, device=device), targets)
    return sum(kept.values())


def bytes_per_picture(network: Network, size: int, device: torch.device, precision: torch.dtype) -> float:
    """Training memory for one picture of `size`, from two small trials that cannot themselves run out."""
    trial = copy.deepcopy(network)  # A pass in training mode changes BatchNorm's statistics.
    small, large = (_kept_bytes(trial, side, device, precision) for side in _PROBES)
    per_pixel = (large - small) / (_PROBES[1] ** 2 - _PROBES[0] ** 2)
    weights = sum(weight.nbytes for weight in network.parameters())
    fixed = max(small - per_pixel * _PROBES[0] ** 2 - weights, 0)
    return _OVERHEAD * (per_pixel * size**2 + fixed) / 2


def fitting_batch(
    network: Network, size: int, device: torch.device, precision: torch.dtype, samples: int, asked: float | None
) -> int:
    """The batch for an epoch of `samples`.

    Args:
        asked: As in stock, -1 fills 60% of the free memory, and a fraction fills that much. None also keeps
            the batch small enough that the optimiser steps often.
    """
    share = asked if asked and 0 < asked < 1 else 0.6
    # Gradients, the optimiser's two moments and the averaged model.
    state = 4 * sum(weight.nbytes for weight in network.parameters())
    fits = int((share * free_memory(device) - state) // bytes_per_picture(network, size, device, precision))
    useful = samples if asked else min(16 if device.type == "cuda" else 8, max(samples // _FEWEST_STEPS, 2))
    return max(min(fits, useful), 1)
