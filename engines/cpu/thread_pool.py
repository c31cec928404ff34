"""Runs a kernel's ranges of rows on several threads: TBB's, or else Python's.

TBB's threads call the kernel by its address. Compiling the kernel a second time with
`parallel=True` would double the wait, and the two forms would share one cache entry.
"""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kernelscope.engines.core import cancellation
from kernelscope.engines.core.cancellation import DONE, STOP, TOTAL
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CORES, THREADS
from kernelscope.engines.cpu import numba_compat, tbb
from kernelscope.engines.cpu.decorators import compile_cached, kernel
from kernelscope.engines.cpu.intrinsics import atomic_load, fetch_add

_ARRIVALS, _FAILURES = range(2)
_SPACING = 8
"""A loop's counters are those two, then the chunks taken of each part, a cache line apart."""
_WORD = ir.IntType(64)
_RELAY = ir.FunctionType(ir.IntType(1), [_WORD] * 4)
"""A trampoline of (start, stop, unused, job), which returns whether the kernel raised.
The job comes last so that a relay is also a valid task for numba's threading layer."""


class Schedule(NamedTuple):
    """How a loop's rows are shared out. Each thread takes one chunk at a time."""

    rows: int
    chunk: int
    max_rows: int
    """The most that one call of the kernel covers."""
    threads: int


@intrinsic
def _pack(_typing: Any, _address: Any, arguments: Any) -> Any:
    """Put a kernel's address and arguments on the stack as a job, and build a relay that runs it.

    The loop over chunks then sees two integers, whatever the kernel, and is compiled only once.
    """
    parameters = (types.intp, types.intp, *arguments)
    addresses = types.UniTuple(types.intp, 2)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        job = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, values))
        relay = ir.Function(builder.module, _RELAY, builder.module.get_unique_name("relay"))
        relay.linkage = "internal"
        inner = ir.IRBuilder(relay.append_basic_block())
        stored = inner.load(inner.inttoptr(relay.args[-1], job.type), typ=job.allocated_type)
        address, packed = cgutils.unpack_tuple(inner, stored)
        given = [*relay.args[:2], *cgutils.unpack_tuple(inner, packed)]
        inner.ret(numba_compat.emit_call(context, inner, address, parameters, given))
        pair = [builder.ptrtoint(pointer, _WORD) for pointer in (relay, job)]
        return context.make_tuple(builder, addresses, pair)

    return addresses(types.intp, arguments), generate


@intrinsic
def _call(_typing: Any, _relay: Any, _start: Any, _stop: Any, _job: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        relay, start, stop, job = values
        return builder.call(builder.inttoptr(relay, _RELAY.as_pointer()), [start, stop, stop, job])

    return types.boolean(*[types.intp] * 4), generate


@intrinsic
def _fork_join(_typing: Any, pool: Any, _relay: Any, _job: Any, _threads: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        numba_compat.emit_fork_join(builder, cgutils.unpack_tuple(builder, values[0]), *values[1:])

    return types.none(pool, *[types.intp] * 3), generate


@kernel
def _take_chunks(
    _start: int,
    _stop: int,
    relay: int,
    job: int,
    schedule: tuple[int, ...],
    counters: Array,
    cells: Array,
) -> None:
    """Work through this thread's own part of the chunks, then help with the others' parts.

    So a thread meets the same rows in each pass and each run, and finds them in its own cache.
    """
    rows, chunk, max_rows, threads = schedule
    chunks, own = (rows + chunk - 1) // chunk, fetch_add(counters, _ARRIVALS, 1)
    start = end = visited = 0
    while visited < threads and not atomic_load(cells, STOP):
        if start == end:
            part = (own + visited) % threads
            number = chunks * part // threads + fetch_add(counters, _SPACING * (part + 1), 1)
            if number >= chunks * (part + 1) // threads:
                visited += 1
                continue
            start, end = number * chunk, min(number * chunk + chunk, rows)
        stop = min(start + max_rows, end)
        if _call(relay, start, stop, job):
            fetch_add(counters, _FAILURES, 1)
        fetch_add(cells, DONE, stop - start)
        start = stop


@compile_cached
def _launch(
    addresses: tuple[int, ...],
    arguments: tuple[Any, ...],
    schedule: tuple[int, ...],
    counters: Array,
    cells: Array,
) -> int:
    relay, job = _pack(addresses[0], arguments)
    relay, job = _pack(addresses[1], (relay, job, schedule, counters, cells))
    _fork_join(addresses[2:], relay, job, schedule[-1])
    return int(counters[_FAILURES])


_SHARED = types.UniTuple(types.intp, len(Schedule._fields)), types.int64[::1], types.int64[::1]
_launchers: dict[tuple[Any, ...], Callable[..., int]] = {}


def _address_of(function: Any, *arguments: Any) -> int:
    signature = (types.intp, types.intp, *arguments)
    function.compile(signature)
    return numba_compat.native_address(function.overloads[signature])


def _launcher(function: Any, arguments: tuple[object, ...]) -> Callable[..., int]:
    """`_launch`, bound to the addresses of code that was compiled for exactly these arguments."""
    # numba.typeof takes tens of microseconds, so it is asked once for each kind of call.
    kinds = [
        (each.dtype, each.ndim, each.flags.num) if isinstance(each, np.ndarray) else type(each)
        for each in arguments
    ]
    if (launcher := _launchers.get(key := (function, *kinds))) is None:
        packed = numba.typeof(arguments)
        taker = _address_of(_take_chunks, types.intp, types.intp, *_SHARED)
        addresses = _address_of(function, *packed), taker, *_tbb_entry_points()
        launch = _launch.compile((numba.typeof(addresses), packed, *_SHARED))
        launcher = _launchers[key] = functools.partial(launch, addresses)
    return launcher


@functools.cache
def _tbb_entry_points() -> tuple[int, ...]:
    return numba_compat.start_tbb_layer() if tbb.load() else ()


def pool_name() -> str:
    return "TBB" if _tbb_entry_points() else "Python's threads"


@functools.cache
def _executor(_process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(THREADS.high, "kernelscope")


def _on_python_threads(function: Any, arguments: tuple[object, ...], schedule: Schedule) -> bool:
    """Each thread takes the next free chunk. Kernels release the interpreter lock."""
    rows, chunk, max_rows, threads = schedule
    firsts, cells = iter(range(0, rows, chunk)), cancellation.control_cells()

    def take_chunks() -> bool:
        for first in firsts:
            end = min(first + chunk, rows)
            for start in range(first, end, max_rows):
                if cells[STOP]:
                    return False
                try:
                    function(start, stop := min(start + max_rows, end), *arguments)
                except numba.NumbaError:
                    raise
                except Exception:
                    return True
                cells[DONE] += stop - start
        return False

    helpers = [_executor(os.getpid()).submit(take_chunks) for _ in range(threads - 1)]
    try:
        failed = take_chunks()
    finally:
        started = [each for each in helpers if not each.cancel()]
        wait(started)
    return failed or any(each.result() for each in started)


def run_in_parallel(function: Any, arguments: tuple[object, ...], schedule: Schedule) -> bool:
    """Call `function(start, stop, *arguments)` on all the rows. Returns whether a call raised."""
    cells = cancellation.control_cells()
    cells[DONE], cells[TOTAL] = 0, schedule.rows
    if not _tbb_entry_points():
        return _on_python_threads(function, arguments, schedule)
    counters = np.zeros(_SPACING * (schedule.threads + 1), np.int64)
    launch, shared = _launcher(function, arguments), (schedule, counters, cells)
    if schedule.threads <= CORES:
        return bool(launch(arguments, *shared))
    with tbb.oversubscribed(schedule.threads):
        return bool(launch(arguments, *shared))
