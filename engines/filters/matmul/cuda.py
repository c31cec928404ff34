"""Matrix multiplication in CUDA, from naive to tuned."""

from numpy import float32, uint32

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cuda.intrinsics import QUAD_BYTES, divide, load128, store128
from kernelscope.engines.cuda.launch import covering
from kernelscope.engines.cuda.limits import REGISTERS_FOR_ANY_BLOCK
from kernelscope.engines.cuda.numba_cuda_compat import cuda

SHARED_FLOATS = 8192
DEPTH = 16

SIDE = 16
"""`tuned` has a fixed block of SIDE × SIDE threads, so that its loops unroll."""
THREADS = SIDE * SIDE
BAND, BANDS = 4 * SIDE, 2
"""Its tile is two square bands, one above the other. A thread sums 4×4 elements in each."""
ROWS, OWN_ROWS = BANDS * BAND, BANDS * 4
PITCH = ROWS + 4
"""The row pitch of the transposed left tile, padded to avoid bank conflicts."""
LEFT_SIZE, RIGHT_SIZE = DEPTH * PITCH, DEPTH * BAND
LEFT_SHARE, RIGHT_SHARE = DEPTH * ROWS // THREADS, DEPTH * BAND // THREADS
"""What one thread fetches of each tile."""
SECTOR = 8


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
    """Load an element, or 0 out of bounds. Unsigned indices avoid the negative-index check."""
    y, x = uint32(row), uint32(col)
    is_inside = (y < uint32(matrix.shape[0])) & (x < uint32(matrix.shape[1]))
    return matrix[y, x] if is_inside else float32(0)


@cuda.jit(device=True)
def _stage(matrix: Array, top: int, left: int, rows: int, cols: int, tile: Array) -> None:
    thread = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    for at in range(thread, rows * cols, cuda.blockDim.x * cuda.blockDim.y):
        y, x = divide(at, cols)
        tile[at] = _element(matrix, top + y, left + x)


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


@cuda.jit(device=True)
def _left_place(turn: int) -> tuple[uint32, uint32]:
    """The (row, k) that this thread fetches. A warp takes one sector from each of four rows."""
    thread, sectors = uint32(cuda.threadIdx.x), DEPTH // SECTOR
    row = thread // SECTOR + turn // sectors * (THREADS // SECTOR)
    return row, thread % SECTOR + turn % sectors * SECTOR


@cuda.jit(device=True)
def _right_place(turn: int) -> tuple[uint32, uint32]:
    thread = uint32(cuda.threadIdx.x)
    return thread // BAND + turn * (THREADS // BAND), thread % BAND


@cuda.jit(device=True)
def _fetch(left: Array, right: Array, first: int, of_left: Array, of_right: Array) -> None:
    for turn in range(LEFT_SHARE):
        row, k = _left_place(turn)
        of_left[turn] = _element(left, cuda.blockIdx.y * ROWS + row, first + k)
    for turn in range(RIGHT_SHARE):
        k, col = _right_place(turn)
        of_right[turn] = _element(right, first + k, cuda.blockIdx.x * BAND + col)


@cuda.jit(device=True)
def _add_products(lefts: Array, rights: Array, k: int, sums: Array) -> None:
    y, x = cuda.threadIdx.x // SIDE, cuda.threadIdx.x % SIDE
    line = load128(rights, k * SIDE + x)
    for band in range(BANDS):
        column = load128(lefts, k * (PITCH // 4) + band * SIDE + y)
        for i in range(4):
            for j in range(4):
                sums[4 * band + i, j] += column[i] * line[j]


@cuda.jit(device=True)
def _add_four(lefts: Array, rights: Array, k: int, sums: Array) -> None:
    """Unrolled by hand so that loads can run ahead. The compiler would leave it a loop."""
    _add_products(lefts, rights, k, sums)
    _add_products(lefts, rights, k + 1, sums)
    _add_products(lefts, rights, k + 2, sums)
    _add_products(lefts, rights, k + 3, sums)


@cuda.jit(device=True)
def _store_four(out: Array, row: int, col: int, four: tuple[float32, ...]) -> None:
    rows, cols = out.shape
    if row < rows and col < cols:
        if cols % 4 == 0:  # Every row is 16-byte aligned.
            store128(out, (row * cols + col) // 4, four)
        else:
            for j in range(4):
                if col + j < cols:
                    out[uint32(row), uint32(col + j)] = four[j]


@cuda.jit
def _in_registers(left: Array, right: Array, out: Array) -> None:
    lefts = cuda.shared.array(LEFT_SIZE, float32, alignment=QUAD_BYTES)
    rights = cuda.shared.array(RIGHT_SIZE, float32, alignment=QUAD_BYTES)
    of_left = cuda.local.array(LEFT_SHARE, float32)
    of_right = cuda.local.array(RIGHT_SHARE, float32)
    sums = cuda.local.array((OWN_ROWS, 4), float32)
    for i in range(OWN_ROWS):
        for j in range(4):
            sums[i, j] = 0
    _fetch(left, right, 0, of_left, of_right)
    for first in range(0, len(right), DEPTH):
        for turn in range(LEFT_SHARE):
            row, k = _left_place(turn)
            lefts[k * PITCH + row] = of_left[turn]
        for turn in range(RIGHT_SHARE):
            k, col = _right_place(turn)
            rights[k * BAND + col] = of_right[turn]
        cuda.syncthreads()
        # Prefetch the next tiles while these are multiplied.
        _fetch(left, right, first + DEPTH, of_left, of_right)
        for k in range(0, DEPTH, 8):
            _add_four(lefts, rights, k, sums)
            _add_four(lefts, rights, k + 4, sums)
        cuda.syncthreads()
    top = cuda.blockIdx.y * ROWS + 4 * (cuda.threadIdx.x // SIDE)
    col = cuda.blockIdx.x * BAND + 4 * (cuda.threadIdx.x % SIDE)
    for i in range(OWN_ROWS):
        four = sums[i, 0], sums[i, 1], sums[i, 2], sums[i, 3]
        _store_four(out, top + i // 4 * BAND + i % 4, col, four)


@variant("matmul", engine="cuda")
def tuned(left: Array, right: Array, out: Array) -> None:
    """Each thread keeps 8×4 sums in registers, fed by 16-byte loads. Its block is fixed."""
    _in_registers[covering(out.shape, (BAND, ROWS)), THREADS](left, right, out)
