"""Microbenchmarks for the GPU's peak rates. They need a real GPU."""

import functools
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelscope.engines.core.ceilings import GpuCeilings
from kernelscope.engines.core.errors import KernelError
from kernelscope.engines.core.image import Array
from kernelscope.engines.cuda import numba_cuda_compat as compat
from kernelscope.engines.cuda.failures import driver_errors_explained
from kernelscope.engines.cuda.kernel_timer import median_sample, transfer_seconds
from kernelscope.engines.cuda.numba_cuda_compat import Kernel, cuda

COPY_BYTES = 256 * 2**20
"""The size of the timed copies, which is well beyond the largest L2 cache."""
ROUNDS, LOOPS, TRANSFERS, LAUNCHES = 5, 3, 5, 200
CHAINS, TRIAL_LINKS = 8, 64
ARITHMETIC_SECONDS = 0.005
"""The target length of a launch, since float64 is 2 to 64 times slower, depending on the GPU."""
BLOCK, BLOCKS_PER_SM = 256, 32


@functools.cache
def arithmetic_kernel(real: type) -> Kernel:
    @cuda.jit
    def multiply_and_add(factor: Any, links: int, sink: Array) -> None:
        values = cuda.local.array(CHAINS, real)
        for chain in range(CHAINS):
            values[chain] = real(cuda.threadIdx.x + chain)
        for _ in range(np.int32(links // 8)):
            for _unrolled in range(8):
                for chain in range(CHAINS):
                    values[chain] = cuda.fma(values[chain], factor, factor)
        total = real(0)
        for chain in range(CHAINS):
            total += values[chain]
        sink[cuda.grid(1)] = total

    return multiply_and_add


def _kernel_seconds(work: Callable[[], object]) -> float:
    sample = median_sample(work, LOOPS, ROUNDS)
    if sample.includes_host:
        raise KernelError("this machine is too busy to time the GPU apart from the host")
    return sample.wall


def _transfer_rate(transfer: Callable[[], object]) -> float:
    return COPY_BYTES / statistics.median(transfer_seconds(transfer) for _ in range(TRANSFERS))


def _launcher(real: Any, blocks: int, links: int) -> Callable[[], object]:
    launch = compat.configure_on_gpu(arithmetic_kernel(real), blocks, BLOCK)
    return functools.partial(launch, real(0.5), links, cuda.device_array(blocks * BLOCK, real))


def _arithmetic_rate(real: type, blocks: int) -> float:
    trial = _kernel_seconds(_launcher(real, blocks, TRIAL_LINKS))
    links = TRIAL_LINKS * math.ceil(ARITHMETIC_SECONDS / trial)
    return 2 * CHAINS * links * BLOCK * blocks / _kernel_seconds(_launcher(real, blocks, links))


@driver_errors_explained()
def check_usable() -> None:
    """Raise KernelError unless the GPU can allocate memory and run a kernel."""
    _launcher(np.float32, 1, 0)()
    cuda.synchronize()


@driver_errors_explained()
def measure_gpu(multiprocessors: int) -> GpuCeilings:
    host = np.frombuffer(np.random.default_rng(0).bytes(COPY_BYTES), np.uint8).copy()
    source, target = cuda.to_device(host), cuda.device_array(COPY_BYTES, np.uint8)
    blocks = BLOCKS_PER_SM * multiprocessors
    empty = _launcher(np.float32, 1, 0)
    empty()
    cuda.synchronize()
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        empty()
    cuda.synchronize()
    launch_seconds = (time.perf_counter() - start) / LAUNCHES
    return GpuCeilings(
        memory=2 * COPY_BYTES / _kernel_seconds(lambda: target.copy_to_device(source)),
        upload=_transfer_rate(lambda: source.copy_to_device(host)),
        download=_transfer_rate(lambda: source.copy_to_host(host)),
        float32=_arithmetic_rate(np.float32, blocks),
        float64=_arithmetic_rate(np.float64, blocks),
        launch_seconds=launch_seconds,
    )
