"""Matrix multiplication in CUDA, from naive to tuned."""

import functools

from numpy import float32, uint32

from kernelscope.engines.catalogue import variant
from kernelscope.engines.cuda.adapter import Kernel, cuda
from kernelscope.engines.cuda.launch import covering
from kernelscope.engines.cuda.limits import REGISTERS_FOR_ANY_BLOCK
from kernelscope.engines.cuda.wide import QUAD_BYTES, load_quad
from kernelscope.engines.image import Array

SHARED_FLOATS = 8192
DEPTH = 16
SIDE = 16
"""`tuned` has a fixed block of SIDE × SIDE threads, so that its loops unroll."""
THREADS = SIDE * SIDE
BAND = 4 * SIDE
"""The rows or columns that a block covers with four for each thread."""
BANDS = 2, 1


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


@cuda.jit(device=True)
def _element(matrix: Array, row: int, col: int) -> float32:
    """Zero beyond the edge. Unsigned 32-bit indices spare a test for a negative one."""
    y, x = uint32(row), uint32(col)
    is_inside = (y < uint32(matrix.shape[0])) & (x < uint32(matrix.shape[1]))
    return matrix[y, x] if is_inside else float32(0)


@cuda.jit(device=True)
def _stage(matrix: Array, top: int, left: int, rows: int, cols: int, tile: Array) -> None:
    thread = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    for at in range(thread, rows * cols, cuda.blockDim.x * cuda.blockDim.y):
        y, x = uint32(at) // uint32(cols), uint32(at) % uint32(cols)
        tile[at] = _element(matrix, top + uint32(y), left + uint32(x))


@cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
def _in_tiles(left: Array, right: Array, depth: int, out: Array) -> None:
    x, y, cols, rows = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.x, cuda.blockDim.y
    col, row = cuda.grid(2)
    lefts = cuda.shared.array(0, float32)
    rights = lefts[rows * depth :]
    total = float32(0)
    for first in range(0, len(right), depth):
        _stage(left, row - y, first, rows, depth, lefts)
        _stage(right, first, col - x, depth, cols, rights)
        cuda.syncthreads()
        for k in range(depth):
            total += lefts[uint32(y * depth + k)] * rights[uint32(k * cols + x)]
        cuda.syncthreads()
    if row < out.shape[0] and col < out.shape[1]:
        out[row, col] = total


@variant("matmul", engine="cuda")
def tiled(left: Array, right: Array, out: Array, block: tuple[int, int]) -> None:
    """Each block stages tiles of both factors in shared memory, and its threads share them."""
    depth = max(1, min(DEPTH, SHARED_FLOATS // sum(block)))
    _in_tiles[covering(out.shape, block), block, 0, 4 * depth * sum(block)](left, right, depth, out)


@functools.cache
def _tuned_kernel(down: int, across: int) -> Kernel:
    """For a tile of down × across bands. A thread sums 4×4 elements in each."""
    rows, cols = down * BAND, across * BAND
    own_rows, own_cols = 4 * down, 4 * across
    pitch = rows + 4  # The left tile is stored transposed, and this spreads it over the banks.
    left_size, right_size = DEPTH * pitch, DEPTH * cols
    left_share, right_share = DEPTH * rows // THREADS, DEPTH * cols // THREADS

    @cuda.jit(device=True)
    def left_place(turn: int) -> tuple[int, int]:
        """The (row, k) that this thread fetches. A warp takes one sector from each of four rows."""
        thread, sectors = uint32(cuda.threadIdx.x), DEPTH // 8
        return (thread >> 3) + turn // sectors * (THREADS // 8), (thread & 7) + turn % sectors * 8

    @cuda.jit(device=True)
    def right_place(turn: int) -> tuple[int, int]:
        thread = uint32(cuda.threadIdx.x)
        return thread // cols + turn * (THREADS // cols), thread % cols

    @cuda.jit(device=True)
    def fetch(left: Array, right: Array, first: int, of_left: Array, of_right: Array) -> None:
        for turn in range(left_share):
            row, k = left_place(turn)
            of_left[turn] = _element(left, cuda.blockIdx.y * rows + row, first + k)
        for turn in range(right_share):
            k, col = right_place(turn)
            of_right[turn] = _element(right, first + k, cuda.blockIdx.x * cols + col)

    @cuda.jit(device=True)
    def add_products(lefts: Array, rights: Array, k: int, sums: Array) -> None:
        y, x = cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE
        for band in range(down):
            column = load_quad(lefts, k * (pitch // 4) + band * SIDE + y)
            for other in range(across):
                line = load_quad(rights, k * (cols // 4) + other * SIDE + x)
                for i in range(4):
                    for j in range(4):
                        sums[4 * band + i, 4 * other + j] += column[i] * line[j]

    @cuda.jit(device=True)
    def add_four(lefts: Array, rights: Array, k: int, sums: Array) -> None:
        """Written out so that loads can run ahead. The compiler would leave it a loop."""
        add_products(lefts, rights, k, sums)
        add_products(lefts, rights, k + 1, sums)
        add_products(lefts, rights, k + 2, sums)
        add_products(lefts, rights, k + 3, sums)

    @cuda.jit
    def in_registers(left: Array, right: Array, out: Array) -> None:
        lefts = cuda.shared.array(left_size, float32, alignment=QUAD_BYTES)
        rights = cuda.shared.array(right_size, float32, alignment=QUAD_BYTES)
        of_left = cuda.local.array(left_share, float32)
        of_right = cuda.local.array(right_share, float32)
        sums = cuda.local.array((own_rows, own_cols), float32)
        y, x = cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE
        for i in range(own_rows):
            for j in range(own_cols):
                sums[i, j] = 0
        fetch(left, right, 0, of_left, of_right)
        for first in range(0, len(right), DEPTH):
            for turn in range(left_share):
                row, k = left_place(turn)
                lefts[k * pitch + row] = of_left[turn]
            for turn in range(right_share):
                k, col = right_place(turn)
                rights[k * cols + col] = of_right[turn]
            cuda.syncthreads()
            # The next tiles travel while these are multiplied.
            fetch(left, right, first + DEPTH, of_left, of_right)
            for k in range(0, DEPTH, 8):
                add_four(lefts, rights, k, sums)
                add_four(lefts, rights, k + 4, sums)
            cuda.syncthreads()
        for i in range(own_rows):
            row = cuda.blockIdx.y * rows + i // 4 * BAND + 4 * y + i % 4
            for j in range(own_cols):
                col = cuda.blockIdx.x * cols + j // 4 * BAND + 4 * x + j % 4
                if row < out.shape[0] and col < out.shape[1]:
                    out[uint32(row), uint32(col)] = sums[i, j]

    return in_registers


@variant("matmul", engine="cuda")
def tuned(left: Array, right: Array, out: Array) -> None:
    """Each thread keeps 8×4 sums in registers, fed by 16-byte loads. Its block is fixed."""
    down, across = BANDS
    grid = covering(out.shape, (across * BAND, down * BAND))
    _tuned_kernel(down, across)[grid, THREADS](left, right, out)
