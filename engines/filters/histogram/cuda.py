"""The histogram in CUDA, from naive to tuned. The kernels are 1-D, so a 2-D block is flattened."""

import functools
import math
from typing import Any

import numpy as np
from numpy import float32, int32, uint32

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import LINE_BLOCK
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cuda.intrinsics import QUAD_BYTES, load128
from kernelscope.engines.cuda.launch import blocks_for
from kernelscope.engines.cuda.numba_cuda_compat import Kernel, cuda
from kernelscope.engines.filters.histogram.definition import BINS, bins_per_level

QUADS_PER_THREAD = 8
"""The loads of a thread in `tuned`: enough that a block's 256 global atomics hardly count."""


@cuda.jit(device=True)
def _bin_of(value: Any, scale: float32) -> uint32:
    return uint32(min(max(float32(value) * scale, float32(0)), float32(BINS - 1)))


@cuda.jit
def _clear(counts: Array) -> None:
    counts[cuda.threadIdx.x] = 0


def _count_each_pixel(count: Kernel, image: Array, out: Array, threads: int) -> None:
    _clear[1, BINS](out)
    count[blocks_for(image.size, threads), threads](image.ravel(), bins_per_level(image.dtype), out)


@cuda.jit
def _racing(values: Array, scale: float32, counts: Array) -> None:
    at = cuda.grid(1)
    if at < len(values) and values[at] == values[at]:
        # The mistake: thousands of threads read the same count, and all but one increment is lost.
        counts[_bin_of(values[at], scale)] += 1


@variant("histogram", engine="cuda", knobs=[LINE_BLOCK], pitfall=True)
def racy(image: Array, out: Array, block: tuple[int, int]) -> None:
    """Every thread adds to the counters in global memory with a plain `+=`, which is a race."""
    _count_each_pixel(_racing, image, out, math.prod(block))


@cuda.jit
def _atomically(values: Array, scale: float32, counts: Array) -> None:
    at = cuda.grid(1)
    if at < len(values) and values[at] == values[at]:
        cuda.atomic.add(counts, _bin_of(values[at], scale), 1)


@variant("histogram", engine="cuda", name="global-atomics", knobs=[LINE_BLOCK])
def global_atomics(image: Array, out: Array, block: tuple[int, int]) -> None:
    """An atomic addition in global memory for each pixel, so the whole card queues for 256."""
    _count_each_pixel(_atomically, image, out, math.prod(block))


@cuda.jit(device=True)
def _count_bytes(word: uint32, own: Array) -> None:
    for byte in range(4):
        cuda.atomic.add(own, uint32(word >> 8 * byte & 255), 1)


@cuda.jit(device=True)
def _count_halves(word: uint32, own: Array) -> None:
    cuda.atomic.add(own, uint32(word >> 8 & 255), 1)
    cuda.atomic.add(own, uint32(word >> 24), 1)


@cuda.jit(device=True)
def _count_float(value: float32, own: Array) -> None:
    if value == value:
        cuda.atomic.add(own, _bin_of(value, float32(BINS)), 1)


@functools.cache
def _shared_kernel(dtype: np.dtype[Any]) -> Kernel:
    count = {1: _count_bytes, 2: _count_halves, 4: _count_float}[dtype.itemsize]
    per_quad = QUAD_BYTES // dtype.itemsize

    @cuda.jit
    def shared_counts(values: Array, scale: float32, counts: Array) -> None:
        own = cuda.shared.array(BINS, int32)
        thread, threads = cuda.threadIdx.x, cuda.blockDim.x
        for bin in range(thread, BINS, threads):
            own[bin] = 0
        cuda.syncthreads()
        for turn in range(QUADS_PER_THREAD):
            quad = (QUADS_PER_THREAD * cuda.blockIdx.x + turn) * threads + thread
            if (quad + 1) * per_quad <= len(values):
                words = load128(values, quad)
                for word in range(4):
                    count(words[word], own)
            else:  # The image ends part-way through a load, or before it.
                for at in range(quad * per_quad, len(values)):
                    if values[at] == values[at]:
                        cuda.atomic.add(own, _bin_of(values[at], scale), 1)
        cuda.syncthreads()
        for bin in range(thread, BINS, threads):
            if own[bin]:
                cuda.atomic.add(counts, bin, own[bin])

    return shared_counts


@variant("histogram", engine="cuda", knobs=[LINE_BLOCK])
def tuned(image: Array, out: Array, block: tuple[int, int]) -> None:
    """Each block counts its 16-byte loads in shared memory, and adds them to the output once."""
    threads, scale = math.prod(block), bins_per_level(image.dtype)
    _clear[1, BINS](out)
    blocks = blocks_for(image.nbytes, QUADS_PER_THREAD * QUAD_BYTES * threads)
    _shared_kernel(image.dtype)[blocks, threads](image.ravel(), scale, out)
