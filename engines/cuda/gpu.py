"""Runs and times a host function on a real GPU."""

import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from kernelscope.engines import control
from kernelscope.engines.binding import Sample, Transfers
from kernelscope.engines.cuda import adapter
from kernelscope.engines.cuda.adapter import Kernel, cuda
from kernelscope.engines.cuda.failures import explained
from kernelscope.engines.cuda.launch import Launch
from kernelscope.engines.cuda.limits import MAX_REGISTERS_PER_BLOCK
from kernelscope.engines.errors import KernelError, OutOfBounds
from kernelscope.engines.image import Array

MAX_LOOPS = 50
"""The launches of one sample must all fit in the driver's queue."""
LINK_SECONDS = 1e-9
"""Less than any GPU needs for one link of `hold`'s chain, which is at least four cycles."""
LONGEST_HOLD = 0.02
GUARD, GUARD_BYTES = 0xA5, 2**20


@cuda.jit
def hold(links: int, sink: Array) -> None:
    """Keep the device busy while the host queues the timed launches. Launching from Python takes
    longer than a short kernel does, and the events would count the gaps."""
    value = sink[0]
    for _ in range(links):
        value = value * np.float32(0.5) + np.float32(1)
    sink[0] = value


class _Replay:
    """Gives a host function the same launchers and device arrays on each run, so that timing its
    kernels does not time the allocator, or uploads of the same constants."""

    def __init__(self, configure: Callable[..., Any]) -> None:
        self._configure = configure
        self._allocate, self._upload = cuda.device_array, cuda.to_device
        self._made: dict[object, Any] = {}
        self._asked = 0
        self.allocate_seconds = self.upload_seconds = 0.0

    def run(self, host: Callable[..., None], arrays: Sequence[Any]) -> None:
        self._asked = 0
        host(*arrays)

    def configure(self, kernel: Kernel, *shape: Any) -> Any:
        if (key := (kernel, repr(shape))) not in self._made:
            self._made[key] = self._configure(kernel, *shape)
        return self._made[key]

    def device_array(self, *arguments: Any, **keywords: Any) -> Any:
        self._asked += 1
        if (key := (self._asked, repr((arguments, keywords)))) not in self._made:
            start = time.perf_counter()
            self._made[key] = self._allocate(*arguments, **keywords)
            self.allocate_seconds += time.perf_counter() - start
        return self._made[key]

    def device_array_like(self, ary: Any, stream: object = 0) -> Any:
        return self.device_array(ary.shape, ary.dtype)

    def to_device(self, array: Any, *arguments: Any, **keywords: Any) -> Any:
        if not isinstance(array, np.ndarray) or arguments or keywords:
            return self._upload(array, *arguments, **keywords)
        self._asked += 1
        if (key := (self._asked, array.shape, array.dtype, array.tobytes())) not in self._made:
            start = time.perf_counter()
            self._made[key] = self._upload(array.copy()), self._upload(array.copy())
            self.upload_seconds += (time.perf_counter() - start) / 2
        fresh, working = self._made[key]
        if array.flags.writeable:  # A kernel may have changed it, as it does a counter.
            working.copy_to_device(fresh)
        return working


def _configure(max_registers: int | None, kernel: Kernel, *shape: Any) -> Callable[..., None]:
    """The driver's own refusals name no limit."""
    control.checkpoint()
    checked = Launch.checked(*shape)
    threads, capped = checked.threads_per_block, adapter.capped(kernel, max_registers)
    launcher = adapter.configure_on_gpu(capped, checked.grid, checked.block, *shape[2:])

    def launch(*arguments: object) -> None:
        try:
            launcher(*arguments)
        except Exception as error:
            if not re.search("LAUNCH_OUT_OF_RESOURCES|too many resources", str(error)):
                raise
            raise KernelError(
                f"{threads} threads of {kernel.__name__} need more than the limit of "
                f"{MAX_REGISTERS_PER_BLOCK:,} registers per block: use a smaller block, "
                "or max-registers"
            ) from error

    return launch


@contextmanager
def events(seconds: list[float]) -> Iterator[None]:
    """Append the device's time for the work that the body queues."""
    start, stop = cuda.event(), cuda.event()
    start.record()
    yield
    stop.record()
    stop.synchronize()
    seconds.append(start.elapsed_time(stop) / 1000)


def new_sink() -> Any:
    """For `hold` to write to."""
    return cuda.to_device(np.zeros(1, np.float32))


def device_seconds(work: Callable[[], object], loops: int, sink: Any) -> float:
    """The device's time for what one call queues, without the gaps that Python leaves."""
    seconds: list[float] = []
    start = time.perf_counter()
    work()
    queueing = loops * (time.perf_counter() - start)
    adapter.configure_on_gpu(hold, 1, 1)(int(min(queueing, LONGEST_HOLD) / LINK_SECONDS), sink)
    with events(seconds):
        for _ in range(loops):
            work()
    return seconds[0] / loops


def median_device_seconds(work: Callable[[], object], loops: int, rounds: int) -> float:
    """For work that has run once already."""
    return statistics.median(device_seconds(work, loops, new_sink()) for _ in range(rounds))


class GpuBinding:
    emulated = False

    def __init__(
        self,
        host: Callable[..., None],
        inputs: Sequence[Array],
        out: Array,
        max_registers: int | None = None,
    ) -> None:
        # NumPy allows any stride on an axis of length 1. numba-cuda's ravel does not.
        *self._inputs, self._out = (each.reshape(-1).reshape(each.shape) for each in (*inputs, out))
        self._host, self._configure = host, partial(_configure, max_registers)

    @explained()
    def run(self, inspected: bool = False) -> None:
        on_device = [cuda.to_device(array) for array in self._inputs]
        size = self._out.size
        if inspected:  # With a guard after it, which a write past the end would spoil.
            guard = np.full(GUARD_BYTES, GUARD, np.uint8).view(self._out.dtype)
            memory = cuda.to_device(np.concatenate([self._out.reshape(-1), guard]))
        else:
            memory = cuda.device_array(size, self._out.dtype)
        out = memory[:size].reshape(self._out.shape)
        with adapter.intercepted(self._configure):
            self._host(*on_device, out)
        cuda.synchronize()
        out.copy_to_host(self._out)
        if inspected:
            for device_array, array in zip(on_device, self._inputs, strict=True):
                device_array.copy_to_host(array)
            if (memory[size:].copy_to_host().view(np.uint8) != GUARD).any():
                raise OutOfBounds("it wrote past the end of its output")

    @explained()
    def time(self, loops: int) -> Sample:
        cuda.synchronize()
        start = time.perf_counter()
        arrays = [cuda.device_array(a.shape, a.dtype) for a in (*self._inputs, self._out)]
        allocate = time.perf_counter() - start
        arrays[-1].copy_to_device(self._out)  # The poison, which is no part of a real run.
        seconds: list[float] = []
        with events(seconds):
            for device_array, array in zip(arrays, self._inputs, strict=False):
                device_array.copy_to_device(array)
        replay, sink = _Replay(self._configure), new_sink()
        with adapter.intercepted(
            replay.configure,
            device_array=replay.device_array,
            device_array_like=replay.device_array_like,
            to_device=replay.to_device,
        ):
            kernels = device_seconds(
                partial(replay.run, self._host, arrays), min(loops, MAX_LOOPS), sink
            )
        with events(seconds):
            arrays[-1].copy_to_host(self._out)
        upload, download = seconds
        transfers = Transfers(
            allocate + replay.allocate_seconds, upload + replay.upload_seconds, download
        )
        return Sample(kernels, None, transfers)
