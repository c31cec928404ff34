"""Matrix multiplication in CUDA, from naive to tuned."""

import functools

from numpy import float32, uint32

from kernelscope.engines.catalogue import variant
from kernelscope.engines.cuda.adapter import Kernel, cuda
from kernelscope.engines.cuda.launch import covering
from kernelscope.engines.cuda.limits import REGISTERS_FOR_ANY_BLOCK
from kernelscope.engines.image import Array

SHARED_FLOATS = 8192
DEPTH = 16


@variant("matmul", engine="cuda")
@cuda.jit
def direct(left: Array, right: Array, out: Array) -> None:
    """A thread for each element, reading both factors from global memory."""
    col, row = cuda.grid(2)
    if row < out.shape[0] and col < out.shape[1]:
        total = float32(0)
        for k in range(len(right)):
            total += left[row, k] * right[k, col]
        out[row, col] = total


@functools.cache
def _tiled_kernel(side: int) -> Kernel:
    """Each thread sums side × side elements, a block apart, so that a warp reads neighbours."""

    @cuda.jit(device=True)
    def stage(source: Array, top: int, left: int, rows: int, cols: int, tile: Array) -> None:
        width = cuda.blockDim.x
        for at in range(
            cuda.threadIdx.y * width + cuda.threadIdx.x, rows * cols, width * cuda.blockDim.y
        ):
            y, x = (
                top + uint32(uint32(at) // uint32(cols)),
                left + uint32(uint32(at) % uint32(cols)),
            )
            tile[at] = source[y, x] if y < source.shape[0] and x < source.shape[1] else float32(0)

    @cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
    def tiled(left: Array, right: Array, depth: int, out: Array) -> None:
        x, y, across, down = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.x, cuda.blockDim.y
        rows, cols = side * down, side * across
        top, first_col = cuda.blockIdx.y * rows, cuda.blockIdx.x * cols
        lefts = cuda.shared.array(0, float32)
        rights = lefts[rows * depth :]
        sums = cuda.local.array((side, side), float32)
        for i in range(side):
            for j in range(side):
                sums[i, j] = 0
        for first in range(0, len(right), depth):
            stage(left, top, first, rows, depth, lefts)
            stage(right, first, first_col, depth, cols, rights)
            cuda.syncthreads()
            for k in range(depth):
                for i in range(side):
                    factor = lefts[uint32((y + i * down) * depth + k)]
                    for j in range(side):
                        sums[i, j] += factor * rights[uint32(k * cols + x + j * across)]
            cuda.syncthreads()
        for i in range(side):
            for j in range(side):
                row, col = top + y + i * down, first_col + x + j * across
                if row < out.shape[0] and col < out.shape[1]:
                    out[row, col] = sums[i, j]

    return tiled


def _multiply(left: Array, right: Array, out: Array, block: tuple[int, int], side: int) -> None:
    tile = side * block[0], side * block[1]
    depth = max(1, min(DEPTH, SHARED_FLOATS // sum(tile)))
    _tiled_kernel(side)[covering(out.shape, tile), block, 0, 4 * depth * sum(tile)](
        left, right, depth, out
    )


@variant("matmul", engine="cuda")
def tiled(left: Array, right: Array, out: Array, block: tuple[int, int]) -> None:
    """Each block stages tiles of both factors in shared memory, and its threads share them."""
    _multiply(left, right, out, block, 1)


@variant("matmul", engine="cuda")
def tuned(left: Array, right: Array, out: Array, block: tuple[int, int]) -> None:
    """Each thread also keeps 4×4 sums in registers, so every shared load is used four times."""
    _multiply(left, right, out, block, 4)
