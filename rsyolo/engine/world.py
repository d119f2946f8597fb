"""The processes that `torchrun` started. Without it, each function here acts as for a world of one."""

import atexit
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed as distributed
from torch import Tensor
from ultralytics.utils import LOGGER

from rsyolo.errors import UserError

Value = TypeVar("Value")
# One process may have a very large scene, and the others wait for it. If one dies, the launcher ends the rest.
_PATIENCE = timedelta(days=2)


def size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "MASTER_ADDR" in os.environ else 1


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if size() > 1 else 0


def leads() -> bool:
    """Whether this is the process that writes a run's own files."""
    return rank() == 0


@cache
def _group() -> Any:
    """For what is on the CPU. A user's script may have made the default group for GPUs alone."""
    if not distributed.is_initialized():
        on_gpu = torch.cuda.is_available() and distributed.is_nccl_available()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=_PATIENCE)
        atexit.register(_leave)
    LOGGER.setLevel(min(LOGGER.level, logging.WARNING) if rank() else LOGGER.level)  # stock hides their warnings
    return distributed.new_group(backend="gloo", timeout=_PATIENCE)


def _leave() -> None:
    # NCCL would wait for the others, which after an error may be in a step that this process will never join.
    if distributed.is_initialized() and not torch.cuda.is_initialized():
        distributed.destroy_process_group()


def joined() -> bool:
    """Whether there are other processes. The first call meets them."""
    return size() > 1 and _group() is not None


def share(items: Sequence[Value]) -> list[Value]:
    """This process's part of `items`."""
    return list(items[rank() :: size()])


def from_each(work: Callable[[], Value]) -> list[Value]:
    """What `work` gives in each process, in order. A user's mistake that one of them meets is raised in all."""
    if not joined():
        return [work()]
    try:
        own: Value | UserError = work()
    except UserError as error:
        own = error
    every: list = [None] * size()
    distributed.all_gather_object(every, own, _group())
    for value in every:
        if isinstance(value, UserError):
            raise value
    return every


def from_leader(work: Callable[[], Value]) -> Value:
    """What `work` gives in the leading process, where alone it runs."""
    return from_each(lambda: work() if leads() else None)[0]  # type: ignore[return-value]


def unshared(parts: list[list[Value]]) -> list[Value]:
    """Every process's results for its `share`, in the order of the whole."""
    return [parts[index % len(parts)][index // len(parts)] for index in range(sum(map(len, parts)))]


def highest(value: float) -> float:
    """The highest `value` that any process has."""
    if not joined():
        return value
    distributed.all_reduce(own := torch.tensor(value, dtype=torch.float64), distributed.ReduceOp.MAX, _group())
    return own.item()


def average(tensors: Iterable[Tensor]) -> None:
    """Make each of the floating-point `tensors` its mean over the processes."""
    for tensor in (tensor for tensor in tensors if joined() and tensor.is_floating_point()):
        distributed.all_reduce(tensor)
        tensor /= size()
