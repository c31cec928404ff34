"""Times the kernels that a host function launches, without the host's own work between them.

Python takes longer to launch a short kernel than the GPU takes to run it, so two events around the
function would mostly time Python. Here the launches are queued behind a kernel that holds the
device, and then run back to back. A call that waits for the device, such as a copy to the host,
ends one such batch, and the next launch starts another. The time is the sum over the batches.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from kernelscope.engines.core.binding import TimingSample, Transfers
from kernelscope.engines.core.image import Array
from kernelscope.engines.cuda import numba_cuda_compat as compat
from kernelscope.engines.cuda.numba_cuda_compat import DriverCall, cuda

MAX_LOOPS = 50
HOST_SECONDS = 0.01
"""A function is repeated only as often as fits in this much host time."""
BATCH_LAUNCHES = 128
"""The most launches in a batch. The driver's queue holds more, and blocks the host when full."""
LINK_SECONDS = 2e-9
"""The least time of one iteration of `hold`: four cycles. A hold that is too short is retried."""
SHORTEST_HOLD, LONGEST_HOLD = 2e-4, 0.1
"""Bounds on a hold's seconds. The longest stays under a 2 s watchdog even at idle clocks."""
HOLD_MARGINS = 2, 4, 8
"""For each attempt, the hold's length as a multiple of the host's time to queue the batch."""


@cuda.jit
def hold(links: int, sink: Array) -> None:
    """Keep the device busy with a chain of dependent multiply-adds."""
    value = sink[0]
    for _ in range(links):
        value = value * np.float32(0.5) + np.float32(1)
    sink[0] = value


class _Pass:
    """One timed pass over a host function. It observes the driver calls, and forms the batches."""

    def __init__(self, sink: Any, holds: Sequence[float], is_foreign: bool) -> None:
        """`holds` has the seconds to hold each batch for. It is empty for a dry run."""
        self._sink, self._holds = sink, holds
        self.is_foreign = is_foreign
        """Whether a library such as CuPy queues work unobserved, so a batch must stay open."""
        self.device_seconds = 0.0
        self.queueing_seconds: list[float] = []
        """The host's time for each batch."""
        self.blocked_seconds: dict[DriverCall, float] = defaultdict(float)
        self.seconds = self._own_seconds = 0.0
        """The wall-clock time of the pass, and the part of it that is the timer's own."""
        self.was_held = bool(holds)
        """Whether every batch was fully queued before the device started on it."""
        self._start, self._stop = cuda.event(), cuda.event()
        self._opened_at: float | None = None
        self._launches = 0
        self._is_own_call = False

    def run(self, work: Callable[[], object], loops: int) -> None:
        with cuda.defer_cleanup(), compat.observed(self._observe):
            start = time.perf_counter()
            if self.is_foreign:
                self._open()
            for _ in range(loops):
                work()
            self._close()
            self.seconds = time.perf_counter() - start

    @property
    def host_seconds(self) -> float:
        """The time in which the host function was not waiting."""
        return self.seconds - self._own_seconds - sum(self.blocked_seconds.values())

    @contextmanager
    def _observe(self, call: DriverCall) -> Iterator[None]:
        if self._is_own_call:
            yield
        elif call is DriverCall.QUEUE:
            if self._launches == BATCH_LAUNCHES:
                self._close()
            self._open()
            self._launches += 1
            yield
        elif call is DriverCall.EXPORT:
            self.is_foreign = True
            self._open()
            yield
        else:
            self._close()
            start = time.perf_counter()
            yield
            self.blocked_seconds[call] += time.perf_counter() - start
            if self.is_foreign:
                self._open()

    @contextmanager
    def _unobserved(self) -> Iterator[None]:
        self._is_own_call, start = True, time.perf_counter()
        try:
            yield
        finally:
            self._is_own_call = False
            self._own_seconds += time.perf_counter() - start

    def _open(self) -> None:
        if self._opened_at is not None:
            return
        with self._unobserved():
            if self._holds:
                seconds = self._holds[min(len(self.queueing_seconds), len(self._holds) - 1)]
                compat.configure_on_gpu(hold, 1, 1)(int(seconds / LINK_SECONDS), self._sink)
            self._start.record()
        self._opened_at = time.perf_counter()

    def _close(self) -> None:
        if self._opened_at is None:
            return
        with self._unobserved():
            self._stop.record()
            self.was_held &= not self._start.query()
            self.queueing_seconds.append(time.perf_counter() - self._opened_at)
            self._stop.synchronize()
            self.device_seconds += self._start.elapsed_time(self._stop) / 1000
        self._opened_at, self._launches = None, 0


def time_kernels(work: Callable[[], object], loops: int, is_foreign: bool = False) -> TimingSample:
    """The device's time for one call of `work`, as a mean over at most `loops` calls.

    The transfers are those that `work` itself makes. Where no hold outlasts the host, because it
    computes for long between launches or waits for the device unseen, the sample says so.
    `is_foreign` is for work that another library does on arrays of its own.
    """
    sink = cuda.to_device(np.zeros(1, np.float32))
    rehearsal = first = _Pass(sink, (), is_foreign)
    first.run(work, 1)
    if not first.device_seconds:  # It did everything on the host.
        return TimingSample(first.seconds, None, Transfers(0, 0, 0), includes_host=True)
    is_foreign, allocating = first.is_foreign, first.blocked_seconds[DriverCall.ALLOCATE]
    loops = min(loops, MAX_LOOPS, 1 + int(HOST_SECONDS / (first.seconds - allocating)))
    if loops > 1 or is_foreign:
        rehearsal = _Pass(sink, (), is_foreign)
        rehearsal.run(work, loops)
    copies = (first.blocked_seconds[each] for each in (DriverCall.UPLOAD, DriverCall.DOWNLOAD))
    transfers = Transfers(allocating, *copies)._replace(host=rehearsal.host_seconds / loops)
    last = rehearsal
    for margin in HOLD_MARGINS:
        wanted = (SHORTEST_HOLD + margin * each for each in last.queueing_seconds)
        last = _Pass(sink, [min(each, LONGEST_HOLD) for each in wanted], is_foreign)
        last.run(work, loops)
        if last.was_held:
            return TimingSample(last.device_seconds / loops, None, transfers)
        if max(last.queueing_seconds, default=0) > LONGEST_HOLD:
            break
    # A hold that was too short hid some host time. The dry run measured all of it.
    outside = transfers.host - sum(rehearsal.queueing_seconds) / loops
    seconds = rehearsal.device_seconds / loops
    return TimingSample(seconds, None, transfers._replace(host=outside), includes_host=True)


def median_sample(
    work: Callable[[], object], loops: int, rounds: int, is_foreign: bool = False
) -> TimingSample:
    """The median of `rounds` timings."""
    samples = [time_kernels(work, loops, is_foreign) for _ in range(rounds)]
    return sorted(samples, key=lambda each: each.wall)[(rounds - 1) // 2]


def transfer_seconds(transfer: Callable[[], object]) -> float:
    """The device's time for copies to or from the host."""
    start, stop = cuda.event(), cuda.event()
    start.record()
    transfer()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) / 1000
