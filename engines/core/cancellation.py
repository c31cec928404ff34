"""Cancellation and progress, through a few shared integers (the control cells).

They are an array, so that compiled code can use them and another process can share them.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from kernelscope.engines.core.image import Array

STOP, DONE, TOTAL, COMPILING, COMPILED, DIES_WITH_PARENT = range(6)
"""COMPILED counts functions. A compute process sets DIES_WITH_PARENT once it is sure to end with
its parent."""
SIZE = 6

_cells: Array = np.zeros(SIZE, np.int64)
_deadline = ContextVar("deadline", default=math.inf)
"""The CPU-time deadline of `at_most`, per thread."""


class Stopped(BaseException):
    """The work was asked to stop. A kernel's own `except Exception` must not swallow it."""


class _Overdue(BaseException):
    """Raised at a checkpoint once the deadline of `at_most` has passed."""


@contextmanager
def at_most(seconds: float) -> Iterator[None]:
    """Abandon the block at its first checkpoint after this much CPU time."""
    earlier = _deadline.set(time.process_time() + seconds)
    try:
        yield
    except _Overdue:
        pass
    finally:
        _deadline.reset(earlier)


def control_cells() -> Array:
    """The control cells, for a compiled kernel to pass to `stop_asked`."""
    return _cells


def share(shared: Array) -> None:
    """Use these cells, which the parent process shares."""
    global _cells
    _cells = shared


def checkpoint() -> None:
    """Raise Stopped if the run was cancelled. Long work calls this every few milliseconds."""
    if _cells[STOP]:
        raise Stopped
    if (deadline := _deadline.get()) < math.inf and time.process_time() > deadline:
        raise _Overdue


def report(done: int, total: int) -> None:
    """Report the current pass's progress, and raise Stopped if the run was cancelled."""
    _cells[DONE] = done
    _cells[TOTAL] = total
    checkpoint()
