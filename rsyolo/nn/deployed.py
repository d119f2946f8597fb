"""Copies of a trained network that only run, and run faster."""

import copy
from itertools import chain, pairwise
from typing import TypeVar

from timm.models.resnet import BasicBlock, Bottleneck
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval
from ultralytics.nn.modules import Conv

from rsyolo.nn.fmm import FMM

Module = TypeVar("Module", bound=nn.Module)


def _in_a_row(module: nn.Module) -> list[tuple[str, str]]:
    """The names of children of which the second takes the first's output, and nothing else does."""
    forward = type(module).forward  # a subclass with its own may use them otherwise
    if forward is nn.Sequential.forward:
        return list(pairwise(module._modules))
    if forward in (BasicBlock.forward, Bottleneck.forward, FMM.forward):
        return [(f"conv{number}", f"bn{number}") for number in (1, 2, 3)]
    return [("conv", "bn")] if forward is Conv.forward else []


def _layers(network: nn.Module) -> list[nn.Module]:
    """As `modules()`, which is too slow to call for every picture."""
    layers = [network]
    for layer in layers:
        layers.extend(child for child in layer._modules.values() if child is not None)
    return layers


def version(network: nn.Module) -> list[tuple[int, int]]:
    """Changes when a weight does, after which a copy must be made again."""
    tensors = (one for layer in _layers(network) for one in chain(layer._parameters.values(), layer._buffers.values()))
    return [(tensor.data_ptr(), tensor.is_inference() or tensor._version) for tensor in tensors if tensor is not None]


def has_hooks(network: nn.Module) -> bool:
    return any(layer._forward_hooks or layer._forward_pre_hooks for layer in _layers(network))


def fused(network: Module) -> Module:
    """A copy for evaluation, with BatchNorm folded into the convolutions before it."""
    network = copy.deepcopy(network).float().eval().requires_grad_(False)
    for module in list(network.modules()):
        for first, second in _in_a_row(module):
            conv, norm = getattr(module, first, None), getattr(module, second, None)
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d and norm.track_running_stats:
                setattr(module, first, fuse_conv_bn_eval(conv, norm))
                setattr(module, second, nn.Identity())
        if type(module).forward is Conv.forward and isinstance(module.act, nn.SiLU):
            module.act = nn.SiLU(inplace=True)
    return network


def halved(network: Module) -> Module:
    """A copy whose layers compute in fp16. Boxes are decoded in fp32, since fp16 has half-pixel steps at 1,000."""
    network = copy.deepcopy(network)
    for module in network.modules():
        if any(True for _ in module.parameters(recurse=False)):
            module.half().register_forward_pre_hook(lambda _, inputs: (inputs[0].half(), *inputs[1:]))
    return network
