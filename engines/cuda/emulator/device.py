"""The host side of the emulator: device arrays, and launches that go to `run_grid`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelscope.engines.binding import Sample
from kernelscope.engines.cuda import adapter
from kernelscope.engines.cuda.adapter import Kernel
from kernelscope.engines.cuda.emulator.grid import garbage, run_grid
from kernelscope.engines.cuda.launch import Launch
from kernelscope.engines.cuda.wide import QUAD_BYTES
from kernelscope.engines.errors import KernelError
from kernelscope.engines.image import Array


class DeviceArray:
    """Has only what a real device array has, so host code that runs here runs on a GPU too."""

    def __init__(self, memory: Array) -> None:
        self._memory = memory
        self.shape, self.strides, self.ndim = memory.shape, memory.strides, memory.ndim
        self.dtype, self.size, self.nbytes = memory.dtype, memory.size, memory.nbytes

    def __len__(self) -> int:
        return len(self._memory)

    def __getitem__(self, index: Any) -> Any:
        part = self._memory[index]
        return DeviceArray(part) if isinstance(part, np.ndarray) else part

    def __setitem__(self, index: Any, value: Any) -> None:
        self._memory[index] = _unwrapped(value)

    def reshape(self, *shape: Any) -> "DeviceArray":
        return DeviceArray(self._memory.reshape(*shape, copy=False))

    def ravel(self) -> "DeviceArray":
        return self.reshape(-1)

    def view(self, dtype: Any) -> "DeviceArray":
        return DeviceArray(self._memory.view(dtype))

    def copy_to_device(self, ary: Any, stream: object = 0) -> None:
        np.copyto(self._memory, _unwrapped(ary), casting="no")

    def copy_to_host(self, ary: Array | None = None, stream: object = 0) -> Array:
        target = np.empty_like(self._memory) if ary is None else ary
        np.copyto(target, self._memory, casting="no")
        return target


def _unwrapped(value: Any) -> Any:
    return value._memory if isinstance(value, DeviceArray) else value


def _device_array(shape: Any, dtype: Any = np.float64, stream: object = 0) -> DeviceArray:
    size = math.prod(np.atleast_1d(shape)) * np.dtype(dtype).itemsize
    return DeviceArray(garbage(int(size)).view(dtype).reshape(shape))


def _device_array_like(ary: Any, stream: object = 0) -> DeviceArray:
    return _device_array(ary.shape, ary.dtype)


def _to_device(obj: Any, stream: object = 0) -> DeviceArray:
    source = np.asarray(_unwrapped(obj))
    array = _device_array_like(source)
    array.copy_to_device(source)
    return array


def trace_launches(
    host: Callable[..., None], arrays: Sequence[Array]
) -> dict[Kernel, list[object]]:
    """Run a host function on `arrays`, and give each kernel that it launched with its arguments."""
    launched: dict[Kernel, list[object]] = {}

    def configure(kernel: Kernel, *shape: Any) -> Callable[..., None]:
        launch = Launch.checked(*shape)

        def run(*arguments: object) -> None:
            launched[kernel] = [_unwrapped(argument) for argument in arguments]
            run_grid(kernel.py_func, launch, launched[kernel])

        return run

    # Where it can, a kernel works on the caller's own memory, so the picture fills in as it runs.
    on_device = [
        DeviceArray(each)
        if each.flags.writeable and each.ctypes.data % QUAD_BYTES == 0
        else _to_device(each)
        for each in arrays
    ]
    try:
        with adapter.intercepted(
            configure,
            device_array=_device_array,
            device_array_like=_device_array_like,
            to_device=_to_device,
            synchronize=lambda: None,
        ):
            host(*on_device)
    except adapter.cuda.CudaSupportError as error:
        raise KernelError(
            "the host code made a call that needs a GPU: the emulator has only cuda.device_array, "
            "device_array_like, to_device and synchronize"
        ) from error
    for device_array, array in zip(on_device, arrays, strict=True):
        if array.flags.writeable and device_array._memory is not array:
            device_array.copy_to_host(array)
    return launched


class EmulatedBinding:
    emulated = True

    def __init__(self, host: Callable[..., None], inputs: Sequence[Array], out: Array) -> None:
        self._host, self._arrays = host, (*inputs, out)

    def run(self, inspected: bool = False) -> None:
        trace_launches(self._host, self._arrays)

    def time(self, loops: int) -> Sample:
        raise KernelError("an emulated run has no time")
