"""The tuned CPU kernels, which run one complex transform in each vector lane.

Columns go first, each two real ones as one complex. Their spectra are symmetric, so only half the
rows need the second transform. A long signal is folded into a matrix (the four-step FFT), with
twiddle factors between the two transforms.
"""

import functools
from typing import Any

import numpy as np
from numpy import float32

from kernelscope.engines.core.image import Array
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.intrinsics import count_ones
from kernelscope.engines.cpu.simd import (
    LINE,
    REGISTER_FLOATS,
    aligned_empty,
    backwards,
    interleave,
    load,
    multiply_add,
    prefetch,
    store,
    transpose_square,
)

LANES = REGISTER_FLOATS
PAIR = 2 * LANES
"""An element of a batch is a vector of real parts, then one of imaginary parts."""
BLOCK = 256
"""The elements whose first stages are done together, while they are in the L1 cache."""
AHEAD = 16
"""The rows by which prefetching runs ahead of a walk down the columns."""
FINE = 32
"""Along a folded signal's row, a twiddle is the product of a coarse one and one of these many."""
LINE_FLOATS = LINE // 4


@functools.lru_cache(maxsize=32)
def turns(count: int, period: int) -> Array:
    """The twiddle factors exp(−2πi·k / period), for k below `count`."""
    return np.exp(-2j * np.pi * np.arange(count) / period).astype(np.complex64)


@functools.lru_cache(maxsize=32)
def bit_reversal(size: int) -> Array:
    order = np.zeros(1, np.uint32)
    while len(order) < size:
        order = np.concatenate([2 * order, 2 * order + 1])
    return order


@inline
def _get(batch: Array, index: int) -> Any:
    return load(batch, index * PAIR, LANES), load(batch, index * PAIR + LANES, LANES)


@inline
def _put(batch: Array, index: int, real: Any, imag: Any) -> None:
    store(batch, index * PAIR, real)
    store(batch, index * PAIR + LANES, imag)


@inline
def _times(real: Any, imag: Any, cos: Any, sin: Any) -> Any:
    return multiply_add(real, cos, imag * sin * -1), multiply_add(real, sin, imag * cos)


@inline
def _turned(batch: Array, index: int, turn: np.complex64) -> Any:
    real, imag = _get(batch, index)
    return _times(real, imag, turn.real, turn.imag)


@inline
def _stages(batch: Array, start: int, stop: int, span: int, circle: Array) -> int:
    """Do the stages from `span` on that fit in elements start…stop. Returns the span reached."""
    while 4 * span <= stop - start:
        stride = len(circle) // (4 * span)
        for first in range(start, stop, 4 * span):
            for offset in range(span):
                at, angle = first + offset, offset * stride
                ar, ai = _get(batch, at)
                br, bi = _turned(batch, at + span, circle[np.uintp(2 * angle)])
                cr, ci = _turned(batch, at + 2 * span, circle[np.uintp(angle)])
                dr, di = _turned(batch, at + 3 * span, circle[np.uintp(3 * angle)])
                _put(batch, at, (ar + br) + (cr + dr), (ai + bi) + (ci + di))
                _put(batch, at + span, (ar - br) + (ci - di), (ai - bi) - (cr - dr))
                _put(batch, at + 2 * span, (ar + br) - (cr + dr), (ai + bi) - (ci + di))
                _put(batch, at + 3 * span, (ar - br) - (ci - di), (ai - bi) + (cr - dr))
        span *= 4
    return span


@inline
def _transform(batch: Array, circle: Array) -> None:
    """Transform in place, from bit-reversed order, with two radix-2 stages per pass."""
    size = reached = len(circle)
    block, is_odd = min(size, BLOCK), size & 0x2AAAAAAA != 0  # An odd number of stages.
    for start in range(0, size, block):
        for first in range(start, start + block if is_odd else 0, 2):
            (ar, ai), (br, bi) = _get(batch, first), _get(batch, first + 1)
            _put(batch, first, ar + br, ai + bi)
            _put(batch, first + 1, ar - br, ai - bi)
        reached = _stages(batch, start, start + block, 1 + is_odd, circle)
    _stages(batch, np.intp(0), size, reached, circle)


@inline
def _prefetch_pair(array: Array, first: int) -> None:
    for at in range(first, first + PAIR + 1, LINE_FLOATS):
        prefetch(array, at)


@kernel
def columns(
    start: int, stop: int, image: Array, order: Array, circle: Array, middle: Array
) -> None:
    """middle[k // LANES, col] is the batch element for frequencies k of that column."""
    rows, cols = image.shape
    batch, tile = aligned_empty(rows * PAIR, float32), aligned_empty(PAIR * PAIR, float32)
    if cols < PAIR:
        batch[:] = 0
    for left in range(start * PAIR, stop * PAIR, PAIR):
        for row in range(rows):
            if cols >= PAIR:
                _prefetch_pair(image, (row + AHEAD) * cols + left)
                store(batch, order[row] * PAIR, load(image, (row, left), PAIR))
            else:
                for col in range(cols):
                    batch[order[row] * PAIR + col] = image[row, col]
        _transform(batch, circle)
        for group in range(len(middle)):
            to = (group * middle.shape[1] + left) * PAIR
            for lane in range(LANES):
                k = (group * LANES + lane) & (rows - 1)
                (zr, zi), (mr, mi) = _get(batch, k), _get(batch, -k & (rows - 1))
                # Use symmetry to separate the two real columns of one complex transform.
                _put(tile, lane, (zr + mr) * 0.5, (zi - mi) * 0.5)
                _put(tile, LANES + lane, (zi + mi) * 0.5, (mr - zr) * 0.5)
                for at in range(0, 2 * PAIR, LINE_FLOATS):
                    prefetch(middle, to + (middle.shape[1] + 2 * lane) * PAIR + at)
            for quarter in range(4):
                at = quarter // 2 * LANES * PAIR + quarter % 2 * LANES
                transpose_square(tile, at, PAIR, middle, to + at, PAIR)


@kernel
def image_rows(
    start: int, stop: int, middle: Array, order: Array, circle: Array, out: Array
) -> None:
    rows, cols = len(out), len(order)
    batch, pitch = aligned_empty(max(cols, LANES) * PAIR, float32), max(cols, LANES) + LANES
    # Padded, or the rows of a tile would all compete for one set of the cache.
    parts = aligned_empty(PAIR * pitch, float32).reshape(2, LANES, pitch)
    floats, whole = out.view(float32), out.shape[1] // LANES * LANES
    for group in range(start, stop):
        for col in range(cols):
            store(batch, order[col] * PAIR, load(middle, (group, col, 0), PAIR))
        _transform(batch, circle)
        for col in range(0, cols, LANES):
            transpose_square(batch, col * PAIR, PAIR, parts[0], col, pitch)
            transpose_square(batch, col * PAIR + LANES, PAIR, parts[1], col, pitch)
        for lane in range(min(LANES, rows // 2 + 1 - group * LANES)):
            k, real, imag = group * LANES + lane, parts[0, lane], parts[1, lane]
            mirror, real[cols], imag[cols] = -k & (rows - 1), real[0], imag[0]
            for col in range(0, whole, LANES):
                _prefetch_pair(floats, (mirror - 1) * floats.shape[1] + 2 * col)
                _prefetch_pair(floats, (k + 1) * floats.shape[1] + 2 * col)
                at = cols - col - (LANES - 1)
                opposite = _conjugates(load(real, at, LANES), load(imag, at, LANES))
                store(floats, (mirror, 2 * col), opposite)
                own = interleave(load(real, col, LANES), load(imag, col, LANES))
                store(floats, (k, 2 * col), own)
            for col in range(whole, out.shape[1]):
                out[mirror, col] = complex(real[cols - col], -imag[cols - col])
                out[k, col] = complex(real[col], imag[col])


@inline
def _conjugates(real: Any, imag: Any) -> Any:
    """The lanes' conjugates as complex numbers, last first."""
    return interleave(backwards(real), backwards(imag) * -1)


@inline
def _twiddles(first: int, step: int, circle: Array, fine: Array, table: Array) -> None:
    """Element n of `table` gets the twiddles of column n × step, for rows from `first` on."""
    rows, shift = len(fine), count_ones(np.uint64(len(fine) - 1))
    for n in range(len(table)):
        for lane in range(LANES):
            angle = (first + lane) * n * step & (rows * len(circle) - 1)
            turn = circle[np.uintp(angle >> shift)] * fine[np.uintp(angle & (rows - 1))]
            table[n, lane], table[n, LANES + lane] = turn.real, turn.imag


@kernel
def signal_rows(
    start: int, stop: int, middle: Array, order: Array, circle: Array, fine: Array, out: Array
) -> None:
    """Transform a folded signal's rows. `fine` holds the twiddles between two of `circle`'s."""
    rows, cols = len(fine), len(order)
    size, batch, floats = rows * cols, aligned_empty(cols * PAIR, float32), out.view(float32)
    near, far = np.empty((FINE, PAIR), float32), np.empty((cols // FINE + 1, PAIR), float32)
    for group in range(start, stop):
        first = group * LANES
        _twiddles(first, np.intp(1), circle, fine, near)
        _twiddles(first, np.intp(FINE), circle, fine, far)
        for col in range(cols):
            turn = _times(*_get(near, col % FINE), *_get(far, col // FINE))
            _put(batch, np.intp(order[col]), *_times(*_get(middle[group], col), *turn))
        _transform(batch, circle)
        lanes = min(LANES, rows // 2 + 1 - first)
        for col in range(cols):
            k, (real, imag) = first + rows * col, _get(batch, col)
            if lanes == LANES and 2 * col < cols:
                _prefetch_pair(floats, 2 * (k + AHEAD * rows))
                store(floats, 2 * k, interleave(real, imag))
            elif lanes == LANES:
                at = size - k - (LANES - 1)
                _prefetch_pair(floats, 2 * (at - AHEAD * rows))
                store(floats, 2 * at, _conjugates(real, imag))
            else:
                for lane in range(lanes):
                    value = complex(batch[col * PAIR + lane], batch[col * PAIR + LANES + lane])
                    is_low = 2 * (k + lane) <= size
                    out[0, k + lane if is_low else size - k - lane] = (
                        value if is_low else value.conjugate()
                    )
