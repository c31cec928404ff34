"""Holds other code's threads to the `threads` knob: numba's `prange`, OpenMP, BLAS and OpenCV."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

from kernelscope.engines.core.host import environment_kept
from kernelscope.engines.core.knobs import CORES, THREADS
from kernelscope.engines.cpu import numba_compat, tbb

with environment_kept("KMP_DUPLICATE_LIB_OK"):
    from threadpoolctl import ThreadpoolController

_Undo = Callable[[], object]


class _Locks:
    """This module's locks. A forked child gets new ones, since their holders do not exist there."""

    def __init__(self) -> None:
        self.changing = threading.RLock()
        self.workqueue = threading.RLock()
        """numba's workqueue layer aborts on concurrent launches."""
        self.opencv = threading.RLock()
        """OpenCV's pool cannot be resized while it runs."""


_locks = _Locks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: vars(_locks).update(vars(_Locks())))


class _ProcessWide:
    """A setting that all threads share. Blocks that change it may overlap, and end in any order."""

    def __init__(self) -> None:
        self._changes: list[Callable[[], _Undo]] = []
        self._undo: _Undo | None = None

    def _apply_latest(self) -> None:
        if self._undo:
            self._undo()
        self._undo = self._changes[-1]() if self._changes else None

    @contextmanager
    def changed(self, change: Callable[[], _Undo]) -> Iterator[None]:
        try:
            with _locks.changing:
                self._changes.append(change)
                self._apply_latest()
            yield
        finally:
            with _locks.changing:
                self._changes.remove(change)
                self._apply_latest()


_numba_limit, _blas_threads = _ProcessWide(), _ProcessWide()


def start_numba_pool(size: int | None = None) -> None:
    """Start the pool of `prange` loops, on TBB where possible, unless the program has done so."""
    tbb.load()
    numba_compat.start_pool(size)


@contextmanager
def prange_on(threads: int, chunk: int | None = None) -> Iterator[None]:
    """Run this thread's `prange` loops on `threads` threads, `chunk` iterations at a time."""
    start_numba_pool()
    if (fixed := numba_compat.fixed_pool_size()) and threads > fixed:
        warnings.warn(
            f"numba's pool cannot grow here, so prange loops get {fixed} of {threads} threads: "
            f"set NUMBA_NUM_THREADS={threads} before importing numba",
            stacklevel=1,
        )
        threads = fixed
    with ExitStack() as limits:
        if fixed:
            limits.enter_context(_locks.workqueue)
        raising = partial(numba_compat.raise_thread_limit, fixed or THREADS.high)
        limits.enter_context(_numba_limit.changed(raising))
        limits.enter_context(numba_compat.loop_schedule(threads, chunk or 0))
        if threads > CORES:
            limits.enter_context(tbb.oversubscribed(threads))
        yield


_pools_of: dict[int, tuple[Callable[..., Any], Any, Any]] = {}
"""By a function's id: the function, which keeps that id taken, and the OpenMP and BLAS pools."""


def _find_pools() -> tuple[Any, Any]:
    loaded = ThreadpoolController()
    return loaded.select(user_api="openmp"), loaded.select(user_api="blas")


@contextmanager
def libraries_on(threads: int, function: Callable[..., Any]) -> Iterator[None]:
    """Limit the OpenMP and BLAS libraries that `function` may call."""
    # Finding them takes a millisecond, so that is done only around a function's first run,
    # which may load more of them.
    known = _pools_of.get(id(function))
    openmp, blas = known[1:] if known else _find_pools()
    with (
        openmp.limit(limits=threads),  # OpenMP has a count for each thread.
        _blas_threads.changed(lambda: blas.limit(limits=threads).restore_original_limits),
    ):
        yield
    if not known:
        _pools_of[id(function)] = function, *_find_pools()


def blas_on(threads: int) -> AbstractContextManager[None]:
    """NumPy's BLAS under the `threads` knob, for the `library` variants."""
    return libraries_on(threads, blas_on)


@contextmanager
def opencv_on(threads: int) -> Iterator[Any]:
    """OpenCV under the `threads` knob, for the `library` variants."""
    with environment_kept("LD_LIBRARY_PATH", "PATH"):
        import cv2

    with _locks.opencv:
        usual = cv2.getNumThreads()
        cv2.setNumThreads(threads)
        try:
            yield cv2
        finally:
            cv2.setNumThreads(usual)
