"""A stand-in for a GPU, which checks device placement and counts the times the host would wait.

    with DeviceGuard() as guard:
        model = ModularModel(weights, trans, device=guard.device)
        guard.reset()
        ...
    assert not guard.reads

A tensor on `guard.device` says that it is on "meta", but holds real values on the CPU. So code
takes the branches that it takes off the CPU, and computes real results. As on CUDA, an operation on
tensors of both devices fails, and so does `.numpy()`. `reads` and `uploads` list the package's
lines that would wait for the device's queue. Import the package's modules before entering it.
"""

import sys
import threading
import traceback
from contextlib import ExitStack
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

DEVICE, CPU = torch.device("meta"), torch.device("cpu")
# The host needs a value for these: their result, its shape, or an error code.
_READING = {
    "_local_scalar_dense", "equal", "is_nonzero", "allclose", "nonzero", "masked_select",
    "bincount", "_unique2", "unique_dim", "unique_consecutive", "_linalg_eigh", "_linalg_svd",
    "_linalg_check_errors",
}  # fmt: skip
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


class OnDevice(torch.Tensor):
    """A tensor of the stand-in device. `values_on_cpu` are its values."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            strides=values.stride(),
            storage_offset=values.storage_offset(),
            dtype=values.dtype,
            device=DEVICE,
        )
        tensor.values_on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        raise RuntimeError(f"{operator} got a tensor of the stand-in device outside its guard.")

    def __repr__(self):
        return f"OnDevice({tuple(self.shape)}, {self.dtype})"

    def __reduce_ex__(self, protocol):
        return self.cpu().__reduce_ex__(protocol)

    def tolist(self):
        return self.cpu().tolist()

    def new_tensor(self, data, dtype=None):
        return torch.tensor(data, dtype=dtype or self.dtype, device=DEVICE)


class DeviceGuard(TorchDispatchMode):
    device = DEVICE

    def __init__(self):
        super().__init__()
        self.reset()

    def reset(self):
        self.reads = []  # of a value from the device
        self.uploads = []  # copies to the device without `non_blocking`

    def __enter__(self):
        self._patches = ExitStack()
        for name in ("tensor", "as_tensor"):
            self._patches.enter_context(mock.patch.object(torch, name, _via_cpu(name)))
        for table in _tables_by_device_type():
            self._patches.enter_context(mock.patch.dict(table, meta=table["cuda"]))
        run = threading.Thread.run

        def run_guarded(thread):  # a dispatch mode holds only in the thread that entered it
            with _InThread(self):
                run(thread)

        self._patches.enter_context(mock.patch.object(threading.Thread, "run", run_guarded))
        return super().__enter__()

    def __exit__(self, *error):
        self._patches.close()
        return super().__exit__(*error)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), operator.overloadpacket.__name__
        tensors = [each for each in tree_flatten((args, kwargs))[0] if torch.is_tensor(each)]
        from_device = to_device = any(isinstance(each, OnDevice) for each in tensors)
        if kwargs.get("device") is not None:
            to_device, kwargs["device"] = kwargs["device"] == DEVICE, CPU
        if name == "copy_":
            to_device, from_device = (isinstance(each, OnDevice) for each in args[:2])
        if name in ("_to_copy", "copy_"):
            is_blocking = not (kwargs.get("non_blocking") or any(args[2:]))
            if from_device and not to_device:
                self.reads.append(_caller(name))
            elif to_device and not from_device and is_blocking:
                self.uploads.append(_caller(name))
        elif from_device:
            self._check(name, args, kwargs, tensors)

        given = {id(_values(each)): each for each in tensors}  # an in-place result is its input

        def placed(result):
            if not torch.is_tensor(result):
                return result
            if id(result) in given:
                return given[id(result)]
            return OnDevice(result) if to_device else result

        return tree_map(placed, operator(*tree_map(_values, args), **tree_map(_values, kwargs)))

    def _check(self, name, args, kwargs, tensors):
        indices = [each for each in args[1] if each is not None] if name in _INDEXING else []
        for tensor in tensors:
            if isinstance(tensor, OnDevice):
                continue
            is_written = tensor is args[0] and (name.endswith("_") or name in _INDEXING)
            if any(tensor is index for index in indices):  # CUDA copies an index over by itself
                self.uploads.append(_caller(name))
            elif tensor.dim() or is_written:  # a CPU scalar may go with any device
                raise RuntimeError(f"Tensors of two devices meet: {_caller(name)}")
        has_mask = any(isinstance(each, OnDevice) and each.dtype == torch.bool for each in indices)
        counts_repeats = name == "repeat_interleave" and kwargs.get("output_size") is None
        if name in _READING or has_mask or counts_repeats:
            self.reads.append(_caller(name))


class _InThread(TorchDispatchMode):
    def __init__(self, guard):
        super().__init__()
        self._guard = guard

    def __torch_dispatch__(self, *call):
        return self._guard.__torch_dispatch__(*call)


def _values(value):
    return value.values_on_cpu if isinstance(value, OnDevice) else value


def _via_cpu(name):
    """Wrap a constructor that would drop its data on "meta", before any dispatch."""
    construct = getattr(torch, name)

    def via_cpu(data, *args, device=None, **kwargs):
        if device is None or torch.device(device) != DEVICE:
            return construct(data, *args, device=device, **kwargs)
        return construct(data, *args, **kwargs).to(DEVICE)

    return via_cpu


def _tables_by_device_type():
    """The package's constants such as {"cpu": 16, "cuda": 64}."""
    modules = [module for name, module in sys.modules.items() if name.startswith("onmt_modular")]
    values = [value for module in modules for value in vars(module).values()]
    return [value for value in values if type(value) is dict and value.keys() == {"cpu", "cuda"}]


def _caller(operator):
    frames = [each for each in traceback.extract_stack() if "/onmt_modular/" in each.filename]
    if not frames:
        return operator
    return f"{frames[-1].filename.rpartition('/onmt_modular/')[2]}:{frames[-1].lineno} {operator}"
