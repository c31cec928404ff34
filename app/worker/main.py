"""The compute process's side: run each task that arrives, and answer."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from kernelscope import shared_array
from kernelscope.engines.core import cancellation
from kernelscope.engines.core.errors import BrokenReference, DamagedProcess, KernelError, NotRun
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.variant import Origin, Variant
from kernelscope.engines.cuda import device
from kernelscope.engines.cuda.gpu_specs import Gpu, GpuSpec, NoGpu
from kernelscope.engines.user import loader
from kernelscope.machine import describe_machine
from kernelscope.worker import output_capture, tracebacks

Value = TypeVar("Value")
COLLECTION_THRESHOLD = 50_000
_PR_SET_PDEATHSIG = 1
_loaded: set[Origin] = set()


class Ready(NamedTuple):
    """What a compute process has, which is its first answer."""

    variants: list[Variant]
    cuda: Gpu | NoGpu
    machine: dict[str, Any]

    @property
    def gpu(self) -> GpuSpec | None:
        return None if isinstance(self.cuda, NoGpu) else self.cuda.card


class Answer(NamedTuple, Generic[Value]):
    """The value that a task returned."""

    value: Value


class Interrupted(NamedTuple):
    """The reply of a task that was asked to stop."""


class Failure(NamedTuple):
    """Why a task gave no answer."""

    reason: str
    fatal: bool = False
    """The process may be damaged, as a CUDA context is after a failed launch."""
    details: str = ""
    skipped: bool = False
    """It was not run, though nothing is wrong with it."""


def attempt(task: Callable[[], Value]) -> Answer[Value] | Interrupted | Failure:
    try:
        return Answer(task())
    except cancellation.Stopped:
        return Interrupted()
    except NotRun as error:
        return Failure(str(error), skipped=True)
    except DamagedProcess as error:
        return Failure(error.cause, fatal=True)
    except BrokenReference as error:
        if (cause := error.__cause__) is None:
            return Failure(str(error))
        return Failure(
            tracebacks.summary(cause, f"{error}: "), details=tracebacks.whole_text(cause)
        )
    except KernelError as error:
        return Failure(str(error), details=getattr(error, "log", ""))
    except (Exception, SystemExit) as error:
        return Failure(tracebacks.summary(error), fatal=True, details=tracebacks.whole_text(error))


def _run_file(origin: Origin) -> None:
    output_capture.capture()
    loader.activate(origin)
    if origin not in _loaded:  # Each process loads the file, and that is not the kernel printing.
        _loaded.add(origin)
        output_capture.discard()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    if sys.platform == "linux":
        # This also ends a process that is paused, or whose kernel holds the interpreter lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):  # If memory runs out, this is the process to end.
            Path("/proc/self/oom_score_adj").write_text("1000")
    elif sys.platform != "win32":
        os.setpgid(0, 0)  # POSIX hangs up on a paused group whose parent has gone.


def _prepare() -> Ready:
    """Pay for every import now, so that no task is slow for that reason alone."""
    from kernelscope.engines.core import compiling

    if not device.import_problem():
        from kernelscope.engines.cuda import backend  # noqa: F401
    compiling.flag_compiling()
    compiling.load_compiler()
    return Ready(registry.all_variants(), device.detected_gpu(), describe_machine())


def run_with(gpu: Gpu | NoGpu, owns_gpu: bool, task: Callable[[], Any]) -> Any:
    """Run a task with the session's GPU, or its lack of one, whatever this process found."""
    if device.adopt(gpu, owns_gpu):
        loader.forget()  # What the files uploaded as they loaded is in the emulator.
        _loaded.clear()
    return task()


def serve(connection: Any) -> None:
    _die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # What a kernel prints must not spoil the parent's JSON.
    try:
        cells, printed = shared_array.receive(connection)
        output_capture.share(printed.array)
        registry.file_runner = _run_file
        cancellation.share(cells.array)
        cells.array[cancellation.DIES_WITH_PARENT] = 1
        # Importing and compiling make millions of objects, and frequent collections slow both.
        gc.set_threshold(COLLECTION_THRESHOLD)
        connection.send(attempt(_prepare))
        # A full collection over numba's objects takes longer than a quick picture.
        gc.freeze()
        while True:
            reply = attempt(shared_array.receive(connection))
            output_capture.drain()
            connection.send(reply)
    except (EOFError, OSError):
        os._exit(0)
