"""Runs and times a host function on a real GPU."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kernelscope.engines import control
from kernelscope.engines.binding import Sample, Transfers
from kernelscope.engines.cuda import adapter
from kernelscope.engines.cuda.adapter import Kernel, cuda
from kernelscope.engines.cuda.launch import Launch
from kernelscope.engines.image import Array


class _Scratch:
    """Hands a host function the same device arrays on each run, so that timing its kernels does
    not time the allocator."""

    def __init__(self) -> None:
        self._allocate = cuda.device_array
        self._arrays: dict[tuple[int, str], Any] = {}
        self._asked = 0
        self.seconds = 0.0

    def rewind(self) -> None:
        self._asked = 0

    def device_array(self, *arguments: Any, **keywords: Any) -> Any:
        self._asked += 1
        key = self._asked, repr((arguments, keywords))
        if key not in self._arrays:
            start = time.perf_counter()
            self._arrays[key] = self._allocate(*arguments, **keywords)
            self.seconds += time.perf_counter() - start
        return self._arrays[key]


def _configure(kernel: Kernel, *shape: Any) -> Callable[..., None]:
    control.checkpoint()
    Launch.checked(*shape)  # The driver would only say "invalid value".
    return adapter.configure_on_gpu(kernel, *shape)


@contextmanager
def _events(seconds: list[float]) -> Iterator[None]:
    """Append the device's time for the work that the body queues."""
    start, stop = cuda.event(), cuda.event()
    start.record()
    yield
    stop.record()
    stop.synchronize()
    seconds.append(start.elapsed_time(stop) / 1000)


class GpuBinding:
    emulated = False

    def __init__(self, host: Callable[..., None], inputs: Sequence[Array], out: Array) -> None:
        self._host, self._inputs, self._out = host, inputs, out

    def run(self, inspected: bool = False) -> None:
        on_device = [cuda.to_device(array) for array in self._inputs]
        out = cuda.to_device(self._out, copy=inspected)
        with adapter.intercepted(_configure):
            self._host(*on_device, out)
        cuda.synchronize()
        out.copy_to_host(self._out)
        if inspected:
            for device_array, array in zip(on_device, self._inputs, strict=True):
                device_array.copy_to_host(array)

    def time(self, loops: int) -> Sample:
        cuda.synchronize()
        start = time.perf_counter()
        arrays = [cuda.device_array(a.shape, a.dtype) for a in (*self._inputs, self._out)]
        allocate = time.perf_counter() - start
        arrays[-1].copy_to_device(self._out)  # The poison, which is no part of a real run.
        seconds: list[float] = []
        with _events(seconds):
            for device_array, array in zip(arrays, self._inputs, strict=False):
                device_array.copy_to_device(array)
        scratch = _Scratch()
        launchers: dict[object, Callable[..., None]] = {}

        def configure(kernel: Kernel, *shape: Any) -> Callable[..., None]:
            key = kernel, repr(shape)
            if key not in launchers:
                launchers[key] = _configure(kernel, *shape)
            return launchers[key]

        with adapter.intercepted(configure, device_array=scratch.device_array):
            self._host(*arrays)
            with _events(seconds):
                for _ in range(loops):
                    scratch.rewind()
                    self._host(*arrays)
        with _events(seconds):
            arrays[-1].copy_to_host(self._out)
        upload, kernels, download = seconds
        return Sample(
            kernels / loops, None, Transfers(allocate + scratch.seconds, upload, download)
        )
