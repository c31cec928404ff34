"""The exponential smoother in CUDA. The kernels are 1-D, so a 2-D block is flattened."""

import math

from numpy import float32, uint32

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import LINE_BLOCK
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cuda.intrinsics import divide
from kernelscope.engines.cuda.launch import blocks_for
from kernelscope.engines.cuda.limits import ALL_LANES, REGISTERS_FOR_ANY_BLOCK, WARP_SIZE
from kernelscope.engines.cuda.numba_cuda_compat import cuda
from kernelscope.engines.filters.smooth.definition import volume_shape

SCAN_BLOCK = 256
BATCH = 8
"""Loads that a thread has in flight. The compiler will not move one ahead of an earlier store."""


@cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
def _every_pair(volume: Array, across: float32, down: float32, normalise: bool, out: Array) -> None:
    """`across` and `down` are 1 / h and 1 / v."""
    depth, rows, cols = volume.shape
    line, x = divmod(cuda.grid(1), cols)
    z, y = divmod(line, rows)
    if z >= depth:
        return
    total = weights = float32(0)
    for k in range(depth):
        for j in range(rows):
            # A sum for each row, or float32 would drop the many small terms.
            row_total = row_weights = float32(0)
            for i in range(cols):
                in_slice, in_depth = float32(abs(i - x) + abs(j - y)), float32(abs(k - z))
                weight = math.exp(-in_slice * across - in_depth * down)
                row_total += weight * float32(volume[k, j, i])
                row_weights += weight
            total, weights = total + row_total, weights + row_weights
    out[z, y, x] = total / weights if normalise else total


@variant(
    "smooth", engine="cuda", knobs=[LINE_BLOCK], operations=lambda volume: float(volume.size) ** 2
)
def direct(
    image: Array,
    out: Array,
    horizontal: float,
    vertical: float,
    normalise: bool,
    block: tuple[int, int],
) -> None:
    """One thread per voxel, each summing the whole volume."""
    shape, threads = volume_shape(out), math.prod(block)
    across, down = float32(1 / horizontal), float32(1 / vertical)
    launch = _every_pair[blocks_for(out.size, threads), threads]
    launch(image.reshape(shape), across, down, normalise, out.reshape(shape))


@cuda.jit(device=True)
def _scale(place: int, length: int, rate: float32, normalise: bool) -> float32:
    """1 over the sum of the weights along one axis, which is two geometric series."""
    if not normalise:
        return float32(1)
    ends = math.expm1(-rate * float32(place + 1)) + math.expm1(-rate * float32(length - place))
    return float32(1) / (ends / math.expm1(-rate) - float32(1))


@cuda.jit(device=True)
def _warp_recursion(value: float32, decay: float32, carried: float32) -> float32:
    """A warp scan in five doubling steps: value + decay × the previous lane's result."""
    if cuda.laneid == 0:
        value += decay * carried
    distance = 1
    while distance < WARP_SIZE:
        lower = cuda.shfl_up_sync(ALL_LANES, value, distance)
        if cuda.laneid >= distance:
            value += decay * lower
        decay, distance = decay * decay, 2 * distance
    return value


@cuda.jit
def _along_x(lines: Array, rate: float32, decay: float32, normalise: bool, out: Array) -> None:
    """Filter along x with one warp per row, so that loads are coalesced."""
    line, cols = cuda.grid(1) // WARP_SIZE, out.shape[1]
    if line >= len(out):
        return
    carried = float32(0)
    for first in range(0, cols, WARP_SIZE):
        col = first + cuda.laneid
        own = float32(lines[line, col]) if col < cols else float32(0)
        value = _warp_recursion(own, decay, carried)
        if col < cols:
            out[line, col] = value
        carried = cuda.shfl_sync(ALL_LANES, value, WARP_SIZE - 1)
    cuda.syncwarp()
    carried = float32(0)
    for last in range(cols - 1, -1, -WARP_SIZE):
        col = last - cuda.laneid
        own = float32(lines[line, col]) if col >= 0 else float32(0)
        value = _warp_recursion(own, decay, carried)
        if col >= 0:
            out[line, col] = (out[line, col] + value - own) * _scale(col, cols, rate, normalise)
        carried = cuda.shfl_sync(ALL_LANES, value, WARP_SIZE - 1)


@cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
def _along_axis(out: Array, rate: float32, decay: float32, keep: float32, normalise: bool) -> None:
    """`out` is [before, the axis, after]. Neighbouring threads take neighbouring lines."""
    before, length, after = out.shape
    outer, inner = divide(cuda.grid(1), after)
    if outer >= before:
        return
    held, running = cuda.local.array(BATCH, float32), float32(0)
    for first in range(0, length, BATCH):
        for at in range(BATCH):
            held[at] = out[outer, uint32(min(first + at, length - 1)), inner]
        for at in range(BATCH):
            if first + at < length:
                running = held[at] + decay * running
                out[outer, uint32(first + at), inner] = running
    running *= decay
    for last in range(length - 1, -1, -BATCH):
        for at in range(BATCH):
            held[at] = out[outer, uint32(max(last - at, 0)), inner]
        for at in range(BATCH):
            if at <= last:
                running = keep * held[at] + decay * running
                scale = _scale(last - at, length, rate, normalise)
                out[outer, uint32(last - at), inner] = running * scale


@variant("smooth", engine="cuda", knobs=[LINE_BLOCK])
def tuned(
    image: Array,
    out: Array,
    horizontal: float,
    vertical: float,
    normalise: bool,
    block: tuple[int, int],
) -> None:
    """A recursion each way on each axis: warp shuffles along x, else one thread per line."""
    (depth, rows, cols), threads = volume_shape(out), math.prod(block)
    lines = depth * rows, cols
    rate, decay = float32(1 / horizontal), float32(math.exp(-1 / horizontal))
    launch = _along_x[blocks_for(depth * rows * WARP_SIZE, SCAN_BLOCK), SCAN_BLOCK]
    launch(image.reshape(lines), rate, decay, normalise, out.reshape(lines))
    for shape, reach in ((depth, rows, cols), horizontal), ((1, depth, rows * cols), vertical):
        if shape[1] > 1:
            rate, decay = float32(1 / reach), float32(math.exp(-1 / reach))
            launch = _along_axis[blocks_for(out.size // shape[1], threads), threads]
            launch(out.reshape(shape), rate, decay, float32(1 - float(decay) ** 2), normalise)
