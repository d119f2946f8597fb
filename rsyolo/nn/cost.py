"""How large a network is."""

import copy

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from rsyolo.nn.network import Network


def parameter_count(network: nn.Module) -> int:
    return sum(weight.numel() for weight in network.parameters())


def flops(network: Network, size: int) -> int:
    """Multiplications and additions in the convolutions and matrix products for one square picture of `size`."""
    shapes_only = copy.deepcopy(network).to("meta").eval()
    with FlopCounterMode(display=False) as counter:
        shapes_only(torch.zeros(1, network.spec.channels, size, size, device="meta"))
    return counter.get_total_flops()
