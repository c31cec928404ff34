"""Macroblock sums in CUDA, from naive to tuned."""

import functools
from typing import Any

import numpy as np
from numpy import float32, int32

from kernelscope.engines.catalogue import variant
from kernelscope.engines.cuda.adapter import Kernel, cuda
from kernelscope.engines.cuda.launch import blocks_for
from kernelscope.engines.cuda.limits import ALL_LANES, REGISTERS_FOR_ANY_BLOCK
from kernelscope.engines.cuda.wide import QUAD_BYTES, load_quad
from kernelscope.engines.filters.frame_sums.definition import SIDE
from kernelscope.engines.image import Array

PIXELS = SIDE * SIDE
PADDED = PIXELS + 1
"""So that the four sums fall in different banks."""
TUNED_THREADS = 256


@functools.cache
def _terms_function(total: type) -> Any:
    @cuda.jit(device=True)
    def terms(current: Array, first: Array, second: Array, row: int, col: int) -> Any:
        rows, cols = current.shape
        if row >= rows or col >= cols:
            return total(0), total(0), total(0), total(0)
        own = total(current[row, col])
        right, below = (
            total(current[row, min(col + 1, cols - 1)]),
            total(current[min(row + 1, rows - 1), col]),
        )
        inter1, inter2 = abs(own - total(first[row, col])), abs(own - total(second[row, col]))
        return total(abs(own - right) + abs(own - below)), total(inter1), total(inter2), own

    return terms


@functools.cache
def _late_kernel(dtype: np.dtype[Any], swapped: bool) -> Kernel:
    total: Any = dtype.type
    terms = _terms_function(total)

    @cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
    def late_sum(current: Array, first: Array, second: Array, out: Array) -> None:
        """A block takes one macroblock, and adds its terms up only after storing them all."""
        partial = cuda.shared.array((4, PADDED), total)
        thread = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
        threads, y, x = cuda.blockDim.x * cuda.blockDim.y, cuda.blockIdx.y, cuda.blockIdx.x
        for pixel in range(thread, PIXELS, threads):
            row, col = (pixel % SIDE, pixel // SIDE) if swapped else (pixel // SIDE, pixel % SIDE)
            found = terms(current, first, second, y * SIDE + row, x * SIDE + col)
            for which in range(4):
                partial[which, row * SIDE + col] = found[which]
        cuda.syncthreads()
        for which in range(thread, 4, threads):
            running = total(0)
            for pixel in range(PIXELS):
                running = total(running + partial[which, pixel])
            out[which, y, x] = running

    return late_sum


@variant("frame-sums", engine="cuda", name="column-major")
def column_major(
    current: Array, first: Array, second: Array, out: Array, block: tuple[int, int]
) -> None:
    """Swaps x and y, which wastes global sectors and makes shared memory's banks conflict."""
    _late_kernel(out.dtype, True)[out.shape[:0:-1], block](current, first, second, out)


@variant("frame-sums", engine="cuda", name="late-sum")
def late_sum(
    current: Array, first: Array, second: Array, out: Array, block: tuple[int, int]
) -> None:
    """Goes along rows, but stores four terms a pixel in shared memory before it adds any."""
    _late_kernel(out.dtype, False)[out.shape[:0:-1], block](current, first, second, out)


@functools.cache
def _tuned_kernel(dtype: np.dtype[Any]) -> Kernel:
    is_float, bits, per_quad = dtype.kind == "f", 8 * dtype.itemsize, QUAD_BYTES // dtype.itemsize
    total, per_word, mask = (float32 if is_float else int32), per_quad // 4, 2**bits - 1
    terms = _terms_function(total)

    @cuda.jit(device=True)
    def whole_word(quad: Any, index: int) -> Any:
        return quad[index]

    @cuda.jit(device=True)
    def part_of_word(quad: Any, index: int) -> Any:
        return int32(quad[index // per_word] >> bits * (index % per_word) & mask)

    sample = whole_word if is_float else part_of_word

    @cuda.jit(device=True)
    def add_quad(
        current: Array, first: Array, second: Array, row: int, col: int, sums: Array
    ) -> None:
        rows, cols = current.shape
        quad = (row * cols + col) // per_quad
        own, below = (
            load_quad(current, quad),
            load_quad(current, quad + (cols // per_quad if row + 1 < rows else 0)),
        )
        one, two = load_quad(first, quad), load_quad(second, quad)
        right = total(current[row, min(col + per_quad, cols - 1)])
        for index in range(per_quad - 1, -1, -1):
            here = sample(own, index)
            sums[0] += abs(total(here - right)) + abs(total(here - sample(below, index)))
            sums[1] += abs(total(here - sample(one, index)))
            sums[2] += abs(total(here - sample(two, index)))
            sums[3] += here
            right = here

    @cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
    def early_sum(current: Array, first: Array, second: Array, out: Array) -> None:
        """A thread takes one row of a macroblock, and half a warp the whole of it."""
        line, x, y = cuda.threadIdx.x % SIDE, cuda.grid(1) // SIDE, cuda.blockIdx.y
        row, left, (rows, cols) = y * SIDE + line, x * SIDE, current.shape
        sums = cuda.local.array(4, total)
        sums[0] = sums[1] = sums[2] = sums[3] = 0
        if left + SIDE <= cols and cols % per_quad == 0:
            if row < rows:
                for col in range(0, SIDE, per_quad):
                    add_quad(current, first, second, row, left + col, sums)
        else:  # Rows do not start on 16 bytes, so it takes a column, beside its neighbour's.
            for down in range(SIDE):
                found = terms(current, first, second, y * SIDE + down, left + line)
                for which in range(4):
                    sums[which] += found[which]
        for which in range(4):
            running, distance = sums[which], SIDE // 2
            while distance:
                running = total(running + cuda.shfl_xor_sync(ALL_LANES, running, distance))
                distance //= 2
            if line == 0 and x < out.shape[2]:
                out[which, y, x] = running

    return early_sum


@variant("frame-sums", engine="cuda")
def tuned(current: Array, first: Array, second: Array, out: Array) -> None:
    """Wide loads, sums in registers, then shuffles. Its block is fixed at 256 threads."""
    grid = blocks_for(out.shape[2] * SIDE, TUNED_THREADS), out.shape[1]
    _tuned_kernel(current.dtype)[grid, TUNED_THREADS](current, first, second, out)
