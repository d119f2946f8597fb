"""Convolutions for detection on an x86 CPU, through the oneDNN operators that `torch.compile` would call."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu
from ultralytics.nn.modules import Conv


class PackedConv(nn.Conv2d):
    """A convolution whose weights no longer change, so that they are put into oneDNN's layout only once.

    Attributes:
        with_silu: Whether it ends in SiLU, which then costs no second pass over the map.
    """

    with_silu = False
    _packed: tuple[Tensor, Tensor | None] | None = None

    def forward(self, features: Tensor) -> Tensor:
        if torch.is_grad_enabled() or features.ndim != 4:  # the operator has no gradient
            return silu(super().forward(features)) if self.with_silu else super().forward(features)
        precision = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else self.weight.dtype
        geometry, operators = (self.padding, self.stride, self.dilation, self.groups), torch.ops.mkldnn
        packed = self._packed
        if not packed or packed[0].dtype != precision:
            weight = operators._reorder_convolution_weight(self.weight.to(precision), *geometry, features.shape)
            self._packed = packed = weight, None if self.bias is None else self.bias.to(precision)
        activation = "swish" if self.with_silu else "none"
        return operators._convolution_pointwise(features.to(precision), *packed, *geometry, activation, [], "")

    def __getstate__(self) -> dict[str, Any]:
        """Without the packed weights, which cannot be copied or pickled."""
        return super().__getstate__() | {"_packed": None}


def has_onednn(device: torch.device) -> bool:
    is_x86, library = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"), torch.backends.mkldnn
    return device.type == "cpu" and is_x86 and library.is_available() and bool(library.enabled)


def pack(network: nn.Module) -> None:
    """Turn the plain convolutions of a `fused` network into `PackedConv`."""
    for module in network.modules():
        if type(module) is nn.Conv2d and module.padding_mode == "zeros" and not isinstance(module.padding, str):
            module.__class__ = PackedConv  # in place, so that a block that reads its attributes still finds them
    for module in list(network.modules()):
        block: Any = module
        if type(block).forward is not Conv.forward:
            continue
        norm = getattr(block, "bn", nn.Identity())  # stock's own fusing deletes it
        if (type(block.conv), type(norm), type(block.act)) == (PackedConv, nn.Identity, nn.SiLU):
            block.conv.with_silu, block.act = True, nn.Identity()
