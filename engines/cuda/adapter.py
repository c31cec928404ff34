"""The only module that knows numba-cuda's insides, so that a successor can replace it here.

Where numba-cuda is not installed, `numba.cuda` is numba's own older target. That is enough to
declare kernels for the emulator, but not to compile them for a GPU.
"""

import functools
import importlib.util
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from kernelscope.engines.errors import KernelError

if not hasattr(np, "row_stack"):
    # NumPy 2.5 removed it, and numba-cuda cannot compile without it.
    setattr(np, "row_stack", np.vstack)  # noqa: B010

# numba's simulator would replace the compiler, and its arithmetic differs from a GPU's.
os.environ.pop("NUMBA_ENABLE_CUDASIM", None)

import numba
from numba import cuda
from numba.cuda import codegen, dispatcher
from numba.cuda.extending import intrinsic

__all__ = ["cuda", "intrinsic"]

INSTALLED = importlib.util.find_spec("numba_cuda") is not None

Kernel = Any
"""What `cuda.jit` returns."""

FORALL_BLOCK = 256

_patching = threading.RLock()


class Gpu(NamedTuple):
    name: str
    compute_capability: str
    multiprocessors: int
    driver: str


def is_kernel(candidate: object) -> bool:
    return isinstance(candidate, dispatcher.CUDADispatcher)


@functools.cache
def find_gpu() -> Gpu | str:
    """The GPU that kernels run on, or why there is none."""
    if not INSTALLED:
        return "numba-cuda is not installed"
    try:
        if not cuda.is_available():
            return "no NVIDIA GPU or driver was found"
        device = cuda.get_current_device()
        name = device.name.decode() if isinstance(device.name, bytes) else device.name
        capability, driver = (
            "{}.{}".format(*version)
            for version in (device.compute_capability, cuda.cudadrv.driver.get_version())
        )
        return Gpu(name, capability, device.MULTIPROCESSOR_COUNT, driver)
    except Exception as error:  # The driver and its bindings raise errors of many unrelated types.
        return f"the NVIDIA driver could not be used: {' '.join(str(error).split())}"


@contextmanager
def _replaced(owner: object, attributes: Mapping[str, object]) -> Iterator[None]:
    with _patching, ExitStack() as restore:
        for name, replacement in attributes.items():
            restore.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        yield


@contextmanager
def intercepted(
    configure: Callable[..., Callable[..., None]], **host_calls: object
) -> Iterator[None]:
    """Send `kernel[grid, block, …]` to `configure(kernel, grid, block, …)`, and replace calls of
    the `cuda` module such as `device_array`, so that host code runs unchanged on any target."""

    def forall(
        kernel: Kernel, ntasks: int, tpb: int = 0, stream: object = 0, sharedmem: int = 0
    ) -> Callable[..., None]:
        threads = tpb or FORALL_BLOCK
        return configure(kernel, -(-ntasks // threads), threads, stream, sharedmem)

    launches = {"__getitem__": lambda kernel, shape: configure(kernel, *shape), "forall": forall}
    with _replaced(dispatcher.CUDADispatcher, launches), _replaced(cuda, host_calls):
        yield


def configure_on_gpu(kernel: Kernel, *shape: object) -> Callable[..., None]:
    """The real `kernel[grid, block, …]`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Grid size")  # Small grids are the user's choice.
        launch: Callable[..., None] = kernel.configure(*shape)
    return launch


def build_cubin(kernel: Kernel, arguments: Sequence[object], compute_capability: str) -> bytes:
    """The machine code that a GPU of this kind would be given. It needs no driver."""
    if not INSTALLED:
        raise KernelError("compiling for a GPU needs numba-cuda, which is not installed")
    device = SimpleNamespace(compute_capability=tuple(map(int, compute_capability.split("."))))
    devices = SimpleNamespace(get_context=lambda: SimpleNamespace(device=device))
    signature = tuple(numba.typeof(argument) for argument in arguments)
    with (
        _replaced(dispatcher, {"get_current_device": lambda: device}),
        _replaced(codegen, {"devices": devices}),
    ):
        built = dispatcher._Kernel(kernel.py_func, signature, **kernel.targetoptions)
        return bytes(built.library.get_cubin().code)
