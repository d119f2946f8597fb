"""A `cuda:0` for machines that have none.

python -m pytest -p tests.stand_in_gpu tests/engine/test_gpu.py

Its tensors say that they are on CUDA, so PyTorch applies CUDA's autocast to them and rsyolo takes its GPU paths. It
refuses what CUDA refuses of tensors on two devices, except in a backward pass. The arithmetic is the CPU's, so it shows
nothing about CUDA's kernels, memory or speed. It cannot be undone, so it needs a process of its own.
"""

import copy
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_TAKE_A_CPU_SCALAR = (aten.fill_, aten.masked_fill, aten.masked_fill_, aten.index_fill_, *_INDEXING)
_MATRIX_PRODUCTS = (aten.mm, aten.bmm, aten.addmm, aten.baddbmm, aten.mv, aten.dot)
_SIZED_BY_VALUES = (aten.nonzero, aten.masked_select, aten.bincount, aten._unique2, aten.unique_consecutive)


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=CUDA, dispatch_device=True, **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})

    def __repr__(self):
        return f"OnGpu({self.held})"

    def __format__(self, spec):
        return format(self.cpu(), spec)

    def __deepcopy__(self, memo):
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        twin.__dict__ |= {key: copy.deepcopy(value, memo) for key, value in self.__dict__.items() if key != "held"}
        return twin

    def tolist(self):
        return self.cpu().tolist()

    def untyped_storage(self):
        return self.held.untyped_storage()

    def data_ptr(self):
        return self.held.data_ptr()


def _check_devices(operator, args, tensors):
    kind = operator.overloadpacket
    if kind in _MATRIX_PRODUCTS and not args[0].is_floating_point():
        raise RuntimeError(f"{operator} is not implemented for integers on CUDA")
    if kind is aten.copy_:
        return
    if kind in _INDEXING:
        if not isinstance(args[0], OnGpu):
            raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
        tensors = tree_leaves(args[2:3])
    scalars = torch.Tag.pointwise in operator.tags or kind in _TAKE_A_CPU_SCALAR or "_foreach" in str(kind)
    if any(not isinstance(tensor, OnGpu) and (tensor.ndim or not scalars) for tensor in tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {operator} found cuda:0 and cpu")


def _waits(operator, args, kwargs, on_gpu, to_gpu):
    """Whether the CPU would have to wait here for the GPU to finish what it was given."""
    kind = operator.overloadpacket
    if kind in _INDEXING:
        return any(index is not None and (index.dtype == torch.bool or not index.is_cuda) for index in args[1])
    if kind is aten.repeat_interleave:
        return kwargs.get("output_size") is None
    moves = kind is aten._to_copy and on_gpu != to_gpu and not kwargs.get("non_blocking")
    return moves or kind in (aten._local_scalar_dense, aten.equal, *_SIZED_BY_VALUES)


counts = Counter()  # of the kernels that were started, and of the waits for them
_in_backward = False


@contextmanager
def _as_cpu():
    """A backward pass asks the driver for streams, so during one, tensors pass for the CPU's."""
    global _in_backward
    _in_backward = True
    try:
        yield
    finally:
        _in_backward = False


def _dispatch(operator, args, kwargs):
    if operator is torch.ops.prim.device.default:
        return torch.device("cpu") if _in_backward else CUDA
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_gpu = any(isinstance(tensor, OnGpu) for tensor in tensors)
    to_gpu = _in_backward or (kwargs["device"].type == "cuda" if kwargs.get("device") else on_gpu)
    if not on_gpu and not to_gpu:
        return operator(*args, **kwargs)
    if on_gpu and not _in_backward:
        _check_devices(operator, args, tensors)
    if kwargs.get("generator"):
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    counts.update(kernels=not operator.is_view, waits=_waits(operator, args, kwargs, on_gpu, to_gpu))

    held_args, held_kwargs = tree_map_only(OnGpu, lambda tensor: tensor.held, (args, kwargs))
    if to_gpu and kwargs.get("device"):
        held_kwargs["device"] = torch.device("cpu")
    if operator in (aten._softmax.default, aten._log_softmax.default) and args[2]:  # only CUDA's widen as they go
        held_args = (held_args[0].float(), args[1], False)
    result = operator(*held_args, **held_kwargs)
    if not to_gpu or (operator is aten.copy_.default and not isinstance(args[0], OnGpu)):
        return result
    result = tree_map_only(torch.Tensor, OnGpu, result)
    # Views already share what they hold, and in a backward pass their storage could not be set.
    return result if operator.is_view else return_and_correct_aliasing(operator, args, kwargs, result)


class _Factories(TorchDispatchMode):
    """Sees the calls that make a tensor on the GPU from none that is there."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})


def install():
    """From now on, this process has one GPU."""
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "is_bf16_supported": True,
        "mem_get_info": (8 << 30, 8 << 30),
        "is_current_stream_capturing": False,
        "get_rng_state": torch.get_rng_state(),
        "get_device_properties": SimpleNamespace(name="Stand-in", total_memory=8 << 30),
        **dict.fromkeys(("_lazy_init", "empty_cache", "synchronize", "set_device", "set_rng_state")),
    }
    torch._C._ensureCUDADeviceGuardSet()
    # Autograd asks the driver for the streams of "the accelerator", so that must be some other device.
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("unused")
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *args, answer=answer, **kwargs: answer)
    torch.accelerator.is_available, torch.accelerator.current_device_index = lambda: True, lambda: 0
    torch.accelerator.set_device_index, torch.Tensor.pin_memory = lambda index: None, torch.Tensor.clone
    torch.backends.cudnn.enabled = False
    torch.__future__.set_swap_module_params_on_conversion(True)  # assigning to `.data` would lose the class
    torch._C._set_only_lift_cpu_tensors(True)  # `torch.tensor(..., device=)` then goes through the dispatcher
    torch.autograd.set_multithreading_enabled(False)
    torch.autograd._engine_run_backward = _as_cpu()(torch.autograd._engine_run_backward)
    _Factories().__enter__()


def pytest_load_initial_conftests():
    install()
