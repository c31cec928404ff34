"""Sobel edge strength in CUDA, from naive to tuned."""

import functools
import math

import numpy as np
from numpy import float32, uintp

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import BLOCK
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cuda.launch import blocks_for, covering
from kernelscope.engines.cuda.limits import REGISTERS_FOR_ANY_BLOCK
from kernelscope.engines.cuda.numba_cuda_compat import Kernel, cuda

STRIP = 8
"""The rows that one thread of `tuned` walks down."""


@cuda.jit
def _gradient(image: Array, is_down: bool, gradient: Array) -> None:
    col, row = cuda.grid(2)
    rows, cols = image.shape
    if row < rows and col < cols:
        top, bottom = max(row - 1, 0), min(row + 1, rows - 1)
        left, right = max(col - 1, 0), min(col + 1, cols - 1)
        total = float32(0)
        for step in range(-1, 2):
            y, x = min(max(row + step, 0), rows - 1), min(max(col + step, 0), cols - 1)
            after = image[bottom, x] if is_down else image[y, right]
            before = image[top, x] if is_down else image[y, left]
            total += float32(2 - abs(step)) * (float32(after) - float32(before))
        gradient[row, col] = total


@cuda.jit
def _magnitudes(gx: Array, gy: Array, out: Array) -> None:
    col, row = cuda.grid(2)
    if row < out.shape[0] and col < out.shape[1]:
        out[row, col] = math.hypot(gx[row, col], gy[row, col])


@variant("sobel", engine="cuda", name="three-passes", knobs=[BLOCK.starting_at((32, 8))])
def three_passes(image: Array, out: Array, block: tuple[int, int]) -> None:
    """A launch for each gradient and one for the magnitude, which meet in global memory."""
    gx, gy = cuda.device_array(out.shape, np.float32), cuda.device_array(out.shape, np.float32)
    grid = covering(out.shape, block)
    _gradient[grid, block](image, False, gx)
    _gradient[grid, block](image, True, gy)
    _magnitudes[grid, block](gx, gy, out)


@cuda.jit(device=True)
def _three(samples: Array, start: int, left: int, col: int, right: int) -> tuple[float32, ...]:
    return (
        float32(samples[uintp(start + left)]),
        float32(samples[uintp(start + col)]),
        float32(samples[uintp(start + right)]),
    )


@functools.cache
def _fused_kernel(is_float: bool) -> Kernel:
    # Fast math makes the square root one instruction. A float input's square could overflow or
    # vanish, so that takes the slower hypot.
    @cuda.jit(fastmath=not is_float, max_registers=REGISTERS_FOR_ANY_BLOCK)
    def fused(samples: Array, rows: int, cols: int, out: Array) -> None:
        col, strip = cuda.grid(2)
        top, left, right = STRIP * strip, max(col - 1, 0), min(col + 1, cols - 1)
        if top >= rows or col >= cols:
            return
        above = _three(samples, max(top - 1, 0) * cols, left, col, right)
        own = _three(samples, top * cols, left, col, right)
        for step in range(STRIP):
            row = top + step
            below = _three(samples, min(row + 1, rows - 1) * cols, left, col, right)
            falling, rising = below[2] - above[0], above[2] - below[0]
            gx = falling + rising + float32(2) * (own[2] - own[0])
            gy = falling - rising + float32(2) * (below[1] - above[1])
            if row < rows:
                strength = math.hypot(gx, gy) if is_float else math.sqrt(gx * gx + gy * gy)
                out[uintp(row * cols + col)] = strength
            above, own = own, below

    return fused


@variant("sobel", engine="cuda", knobs=[BLOCK.starting_at((128, 2))])
def tuned(image: Array, out: Array, block: tuple[int, int]) -> None:
    """One launch, in which a thread walks down eight rows and keeps the last two in registers."""
    rows, cols = out.shape
    grid = covering((blocks_for(rows, STRIP), cols), block)
    _fused_kernel(image.dtype.kind == "f")[grid, block](image.ravel(), rows, cols, out.ravel())
