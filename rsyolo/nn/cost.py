"""How large a network is."""

import copy

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


def parameter_count(network: nn.Module) -> int:
    return sum(weight.numel() for weight in network.parameters())


def flops(network: nn.Module, size: int) -> int:
    """Multiplications and additions in the convolutions and matrix products for one square picture of `size`."""
    shapes_only = copy.deepcopy(network).to("meta").eval()
    with FlopCounterMode(display=False) as counter:
        shapes_only(torch.zeros(1, 3, size, size, device="meta"))
    return counter.get_total_flops()
