"""Runs host code against the emulator's stand-ins for the calls of the `cuda` module."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from kernelscope.engines.core.binding import TimingSample
from kernelscope.engines.core.errors import KernelError
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.returned import Receiver
from kernelscope.engines.cuda import numba_cuda_compat as compat
from kernelscope.engines.cuda.emulator import arrays
from kernelscope.engines.cuda.emulator.arrays import DeviceArray, on_device
from kernelscope.engines.cuda.kernel import (
    EMULATED_TARGET,
    DeviceKernel,
    Launched,
    launches_sent_to,
)
from kernelscope.engines.cuda.launch import Launch
from kernelscope.engines.cuda.ptx.memory import garbage

MOST_PLANNED = 1000
"""A host loop that waits for a result would never end."""


class _Queue:
    """A stream or an event. All work is done as it is queued, so there is never any to wait for."""

    def __init__(self, timing: bool = True) -> None: ...

    def synchronize(self) -> None: ...

    def record(self, stream: object = 0) -> None: ...

    def wait(self, stream: object = 0) -> None: ...

    def query(self) -> bool:
        return True

    def auto_synchronize(self) -> "nullcontext[_Queue]":
        return nullcontext(self)

    def elapsed_time(self, evtend: object) -> float:
        """An emulated run has no time."""
        return math.nan


def _host_array(
    shape: Any,
    dtype: Any = np.float64,
    strides: None = None,
    order: Any = "C",
    **_placement: object,
) -> Array:
    """Pinned, mapped and managed memory. A launch can use any host array."""
    return np.empty(shape, dtype, order)


def emulating(
    launch: Callable[[Launched], None], kernel: DeviceKernel, *shape: Any
) -> Callable[..., None]:
    checked = Launch.checked(*shape)
    return lambda *arguments: launch(Launched(kernel, checked, arguments))


@contextmanager
def emulated_host(
    launch: Callable[[Launched], None] = Launched.emulate, memory: Callable[[int], Array] = garbage
) -> Iterator[None]:
    """Give host code the emulator's device arrays, and hand each of its launches over."""
    streams = "stream", "default_stream", "legacy_default_stream", "per_thread_default_stream"
    host_calls = {
        "device_array": partial(arrays.allocate, memory),
        "device_array_like": partial(arrays.allocate_like, memory),
        "to_device": arrays.to_device,
        "synchronize": lambda: None,
        "event_elapsed_time": _Queue.elapsed_time,
        "pinned": lambda *_arrays: nullcontext(),
        **dict.fromkeys((*streams, "event"), _Queue),
        **dict.fromkeys(("pinned_array", "mapped_array", "managed_array"), _host_array),
        **dict.fromkeys(
            ("pinned_array_like", "mapped_array_like"),
            lambda ary, **_: _host_array(ary.shape, ary.dtype, order=arrays.order_of(ary)),
        ),
    }
    with (
        launches_sent_to(partial(emulating, launch), **host_calls),
        compat.declaring(EMULATED_TARGET),
    ):
        yield


def run_host(
    host: Callable[..., Any],
    given: Sequence[DeviceArray],
    launch: Callable[[Launched], None] = Launched.emulate,
    memory: Callable[[int], Array] = garbage,
) -> Any:
    try:
        with compat.without_gpu(), emulated_host(launch, memory):
            return host(*given)
    except compat.cuda.CudaSupportError as error:
        raise KernelError(
            "the host code made a call that needs a GPU: the emulator has only arrays, copies, "
            "streams and events"
        ) from error


class _Enough(BaseException):
    """Ends a host loop that has planned enough launches."""


def planned_launches(host: Callable[..., None], blanks: Sequence[Array]) -> list[Launched]:
    """What a host function launches while no kernel runs, and so while results stay zero."""
    launches: list[Launched] = []

    def note(launched: Launched) -> None:
        launches.append(launched)
        if len(launches) == MOST_PLANNED:
            raise _Enough

    with suppress(_Enough):
        run_host(host, list(map(on_device, blanks)), note, partial(np.zeros, dtype=np.uint8))
    return launches


class EmulatedBinding:
    """A host function with its arrays, to run in the emulator."""

    emulated = True

    def __init__(
        self,
        host: Callable[..., Any],
        inputs: Sequence[Array],
        out: Array,
        receiver: Receiver | None = None,
    ) -> None:
        self._receiver = receiver or Receiver(out)
        self._host, self._arrays = host, (*inputs, out)

    def run(self, inspected: bool = False) -> None:
        # A kernel works on the caller's own memory, so that the picture fills in as it runs.
        writable = (each if each.flags.writeable else each.copy() for each in self._arrays)
        self._receiver.prepare()
        self._receiver.receive(run_host(self._host, list(map(on_device, writable))))

    def time(self, loops: int) -> TimingSample:
        raise KernelError("an emulated run has no time")
