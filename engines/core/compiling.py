"""Detects when numba compiles, to show it, exclude it from timings and avoid interrupting it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from numba.core import event

from kernelscope.engines.core import cancellation
from kernelscope.engines.core.knobs import THREADS
from kernelscope.engines.cpu import numba_compat
from kernelscope.engines.cpu.thread_limits import start_numba_pool


class _Flag(event.Listener):  # type: ignore[misc]
    """A listener that counts the compilations in progress in the COMPILING cell."""

    def on_start(self, _event: Any) -> None:
        cancellation.control_cells()[cancellation.COMPILING] += 1

    def on_end(self, _event: Any) -> None:
        cancellation.control_cells()[cancellation.COMPILING] -= 1


class _Count(event.Listener):  # type: ignore[misc]
    """A listener that counts the functions compiled in the COMPILED cell."""

    def on_start(self, _event: Any) -> None:
        """Only a finished one counts."""

    def on_end(self, _event: Any) -> None:
        cancellation.control_cells()[cancellation.COMPILED] += 1


def flag_compiling() -> None:
    """From now on, keep the COMPILING cell above zero while code is compiled or loaded."""
    event.register("numba:compile", _Count())
    event.register(numba_compat.COMPILER_LOCK_EVENT, _Flag())


@contextmanager
def flagged() -> Iterator[None]:
    """Raise the COMPILING cell within the block, for a compiler that sends no events."""
    cancellation.control_cells()[cancellation.COMPILING] += 1
    try:
        yield
    finally:
        cancellation.control_cells()[cancellation.COMPILING] -= 1


def load_compiler() -> None:
    """In a compute process, do the imports and set-up that numba leaves until its first kernel."""
    start_numba_pool(THREADS.high)
    numba_compat.cpu_context().refresh()


class CompileTimes(NamedTuple):
    """The seconds spent in numba's compiler."""

    compiling: list[float]
    holding: list[float]
    """With the compiler's lock held, which loading from the cache needs too."""


@contextmanager
def compile_timer() -> Iterator[CompileTimes]:
    """Time the compilation within the block. The result is filled in when the block ends."""
    times = CompileTimes([], [])
    with (
        event.install_timer("numba:compile", times.compiling.append),
        event.install_timer(numba_compat.COMPILER_LOCK_EVENT, times.holding.append),
    ):
        yield times
