"""Colour to grey in CUDA, from naive to tuned. The kernels are 1-D, so a 2-D block is flattened."""

import functools
import math
from typing import Any

import numpy as np
from numpy import float32, uint32

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import LINE_BLOCK
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cuda.intrinsics import QUAD_BYTES, load128, store128
from kernelscope.engines.cuda.launch import blocks_for
from kernelscope.engines.cuda.numba_cuda_compat import Kernel, cuda

WORD_BYTES = 4


@cuda.jit
def _split_planes(samples: Array, planes: Array) -> None:
    for pixel in range(cuda.grid(1), planes.shape[1], cuda.gridsize(1)):
        for channel in range(3):
            planes[channel, pixel] = samples[3 * pixel + channel]


@cuda.jit
def _weigh_planes(planes: Array, greys: Array) -> None:
    for pixel in range(cuda.grid(1), len(greys), cuda.gridsize(1)):
        # A bare 0.3 is a float64, which most GPUs compute at a small fraction of their speed.
        greys[pixel] = 0.3 * planes[0, pixel] + 0.59 * planes[1, pixel] + 0.11 * planes[2, pixel]


@variant("grey", engine="cuda", name="float-planar", knobs=[LINE_BLOCK])
def float_planar(image: Array, out: Array, block: tuple[int, int], grid: int) -> None:
    """Three planes, one value per load and float64 weights, in a grid-stride loop."""
    planes = cuda.device_array((3, out.size), image.dtype)
    _split_planes[grid, math.prod(block)](image.ravel(), planes)
    _weigh_planes[grid, math.prod(block)](planes, out.ravel())


@cuda.jit(device=True)
def _integer_grey(red: Any, green: Any, blue: Any) -> uint32:
    # Without the casts numba would widen to 64 bits, and divide at that width.
    return uint32(uint32(uint32(red) * 30 + uint32(green) * 59 + uint32(blue) * 11) // uint32(100))


@cuda.jit(device=True)
def _float_grey(red: float32, green: float32, blue: float32) -> float32:
    return float32(0.3) * red + float32(0.59) * green + float32(0.11) * blue


@functools.cache
def _staged_kernel(dtype: np.dtype[Any]) -> Kernel:
    grey, sample = (_float_grey if dtype.kind == "f" else _integer_grey), dtype.type
    per_word = WORD_BYTES // dtype.itemsize

    @cuda.jit
    def staged(words: Array, samples: Array, greys: Array) -> None:
        # Both names are the same dynamic shared memory.
        staged_words, staged_samples = cuda.shared.array(0, uint32), cuda.shared.array(0, sample)
        thread, threads = cuda.threadIdx.x, cuda.blockDim.x
        first_word = 3 * threads * cuda.blockIdx.x
        for word in range(thread, min(3 * threads, len(words) - first_word), threads):
            staged_words[word] = words[first_word + word]
        cuda.syncthreads()
        first = per_word * threads * cuda.blockIdx.x
        for pixel in range(thread, min(per_word * threads, len(greys) - first), threads):
            at = 3 * pixel
            if first_word * per_word + at + 3 <= len(words) * per_word:
                greys[first + pixel] = grey(
                    staged_samples[at], staged_samples[at + 1], staged_samples[at + 2]
                )
            else:  # The image ends part-way through a word.
                at += 3 * first
                greys[first + pixel] = grey(samples[at], samples[at + 1], samples[at + 2])

    return staged


@variant("grey", engine="cuda", name="shared-staged", knobs=[LINE_BLOCK])
def shared_staged(image: Array, out: Array, block: tuple[int, int]) -> None:
    """Each block fetches whole 32-bit words into shared memory, and picks samples from there."""
    threads, per_word = math.prod(block), WORD_BYTES // image.dtype.itemsize
    samples = image.ravel()
    whole = samples.size // per_word * per_word
    words = samples[:whole].view(np.uint32) if whole else cuda.device_array(0, np.uint32)
    blocks = blocks_for(out.size, per_word * threads)
    _staged_kernel(image.dtype)[blocks, threads, 0, 3 * WORD_BYTES * threads](
        words, samples, out.ravel()
    )


@cuda.jit(device=True)
def _four_bytes(first: uint32, second: uint32, third: uint32) -> uint32:
    return uint32(
        _integer_grey(first & 255, first >> 8 & 255, first >> 16 & 255)
        | _integer_grey(first >> 24, second & 255, second >> 8 & 255) << 8
        | _integer_grey(second >> 16 & 255, second >> 24, third & 255) << 16
        | _integer_grey(third >> 8 & 255, third >> 16 & 255, third >> 24) << 24
    )


@cuda.jit(device=True)
def _two_halves(first: uint32, second: uint32, third: uint32) -> uint32:
    return uint32(
        _integer_grey(first & 65535, first >> 16, second & 65535)
        | _integer_grey(second >> 16, third & 65535, third >> 16) << 16
    )


@functools.cache
def _tuned_kernel(dtype: np.dtype[Any]) -> Kernel:
    grey = _float_grey if dtype.kind == "f" else _integer_grey
    word = {1: _four_bytes, 2: _two_halves, 4: _float_grey}[dtype.itemsize]  # Three words to one.
    per_quad = QUAD_BYTES // dtype.itemsize
    staged_word = float32 if dtype.kind == "f" else uint32

    @cuda.jit
    def quads(samples: Array, greys: Array) -> None:
        # Adjacent threads' pixels lie 48 bytes apart, so direct loads would use a third of
        # each fetch. The block makes coalesced loads into shared memory instead.
        staged = cuda.shared.array(0, staged_word, alignment=QUAD_BYTES)
        quad, thread, threads = cuda.grid(1), cuda.threadIdx.x, cuda.blockDim.x
        for turn in range(3):
            place = turn * threads + thread
            source = 3 * (quad - thread) + place
            if (source + 1) * per_quad <= len(samples):
                store128(staged, place, load128(samples, source))
        cuda.syncthreads()
        if (quad + 1) * per_quad <= len(greys):
            a = load128(staged, 3 * thread)
            b = load128(staged, 3 * thread + 1)
            c = load128(staged, 3 * thread + 2)
            words = (
                word(a[0], a[1], a[2]),
                word(a[3], b[0], b[1]),
                word(b[2], b[3], c[0]),
                word(c[1], c[2], c[3]),
            )
            store128(greys, quad, words)
        else:
            for pixel in range(quad * per_quad, len(greys)):
                at = 3 * pixel
                greys[pixel] = grey(samples[at], samples[at + 1], samples[at + 2])

    return quads


@variant("grey", engine="cuda", knobs=[LINE_BLOCK])
def tuned(image: Array, out: Array, block: tuple[int, int]) -> None:
    """Coalesced 16-byte loads, distributed through shared memory, and 32-bit integers."""
    threads = math.prod(block)
    blocks = blocks_for(out.nbytes, QUAD_BYTES * threads)
    _tuned_kernel(image.dtype)[blocks, threads, 0, 3 * QUAD_BYTES * threads](
        image.ravel(), out.ravel()
    )
