"""The device, its threads, its precision and its free memory."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import torch

import rsyolo
from rsyolo.errors import UserError


def core_count() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


@cache
def _use_every_core() -> None:
    """Undo Ultralytics' limit of one thread, unless the user chose a number."""
    if not rsyolo.USER_SET_THREADS and torch.get_num_threads() == 1:
        torch.set_num_threads(core_count())


def choose_device(device: Any) -> torch.device:
    """The device that stock's `device=` option means. With none, the first GPU if there is one."""
    _use_every_core()
    parts = device if isinstance(device, list | tuple) else str("" if device is None else device).split(",")
    if len(parts) != 1:
        raise UserError(f"device={device}: rsyolo runs on one device. Name one, such as device=0.")
    name = str(parts[0]).strip().lower()
    if name == "cpu" or (name in ("", "-1") and not torch.cuda.is_available()):
        return torch.device("cpu")
    if name in ("mps", "mps:0") and torch.backends.mps.is_available():
        return torch.device("mps")
    count = torch.cuda.device_count()
    if name == "-1":
        return torch.device("cuda", max(range(count), key=lambda index: torch.cuda.mem_get_info(index)[0]))
    index = name.removeprefix("cuda").removeprefix(":") or "0"
    if not index.isdigit() or int(index) >= count:
        raise UserError(f"device={device} is not available: PyTorch sees {count} CUDA devices. Try device=cpu.")
    return torch.device("cuda", int(index))


def training_precision(device: torch.device, amp: bool | str) -> torch.dtype:
    """With `amp=True`, half precision where the hardware computes it natively."""
    if isinstance(amp, str):
        return {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}[amp]
    if amp and device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if amp and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    enabled = precision != torch.float32
    return torch.autocast(device.type, precision if enabled else None, enabled=enabled)


def free_memory(device: torch.device) -> int:
    """Bytes. In a container, what its own limit leaves."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # no such file, or "max"
            free = min(free, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
    return free
