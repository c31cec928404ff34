"""Whether CUDA kernels run on a GPU or in the emulator. It works where numba-cuda is broken."""

import functools
import importlib
from collections.abc import Iterator
from contextlib import contextmanager

from kernelscope.engines.core.errors import DamagedProcess
from kernelscope.engines.cuda.gpu_specs import Gpu, NoGpu

_adopted: Gpu | NoGpu | None = None
_is_owner = False


@functools.cache
def import_problem() -> str | None:
    """Why numba-cuda cannot be imported, if so. Even the emulator needs it."""
    try:
        importlib.import_module("kernelscope.engines.cuda.numba_cuda_compat")
    except Exception as error:  # Mismatched CUDA packages raise errors of many types.
        cause = " ".join(str(error).split())
        return f"numba-cuda fails to import ({type(error).__name__}: {cause})"
    return None


def detected_gpu() -> Gpu | NoGpu:
    """The GPU that this process finds, or why it finds none. No CUDA context is created."""
    if problem := import_problem():
        return NoGpu(problem)
    from kernelscope.engines.cuda.numba_cuda_compat import find_gpu

    return find_gpu()


def adopt(gpu: Gpu | NoGpu, is_owner: bool) -> bool:
    """Use another process's GPU detection, so that a session never mixes a GPU and the emulator.

    Returns whether this process has just become the GPU's owner.
    """
    global _adopted, _is_owner
    was_owner, _adopted, _is_owner = _is_owner, gpu, is_owner
    return is_owner and not was_owner


@contextmanager
def loading_user_code() -> Iterator[None]:
    """Emulate the CUDA calls that a file makes as it loads, unless this process owns a GPU."""
    global _adopted
    if _is_owner or import_problem():
        yield
        return
    from kernelscope.engines.cuda.emulator.host import emulated_host

    usual, _adopted = _adopted, NoGpu("a file is being loaded")
    try:
        with emulated_host():
            yield
    finally:
        _adopted = usual


def current_gpu() -> Gpu | NoGpu:
    """The GPU that CUDA kernels must run on, or why they are emulated."""
    return detected_gpu() if _adopted is None else _adopted


def gpu_to_run_on() -> Gpu | NoGpu:
    """The session's GPU, or why it has none. One that this process cannot find is an error."""
    gpu = current_gpu()
    if isinstance(gpu, Gpu) and isinstance(found := detected_gpu(), NoGpu):
        raise DamagedProcess(f"the {gpu.card.name} is lost: {found.reason}", "Restart to emulate.")
    return gpu


def engine_text() -> str:
    """What runs CUDA kernels here, for `list` and `doctor`."""
    if problem := import_problem():
        return f"unavailable, since {problem}"
    if isinstance(gpu := current_gpu(), NoGpu):
        return f"emulated, since {gpu.reason}"
    return f"{gpu.card.name}, compute capability {gpu.card.architecture.cc}, CUDA {gpu.driver}"
