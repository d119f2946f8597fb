"""The names that a model YAML may use. Nothing else can be reached from one."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from torch import nn
from ultralytics.nn import modules as stock

from rsyolo import assign, losses
from rsyolo.errors import UserError, suggestion

Factory = TypeVar("Factory", bound=Callable[..., Any])

_STOCK_BLOCKS = "Conv DWConv GhostConv Focus Bottleneck C2f C3 C3k2 C2PSA SPP SPPF SCDown ADown Concat".split()  # noqa: SIM905
_TORCH_LAYERS = ("Upsample", "MaxPool2d", "Identity")

_REGISTRY: dict[str, Callable[..., Any]] = {
    **{name: getattr(stock, name) for name in _STOCK_BLOCKS},
    **{f"nn.{name}": getattr(nn, name) for name in _TORCH_LAYERS},
    **{name: getattr(losses, name) for name in losses.__all__},
    **{
        assigner.__name__: assigner
        for assigner in (assign.TSDA, assign.MaxIoU, assign.ATSS, assign.FCOS, assign.AnchorRatio)
    },
}


def register(factory: Factory) -> Factory:
    """A decorator that lets model YAMLs name a block, loss or assigner by its class's name."""
    taken = _REGISTRY.get(factory.__name__)
    if taken and taken.__module__ != factory.__module__:
        raise ValueError(f'the name "{factory.__name__}" is already registered by {taken.__module__}')
    _REGISTRY[factory.__name__] = factory
    return factory


def is_registered(name: str) -> bool:
    return name in _REGISTRY


def plugins_in(content: Any) -> dict[str, str]:
    """The users' own modules that any part of a model YAML names, each with the name of its file."""
    if isinstance(content, dict | list | tuple):
        parts = content.values() if isinstance(content, dict) else content
        return {name: file for part in parts for name, file in plugins_in(part).items()}
    factory = _REGISTRY.get(content) if isinstance(content, str) else None
    if not factory or factory.__module__.partition(".")[0] in ("rsyolo", "ultralytics", "torch"):
        return {}
    return {content: Path(getattr(sys.modules.get(factory.__module__), "__file__", None) or "my.py").name}


def lookup(name: str) -> Callable[..., Any]:
    if name not in _REGISTRY:
        hint = (
            suggestion(name, _REGISTRY)
            or ' If it is your own, name its file: plugins=my.py, or YOLO(model, plugins="my.py").'
        )
        raise UserError(f'no module is called "{name}".{hint}')
    return _REGISTRY[name]
