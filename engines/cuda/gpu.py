"""Runs and times a host function on a real GPU."""

import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from kernelscope.engines.core import cancellation
from kernelscope.engines.core.binding import TimingSample, Transfers
from kernelscope.engines.core.errors import KernelError, OutOfBounds
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.returned import Delivery, Receiver, is_on_device
from kernelscope.engines.cuda.failures import driver_errors_explained
from kernelscope.engines.cuda.kernel import DeviceKernel, launches_sent_to
from kernelscope.engines.cuda.kernel_timer import time_kernels, transfer_seconds
from kernelscope.engines.cuda.launch import Launch
from kernelscope.engines.cuda.numba_cuda_compat import cuda

GUARD, GUARD_BYTES = 0xA5, 2**20


class _Reuse:
    """Caches a host function's launchers, scratch arrays and constants between runs.

    Allocating or uploading waits for the device, which would split a timing into more batches.
    """

    def __init__(self, configure: Callable[..., Any]) -> None:
        self._configure = configure
        self._allocate, self._upload = cuda.device_array, cuda.to_device
        self._made: dict[object, Any] = {}
        self._asked = 0
        self.returned: Any = None
        """What the latest run returned."""

    def run(self, host: Callable[..., Any], arrays: Sequence[Any]) -> None:
        self._asked = 0
        self.returned = host(*arrays)

    def configure(self, kernel: DeviceKernel, *shape: Any) -> Any:
        if (key := (kernel, repr(shape))) not in self._made:
            self._made[key] = self._configure(kernel, *shape)
        return self._made[key]

    def device_array(self, *arguments: Any, **keywords: Any) -> Any:
        self._asked += 1
        if (key := (self._asked, repr((arguments, keywords)))) not in self._made:
            self._made[key] = self._allocate(*arguments, **keywords)
        return self._made[key]

    def device_array_like(self, ary: Any, stream: object = 0) -> Any:
        return self.device_array(ary.shape, ary.dtype)

    def to_device(self, array: Any, *arguments: Any, **keywords: Any) -> Any:
        # A kernel may have changed the copy of a writeable array, as it does a counter's.
        if not isinstance(array, np.ndarray) or array.flags.writeable or arguments or keywords:
            return self._upload(array, *arguments, **keywords)
        self._asked += 1
        if (key := (self._asked, array.shape, array.dtype, array.tobytes())) not in self._made:
            self._made[key] = self._upload(array)
        return self._made[key]


def on_gpu(max_registers: int | None, kernel: DeviceKernel, *shape: Any) -> Callable[..., None]:
    """Check a launch against the limits first, since the driver's errors name none."""
    cancellation.checkpoint()
    checked = Launch.checked(*shape)
    threads, stream = checked.threads_per_block, shape[2] if len(shape) > 2 else 0
    launcher = kernel.on_gpu(checked, stream, max_registers)

    def launch(*arguments: object) -> None:
        try:
            launcher(*arguments)
        except Exception as error:
            if not re.search("LAUNCH_OUT_OF_RESOURCES|too many resources", str(error)):
                raise
            raise KernelError(
                f"{threads} threads of {kernel.name} need more registers than this GPU "
                "allows a block: use a smaller block, or max-registers"
            ) from error

    return launch


class GpuBinding:
    """A host function with its arrays, which are copied to the GPU and back for each run."""

    emulated = False

    def __init__(
        self,
        host: Callable[..., Any],
        inputs: Sequence[Array],
        out: Array,
        max_registers: int | None = None,
        receiver: Receiver | None = None,
    ) -> None:
        # NumPy allows any stride on an axis of length 1. numba-cuda's ravel does not.
        *self._inputs, self._out = (each.reshape(-1).reshape(each.shape) for each in (*inputs, out))
        self._host, self._configure = host, partial(on_gpu, max_registers)
        self._receiver = receiver or Receiver(out)

    def _download(self, out: Any, returned: Any) -> float:
        """Fetch the output from `out`, or from what was returned. Gives the copy's seconds."""
        seconds, receiver = 0.0, self._receiver
        if receiver.delivery is not Delivery.RETURNS:
            seconds = transfer_seconds(partial(out.copy_to_host, self._out))
        if not receiver.is_output(returned):
            return seconds
        if not is_on_device(returned):  # Its download was part of the host function.
            receiver.store(returned)
            return 0.0
        array = returned if hasattr(returned, "copy_to_host") else cuda.as_cuda_array(returned)
        fetched: list[Array] = []
        seconds = transfer_seconds(lambda: fetched.append(array.copy_to_host()))
        receiver.store(fetched[0])
        return seconds

    @driver_errors_explained()
    def run(self, inspected: bool = False) -> None:
        on_device = [cuda.to_device(array) for array in self._inputs]
        size = self._out.size
        self._receiver.prepare()
        if inspected or self._receiver.delivery is Delivery.EITHER:
            # A guard region follows it, to detect writes past the end.
            guard = np.full(GUARD_BYTES, GUARD, np.uint8).view(self._out.dtype)
            memory = cuda.to_device(np.concatenate([self._out.reshape(-1), guard]))
        else:
            memory = cuda.device_array(size, self._out.dtype)
        out = memory[:size].reshape(self._out.shape)
        with launches_sent_to(self._configure):
            returned = self._host(*on_device, out)
        cuda.synchronize()
        if self._receiver.delivery is Delivery.FILLS:
            out.copy_to_host(self._out)
        else:
            self._download(out, returned)
        if inspected:
            for device_array, array in zip(on_device, self._inputs, strict=True):
                device_array.copy_to_host(array)
            if (memory[size:].copy_to_host().view(np.uint8) != GUARD).any():
                raise OutOfBounds("it wrote past the end of its output")

    @driver_errors_explained()
    def time(self, loops: int) -> TimingSample:
        cuda.synchronize()
        self._receiver.prepare()
        takes_out = self._receiver.delivery is not Delivery.RETURNS
        start = time.perf_counter()
        arrays = [cuda.device_array(a.shape, a.dtype) for a in self._inputs]
        out = cuda.device_array(self._out.shape, self._out.dtype) if takes_out else None
        allocate = time.perf_counter() - start
        if out is not None:
            out.copy_to_device(self._out)  # Upload the poisoned output, which is not timed.

        def upload_inputs() -> None:
            for device_array, array in zip(arrays, self._inputs, strict=False):
                device_array.copy_to_device(array)

        upload, reuse = transfer_seconds(upload_inputs), _Reuse(self._configure)
        with launches_sent_to(
            reuse.configure,
            device_array=reuse.device_array,
            device_array_like=reuse.device_array_like,
            to_device=reuse.to_device,
        ):
            sample = time_kernels(partial(reuse.run, self._host, [*arrays, out]), loops)
        download = self._download(out, reuse.returned)
        parts = zip(Transfers(allocate, upload, download), sample.transfers or (), strict=True)
        return sample._replace(transfers=Transfers(*map(sum, parts)))
