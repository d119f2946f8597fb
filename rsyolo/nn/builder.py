"""From a model YAML to a network.

Each layer is run on a blank picture as soon as it is made, so its channels and strides are measured, and the
builder needs no rule for any particular module.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from ultralytics.nn import modules as stock

from rsyolo.errors import UserError
from rsyolo.nn.network import Network, Stage, gather
from rsyolo.nn.registry import lookup
from rsyolo.nn.rpn import RPN
from rsyolo.nn.spec import Choice, ModelSpec, Row, as_mapping

_PROBE = 128
_MOST_PARAMETERS, _MOST_TENSORS = 10**9, 20_000


@dataclass(frozen=True)
class Weighted:
    """A loss times its weight."""

    loss: Callable[..., Tensor]
    weight: float

    def __call__(self, *args: Tensor) -> Tensor:
        return self.weight * self.loss(*args)


def _make(choice: Choice) -> Any:
    arguments = as_mapping(choice)
    if "type" not in arguments:
        # A detector of several stages names one choice for each.
        return {stage: _make(inner) for stage, inner in arguments.items()}
    return lookup(arguments.pop("type"))(**arguments)


def _losses(spec: ModelSpec) -> dict[str, Weighted]:
    losses = {}
    for name, choice in spec.resolve(spec.losses).items():
        arguments = as_mapping(choice)
        weight = float(arguments.pop("weight", 1))
        losses[name] = Weighted(lookup(arguments.pop("type", ""))(**arguments), weight)
    return losses


def _maps(value: Any) -> list[Tensor]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, Tensor)]


def _made(factory: Any, arguments: dict[str, Any], scale: str | None) -> nn.Module:
    """The module, with the changes that stock's parser makes to its own blocks, so that stock's weights fit."""
    if factory is stock.C3k2 and scale in ("m", "l", "x"):
        arguments = arguments | {"c3k": True}
    module = factory(**arguments)
    if factory is stock.SPPF and "n" not in arguments:
        module.cv1.act = stock.Conv.default_act
    for block in module.modules():
        if isinstance(block, stock.Conv):
            block.bn.eps = 1e-3
    return module


def _layer(spec: ModelSpec, row: Row, inputs: Any) -> nn.Module:
    """The module of one row. Parameters with the names in `known` are filled in, and the row gives the rest."""
    _, repeats, name, given = row
    factory, positional = lookup(name), spec.resolve(given)
    named = positional.pop() if positional and isinstance(positional[-1], dict) else {}
    known: dict[str, Callable[[], Any]] = {
        "c1": lambda: _maps(inputs)[0].shape[1],
        "channels": lambda: [level.shape[1] for level in _maps(inputs)],
        "strides": lambda: [_PROBE // level.shape[2] for level in _maps(inputs)],
        "nc": lambda: spec.nc,
        "assigner": lambda: _make(spec.resolve(spec.assigner or "TSDA")),
        "losses": lambda: _losses(spec),
        "gains": lambda: {name: as_mapping(choice).get("weight", 1) for name, choice in spec.losses.items()},
    }
    parameters = list(inspect.signature(factory).parameters)
    arguments = {key: known[key]() for key in parameters if key in known}
    if spec.multipliers and repeats > 1:
        repeats = max(round(repeats * spec.multipliers[0]), 1)
    if parameters[:3] == ["c1", "c2", "n"]:  # stock's blocks that hold their own repeats
        arguments["n"], repeats = repeats, 1
    free = [key for key in parameters if key not in arguments]
    if len(positional) > len(free):
        raise UserError(f"too many arguments. It takes: {', '.join(free) or 'none'}.")
    arguments |= dict(zip(free, positional, strict=False)) | named
    if spec.multipliers and "c2" in arguments:
        _, width, most = spec.multipliers
        arguments["c2"] = math.ceil(min(arguments["c2"], most) * width / 8) * 8
    again = arguments | ({"c1": arguments["c2"]} if "c2" in arguments else {})
    made = [_made(factory, own, spec.scale) for own in [arguments, *[again] * (repeats - 1)]]
    return made[0] if repeats == 1 else nn.Sequential(*made)


def _counter() -> Callable[[nn.Module, str, Tensor], None]:
    """A hook that sees each parameter before it is filled, and so before it takes any memory."""
    sizes: list[int] = []

    def count(module: nn.Module, name: str, weight: Tensor) -> None:
        sizes.append(weight.numel() + (sizes[-1] if sizes else 0))
        if sizes[-1] > _MOST_PARAMETERS or len(sizes) > _MOST_TENSORS:
            raise UserError(
                f"the model passes the limit of {_MOST_PARAMETERS:,} parameters in {_MOST_TENSORS:,} tensors."
            )

    return count


def build_network(spec: ModelSpec, origin: str = "the model") -> Network:
    """The network that `spec` describes, with random weights. `origin` names its file in errors."""
    outputs: list[Any] = [torch.zeros(1, spec.channels, _PROBE, _PROBE)]
    layers, count = [], _counter()
    for index, row in enumerate(spec.backbone + spec.head):
        try:
            inputs = gather(row[0], outputs)
            with register_module_parameter_registration_hook(count):
                layers.append(_layer(spec, row, inputs))
            with torch.no_grad():
                outputs.append(layers[-1].eval()(inputs))
        except Exception as error:  # A row's arguments can make a module raise anything.
            raise UserError(f"{origin}, layer {index} ({row[2]}): {error}") from error
    if not isinstance(layers[-1], Stage) or not isinstance(outputs[-1], Tensor):
        raise UserError(f"{origin}: the last layer must be a head, such as RetinaHead.")
    if (spec.trainer == "two-stage") != any(isinstance(layer, RPN) for layer in layers):
        raise UserError(f"{origin}: a model needs the line `trainer: two-stage` if, and only if, it has an RPN.")
    # Levels coarser than 32 come from strided convolutions, which take any size.
    return Network(spec, layers, multiple=32).train()
