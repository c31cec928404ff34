"""The most that this machine's GPU can do. Nothing here runs without one."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelscope.engines.ceilings import GpuCeilings
from kernelscope.engines.cuda import adapter
from kernelscope.engines.cuda.adapter import Kernel, cuda
from kernelscope.engines.cuda.failures import explained
from kernelscope.engines.cuda.gpu import events, median_device_seconds
from kernelscope.engines.image import Array

COPY_BYTES = 256 * 2**20
"""Well past the largest L2 cache."""
ROUNDS, LOOPS, TRANSFERS, LAUNCHES = 7, 5, 5, 200
CHAINS, LINKS = 8, 8192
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


def _median_seconds(work: Callable[[], object]) -> float:
    """As kernels are timed. One launch between two events would count Python's delay as well."""
    work()
    return median_device_seconds(work, LOOPS, ROUNDS)


def _transfer_seconds(transfer: Callable[[], object]) -> float:
    seconds: list[float] = []
    for _ in range(TRANSFERS):
        with events(seconds):
            transfer()
    return statistics.median(seconds)


def _launcher(real: Any, blocks: int, links: int) -> Callable[[], object]:
    launch = adapter.configure_on_gpu(arithmetic_kernel(real), blocks, BLOCK)
    return functools.partial(launch, real(0.5), links, cuda.device_array(blocks * BLOCK, real))


@explained()
def measure_gpu(multiprocessors: int) -> GpuCeilings:
    host = np.frombuffer(np.random.default_rng(0).bytes(COPY_BYTES), np.uint8).copy()
    source, target = cuda.to_device(host), cuda.device_array(COPY_BYTES, np.uint8)
    blocks = BLOCKS_PER_SM * multiprocessors
    operations = 2 * CHAINS * LINKS * BLOCK * blocks
    empty = _launcher(np.float32, 1, 0)
    empty()
    cuda.synchronize()
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        empty()
    cuda.synchronize()
    launch_seconds = (time.perf_counter() - start) / LAUNCHES
    return GpuCeilings(
        memory=2 * COPY_BYTES / _median_seconds(lambda: target.copy_to_device(source)),
        upload=COPY_BYTES / _transfer_seconds(lambda: source.copy_to_device(host)),
        download=COPY_BYTES / _transfer_seconds(lambda: source.copy_to_host(host)),
        float32=operations / _median_seconds(_launcher(np.float32, blocks, LINKS)),
        float64=operations / _median_seconds(_launcher(np.float64, blocks, LINKS)),
        launch_seconds=launch_seconds,
    )
