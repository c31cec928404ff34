"""Gaussian blur in CUDA, from naive to tuned."""

import math

import numpy as np
from numpy import float32, uintp

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import BLOCK, LINE_BLOCK
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cuda.intrinsics import QUAD_BYTES, divide, load128, store128
from kernelscope.engines.cuda.launch import blocks_for, covering
from kernelscope.engines.cuda.limits import REGISTERS_FOR_ANY_BLOCK
from kernelscope.engines.cuda.numba_cuda_compat import cuda
from kernelscope.engines.filters.blur.definition import LARGEST, gaussian, radius_of, storing
from kernelscope.engines.filters.nlm.cuda import mirror, with_channels

STRIP = 4
"""The rows that a block of `tuned` blurs. A column of them is one 16-byte access."""
WIDE_BLOCK = (BLOCK.starting_at((32, 8)),)


@cuda.jit(device=True)
def _clipped(value: float32, limit: float32) -> float32:
    """Rounding can take a mean of the largest values just past them."""
    return max(min(value, limit), -limit)


def _weights_on_device(sigma: float) -> Array:
    return cuda.to_device(gaussian(sigma).astype(np.float32))


@cuda.jit
def _squares(image: Array, weights: Array, half: float32, limit: float32, out: Array) -> None:
    col, row = cuda.grid(2)
    (rows, cols, channels), radius = image.shape, len(weights) // 2
    if row < rows and col < cols:
        for channel in range(channels):
            total = float32(0)
            for down in range(len(weights)):
                y, line = mirror(row + down - radius, rows), float32(0)
                for across in range(len(weights)):
                    x = mirror(col + across - radius, cols)
                    line += weights[across] * float32(image[y, x, channel])
                total += weights[down] * _clipped(line, limit)
            out[row, col, channel] = _clipped(total + half, limit)


@variant("blur", engine="cuda", knobs=WIDE_BLOCK)
def direct(image: Array, out: Array, sigma: float, block: tuple[int, int]) -> None:
    """A thread for each pixel, with a term for every pixel of the square."""
    arguments = with_channels(image), _weights_on_device(sigma), *storing(out.dtype)
    _squares[covering(out.shape, block), block](*arguments, with_channels(out))


@cuda.jit
def _one_axis(
    source: Array, weights: Array, is_down: bool, half: float32, limit: float32, out: Array
) -> None:
    col, row = cuda.grid(2)
    (rows, cols, channels), radius = source.shape, len(weights) // 2
    if row < rows and col < cols:
        for channel in range(channels):
            total = float32(0)
            for tap in range(len(weights)):
                y = mirror(row + tap - radius, rows) if is_down else row
                x = col if is_down else mirror(col + tap - radius, cols)
                total += weights[tap] * float32(source[y, x, channel])
            out[row, col, channel] = _clipped(total + half, limit)


@variant("blur", engine="cuda", knobs=WIDE_BLOCK)
def separable(image: Array, out: Array, sigma: float, block: tuple[int, int]) -> None:
    """One launch blurs down and a second across, through a float image in global memory."""
    image, out, weights = with_channels(image), with_channels(out), _weights_on_device(sigma)
    between, grid = cuda.device_array(out.shape, np.float32), covering(out.shape, block)
    _one_axis[grid, block](image, weights, True, *storing(between.dtype), between)
    _one_axis[grid, block](between, weights, False, *storing(out.dtype), out)


@cuda.jit
def _within_tile(image: Array, weights: Array, half: float32, limit: float32, out: Array) -> None:
    tile = cuda.shared.array(0, float32)
    col, row = cuda.grid(2)
    (rows, cols, channels), radius = image.shape, len(weights) // 2
    x, y, width, height = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.x, cuda.blockDim.y
    for channel in range(channels):
        # The mistake: the tile should have a halo of `radius` more pixels on every side.
        tile[y * width + x] = image[mirror(row, rows), mirror(col, cols), channel]
        cuda.syncthreads()
        total = float32(0)
        for down in range(len(weights)):
            line = min(max(y + down - radius, 0), height - 1) * width
            for across in range(len(weights)):
                value = tile[line + min(max(x + across - radius, 0), width - 1)]
                total += weights[down] * weights[across] * value
        if row < rows and col < cols:
            out[row, col, channel] = _clipped(total + half, limit)
        cuda.syncthreads()


@variant("blur", engine="cuda", name="no-halo", pitfall=True)
def no_halo(image: Array, out: Array, sigma: float, block: tuple[int, int]) -> None:
    """Loads only the block's own pixels into shared memory, so every block's edge shows."""
    arguments = with_channels(image), _weights_on_device(sigma), *storing(out.dtype)
    launch = covering(out.shape, block), block, 0, 4 * math.prod(block)
    _within_tile[launch](*arguments, with_channels(out))


@cuda.jit(device=True)
def _column_sums(
    samples: Array, rows: int, width: int, top: int, col: int, weights: Array, radius: int
) -> tuple[float32, ...]:
    """Blur down one column for four rows at once, so that each value is loaded once for all."""
    a = b = c = d = for_b = for_c = for_d = float32(0)
    tap = 0
    while tap < 2 * radius + STRIP:
        value = float32(samples[uintp(mirror(top - radius + tap, rows) * width + col)])
        for_a = weights[uintp(tap)]
        a, b, c, d = a + for_a * value, b + for_b * value, c + for_c * value, d + for_d * value
        for_b, for_c, for_d = for_a, for_b, for_c
        tap += 1
    limit = float32(LARGEST)
    return _clipped(a, limit), _clipped(b, limit), _clipped(c, limit), _clipped(d, limit)


@cuda.jit(max_registers=REGISTERS_FOR_ANY_BLOCK)
def _strips(
    samples: Array,
    rows: int,
    cols: int,
    channels: int,
    span: int,
    radius: int,
    falloff: float32,
    peak: float32,
    half: float32,
    limit: float32,
    out: Array,
) -> None:
    """A block writes `span` values in each of four rows."""
    columns = cuda.shared.array(0, float32, alignment=QUAD_BYTES)
    thread, threads, width = cuda.threadIdx.x, cuda.blockDim.x, cols * channels
    strip, piece = divide(cuda.blockIdx.x, divide(width + span - 1, span)[0])
    top, left, margin = STRIP * strip, span * piece, radius * channels
    # Working the weights out here saves an upload. Zeros after them serve the strip's lower rows.
    weights, tap = columns[STRIP * (span + 2 * margin) :], thread
    while tap < 2 * radius + STRIP:
        gap = float32(tap - radius)
        weights[tap] = peak * math.exp(falloff * gap * gap) if tap <= 2 * radius else float32(0)
        tap += threads
    cuda.syncthreads()
    place = thread
    while place < span + 2 * margin:
        pixel, channel = divide(left + place, channels)
        col = mirror(pixel - radius, cols) * channels + channel
        store128(columns, place, _column_sums(samples, rows, width, top, col, weights, radius))
        place += threads
    cuda.syncthreads()
    if thread < span and left + thread < width:
        a = b = c = d = half
        tap = 0
        while tap <= 2 * radius:
            weight, four = weights[uintp(tap)], load128(columns, thread + tap * channels)
            a, b = a + weight * four[0], b + weight * four[1]
            c, d = c + weight * four[2], d + weight * four[3]
            tap += 1
        totals = a, b, c, d
        for row in range(STRIP):
            if top + row < rows:
                out[uintp((top + row) * width + left + thread)] = _clipped(totals[row], limit)


@variant("blur", engine="cuda", knobs=[LINE_BLOCK])
def tuned(image: Array, out: Array, sigma: float, block: tuple[int, int]) -> None:
    """Both axes in one launch: four rows and their halo meet in shared memory."""
    (rows, cols, channels), threads = with_channels(image).shape, math.prod(block)
    radius = radius_of(sigma)
    halo = 2 * radius * channels
    # Where the halo is small, the tile leaves room for it, so that one column falls to a thread.
    span = threads - halo if 2 * halo <= threads else threads
    blocks = blocks_for(rows, STRIP) * blocks_for(cols * channels, span)
    shared = 4 * (STRIP * (span + halo) + 2 * radius + STRIP)
    bell = float32(-1 / (2 * sigma**2)), float32(gaussian(sigma)[radius])
    _strips[blocks, threads, 0, shared](
        image.ravel(), rows, cols, channels, span, radius, *bell, *storing(out.dtype), out.ravel()
    )
