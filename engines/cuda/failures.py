"""Turns the NVIDIA driver's errors into messages that say what to do."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from kernelscope.engines.core.errors import DamagedProcess, KernelError

_OLD_DRIVER = "the NVIDIA driver is too old for this kernel: install release 575 or later"
_AFTERWARDS = "The GPU cannot be used again until this process ends."
_TRANSIENT = {
    "OUT_OF_MEMORY": "the GPU is out of memory: use a smaller input, or close what else uses it",
    "DEVICE_UNAVAILABLE": "another program has the GPU to itself: close it, and try again",
    "INSUFFICIENT_DRIVER": _OLD_DRIVER,
    "CALL_REQUIRES_NEWER_DRIVER": _OLD_DRIVER,
    "UNSUPPORTED_PTX_VERSION": _OLD_DRIVER,
    "NO_BINARY_FOR_GPU": _OLD_DRIVER,
    "INVALID_IMAGE": _OLD_DRIVER,
    "SYSTEM_DRIVER_MISMATCH": "the NVIDIA driver was updated: restart the machine",
}
_FATAL = {
    "ILLEGAL_ADDRESS": "a kernel used memory outside its arrays ('kernelscope inspect' says where)",
    "MISALIGNED_ADDRESS": "a kernel made a wide access at an address that is not aligned",
    "LAUNCH_TIMEOUT": "the display's watchdog stopped a long kernel: use a smaller input",
}
_ALSO_FATAL = "LAUNCH_FAILED|ILLEGAL_|ASSERT|HARDWARE_|INVALID_PC|ADDRESS_SPACE|ECC_"


def start_problem(error: str) -> str:
    """Explain why the driver failed to start."""
    if (found := re.search(r"CUDA_ERROR_(?!NO_DEVICE|STUB)(\w+)", error)) is None:
        return "no NVIDIA GPU or driver was found"
    return _TRANSIENT.get(found[1], f"the NVIDIA driver would not start ({found[0]})")


@contextmanager
def driver_errors_explained() -> Iterator[None]:
    # numba-cuda and cuda.core raise unrelated types, but both give the driver's name for the error.
    try:
        yield
    except Exception as error:
        if (found := re.search(r"CUDA_ERROR_(\w+)", str(error))) is None:
            raise
        name = found[1]
        if name in _FATAL or re.search(_ALSO_FATAL, name):
            cause = _FATAL.get(name, f"a kernel failed on the GPU ({found[0]})")
            raise DamagedProcess(cause, _AFTERWARDS) from error
        raise KernelError(_TRANSIENT.get(name, f"the GPU refused the work ({found[0]})")) from error
