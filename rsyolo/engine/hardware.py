"""The device, its threads, its precision and its free memory."""

import ctypes
import os
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import torch

import rsyolo
from rsyolo.engine import world
from rsyolo.errors import UserError


def core_count() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def keep_freed_memory(most: int = 2**31 - 1, largest: int = 256 << 20) -> None:
    """Let glibc keep up to `most` freed bytes, in blocks of up to `largest`, for the next feature maps.

    By itself it hands them back, and a sixth of a network's time on the CPU goes on fetching the pages again.
    """
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith("MALLOC_") for name in os.environ):
        trim_threshold, mmap_threshold, mallopt = -1, -3, ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, most)
        if not mallopt(mmap_threshold, largest):
            mallopt(mmap_threshold, 32 << 20)  # the most that an older glibc takes


@cache
def _set_up_cpu() -> None:
    keep_freed_memory()
    # Ultralytics limits PyTorch to one thread. That is undone, unless the user chose a number.
    if not rsyolo.USER_SET_THREADS and torch.get_num_threads() == 1 and world.size() == 1:
        torch.set_num_threads(core_count())


def listed_devices(device: Any) -> list[Any]:
    return list(device) if isinstance(device, list | tuple) else str("" if device is None else device).split(",")


def distinct_devices(devices: list[Any]) -> list[torch.device]:
    """One for each of `devices`. Each -1 stands for the freest GPU that is not yet among them."""
    chosen = [None if str(device).strip() == "-1" else _one_device(device) for device in devices]
    idle = (gpu for gpu in (_freest_gpus() if None in chosen else ()) if gpu not in chosen)
    filled = [device or next(idle, None) for device in chosen]
    gpus = [device for device in filled if device and device.type != "cpu"]
    if None in filled or len(set(gpus)) < len(gpus):
        raise UserError(
            f"device={devices}: each process needs a GPU of its own. PyTorch sees {torch.cuda.device_count()}."
        )
    return [device for device in filled if device]


def _freest_gpus() -> list[torch.device]:
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return sorted(gpus, key=free_memory, reverse=True)


def choose_device(device: Any) -> torch.device:
    """The device that stock's `device=` option means. With none, the first GPU, or under `torchrun` this process's."""
    _set_up_cpu()
    parts = listed_devices(device)
    if world.size() > 1:
        local, count = (int(os.environ.get(key, n)) for key, n in (("LOCAL_RANK", 0), ("LOCAL_WORLD_SIZE", 1)))
        if parts in ([""], ["cuda"], [str(local)], [f"cuda:{local}"]) and torch.cuda.is_available():
            parts = list(range(count))
        if len(parts) != count and str(parts[0]).lower() not in ("", "cpu"):
            raise UserError(f"device={device}: this machine runs {count} processes, and each needs its own device.")
        chosen = _one_device(parts[local % len(parts)])
        if chosen.type == "cuda":
            torch.cuda.set_device(chosen)
        return chosen
    if len(parts) != 1:
        raise UserError(f"device={device}: only training starts a process for each. Name one, or use torchrun.")
    return _one_device(parts[0])


def _one_device(device: Any) -> torch.device:
    name = str(device).strip().lower()
    if name == "cpu" or (name in ("", "-1") and not torch.cuda.is_available()):
        return torch.device("cpu")
    if name in ("mps", "mps:0") and torch.backends.mps.is_available():
        return torch.device("mps")
    count = torch.cuda.device_count()
    if name == "-1":
        return _freest_gpus()[0]
    index = name.removeprefix("cuda").removeprefix(":") or "0"
    if not index.isdigit() or int(index) >= count:
        raise UserError(f"device={device} is not available: PyTorch sees {count} CUDA devices. Try device=cpu.")
    return torch.device("cuda", int(index))


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes it natively."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def half_precision(device: torch.device) -> torch.dtype:
    """For detection: fp16 on a GPU, bf16 on a CPU that has it, and otherwise fp32."""
    return training_precision(device, True) if device.type == "cpu" else torch.float16


def training_precision(device: torch.device, amp: bool | str) -> torch.dtype:
    """With `amp=True`, half precision where the hardware computes it natively."""
    if isinstance(amp, str):
        return {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}[amp]
    if amp and has_bf16(device):
        return torch.bfloat16
    return torch.float16 if amp and device.type == "cuda" else torch.float32


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    enabled = precision != torch.float32
    return torch.autocast(device.type, precision if enabled else None, enabled=enabled)


def is_out_of_memory(error: Exception) -> bool:
    """On the CPU, and in ONNX Runtime and OpenVINO, only the message tells."""
    phrases = ("out of memory", "can't allocate memory", "not enough memory", "failed to allocate", "bad_alloc")
    return isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in phrases)


def free_memory(device: torch.device) -> int:
    """Bytes. In a container, what its own limit leaves."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # no such file, or "max"
            free = min(free, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
    return free
