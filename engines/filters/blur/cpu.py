"""Gaussian blur on the CPU, from naive to tuned."""

import functools
from typing import Any

import numpy as np
from numpy import float32, uint16

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.parallel_for import Team, rows_per_call
from kernelscope.engines.cpu.simd import (
    REGISTER_FLOATS,
    Vector,
    aligned_empty,
    convert,
    load,
    maximum,
    minimum,
    multiply_add,
    multiply_high,
    prefetch,
    splat,
    store,
)
from kernelscope.engines.cpu.thread_limits import opencv_on
from kernelscope.engines.filters.blur.borders import as_lines, mirror_ends
from kernelscope.engines.filters.blur.definition import LARGEST, gaussian, radius_of, storing
from kernelscope.engines.filters.nlm.tiles import mirror

FLOAT_LANES, FIXED_LANES = 4 * REGISTER_FLOATS, 8 * REGISTER_FLOATS
"""Four registers of sums, which hide the latency of adding to each."""
FRACTION_BITS = 7
"""In fixed point, the most that leave room in 16 bits for the sum of two 8-bit values."""
FIXED_RADIUS = 48
"""Each weight adds under 1/64 of a level of error in fixed point, so more could pass a level."""


@kernel
def _squares(
    start: int, stop: int, image: Array, weights: Array, half: float32, out: Array
) -> None:
    (rows, cols, channels), radius = image.shape, len(weights) // 2
    for row in range(start, stop):
        for col in range(cols):
            for channel in range(channels):
                total = 0.0
                for down in range(len(weights)):
                    y = mirror(row + down - radius, rows)
                    for across in range(len(weights)):
                        x = mirror(col + across - radius, cols)
                        total += weights[down] * weights[across] * image[y, x, channel]
                out[row, col, channel] = total + half


@variant("blur", engine=CPU_ENGINES)
def direct(image: Array, out: Array, sigma: float, team: Team) -> None:
    """The definition as written: a term for every pixel of the square."""
    weights, (half, _) = gaussian(sigma), storing(out.dtype)
    image, out = np.atleast_3d(image, out)
    band = rows_per_call(out[0].size * len(weights) ** 2)
    team.parallel_for(_squares, len(out), image, weights, half, out, max_rows=band)


@kernel
def _one_axis(
    start: int, stop: int, source: Array, weights: Array, is_down: bool, half: float32, out: Array
) -> None:
    (rows, cols, channels), radius = source.shape, len(weights) // 2
    for row in range(start, stop):
        for col in range(cols):
            for channel in range(channels):
                total = 0.0
                for tap in range(len(weights)):
                    y = mirror(row + tap - radius, rows) if is_down else row
                    x = col if is_down else mirror(col + tap - radius, cols)
                    total += weights[tap] * source[y, x, channel]
                out[row, col, channel] = total + half


@variant("blur", engine=CPU_ENGINES)
def separable(image: Array, out: Array, sigma: float, team: Team) -> None:
    """Blurs down and then across, so the terms grow with the radius and not with its square."""
    weights, (half, _) = gaussian(sigma), storing(out.dtype)
    image, out = np.atleast_3d(image, out)
    between, band = np.empty(out.shape, float32), rows_per_call(out[0].size * len(weights))
    team.parallel_for(_one_axis, len(out), image, weights, True, float32(0), between, max_rows=band)
    team.parallel_for(_one_axis, len(out), between, weights, False, half, out, max_rows=band)


@variant("blur", engine=CPU_ENGINES)
def library(image: Array, out: Array, sigma: float, threads: int) -> None:
    """OpenCV's `GaussianBlur`, in floats, since its fixed point can be over a level off."""
    side, (half, limit) = 2 * radius_of(sigma) + 1, storing(out.dtype)
    with opencv_on(threads) as cv2:
        values = image.astype(np.float64 if out.dtype.kind == "f" else float32)
        blurred = cv2.GaussianBlur(values, (side, side), sigma, borderType=cv2.BORDER_REFLECT)
    out[...] = np.minimum(blurred + half, limit)


@inline
def _find_rows(row: int, image: Array, starts: Array) -> None:
    """starts[0, tap] and starts[1, tap] become the flat indices of the rows `tap` away."""
    for tap in range(starts.shape[1]):
        starts[0, tap] = mirror(row - tap, len(image)) * image.shape[1]
        starts[1, tap] = mirror(row + tap, len(image)) * image.shape[1]


@inline
def _fixed_pair(image: Array, one: int, other: int) -> Vector:
    """The sum of two vectors of 8-bit values, in fixed point."""
    first, second = load(image, one, FIXED_LANES), load(image, other, FIXED_LANES)
    return convert(first, uint16) + convert(second, uint16) << FRACTION_BITS


@kernel
def _fixed_rows(
    start: int, stop: int, image: Array, channels: int, weights: Array, out: Array
) -> None:
    """Blur in 16-bit integers, which fit twice as many lanes as floats do."""
    width, radius = out.shape[1], len(weights) - 1
    margin = -(-radius * channels // FIXED_LANES) * FIXED_LANES
    line, starts = aligned_empty(width + 2 * margin, uint16), np.empty((2, len(weights)), np.intp)
    # Each product is rounded down, by half a unit on average in each of the two passes.
    rounding = uint16(len(weights) + (1 << FRACTION_BITS - 1))
    for row in range(start, stop):
        _find_rows(row, image, starts)
        for first in range(0, width, FIXED_LANES):
            col = min(first, width - FIXED_LANES)  # The last vector overlaps the one before.
            own = starts[0, 0] + col
            for at in range(col, col + FIXED_LANES, 64):
                prefetch(image, (row + radius + 1, at))
                prefetch(out, (row, at))
            total = multiply_high(_fixed_pair(image, own, own), weights[0])
            for tap in range(1, len(weights)):
                pair = _fixed_pair(image, starts[0, tap] + col, starts[1, tap] + col)
                total += multiply_high(pair, weights[tap])
            store(line, margin + col, total)
        mirror_ends(line, margin, width // channels, channels, radius)
        for first in range(0, width, FIXED_LANES):
            col = min(first, width - FIXED_LANES)
            left = right = margin + col
            total = multiply_high(load(line, left, FIXED_LANES) << 1, weights[0]) + rounding
            for tap in range(1, len(weights)):
                left, right = left - channels, right + channels
                pair = load(line, left, FIXED_LANES) + load(line, right, FIXED_LANES)
                total += multiply_high(pair, weights[tap])
            store(out, (row, col), convert(total >> FRACTION_BITS, out.dtype))


@inline
def _add_floats(total: Vector, source: Array, one: int, other: int, weight: float32) -> Vector:
    # Adding the two values first would overflow where both are no-data markers.
    total = multiply_add(convert(load(source, one, FLOAT_LANES), float32), weight, total)
    return multiply_add(convert(load(source, other, FLOAT_LANES), float32), weight, total)


@kernel
def _float_rows(
    start: int,
    stop: int,
    image: Array,
    channels: int,
    weights: Array,
    half: float32,
    limit: float32,
    out: Array,
) -> None:
    width, radius = out.shape[1], len(weights) - 1
    margin = -(-radius * channels // FLOAT_LANES) * FLOAT_LANES
    line, starts = aligned_empty(width + 2 * margin, float32), np.empty((2, len(weights)), np.intp)
    for row in range(start, stop):
        _find_rows(row, image, starts)
        for first in range(0, width, FLOAT_LANES):
            col, total = min(first, width - FLOAT_LANES), splat(float32(0), FLOAT_LANES)
            for tap in range(radius, -1, -1):  # The smallest terms go first, for accuracy.
                above, below = starts[0, tap] + col, starts[1, tap] + col
                total = _add_floats(total, image, above, below, weights[tap])
            store(line, margin + col, maximum(minimum(total, LARGEST), -LARGEST))
        mirror_ends(line, margin, width // channels, channels, radius)
        for first in range(0, width, FLOAT_LANES):
            col, total = min(first, width - FLOAT_LANES), splat(half, FLOAT_LANES)
            for tap in range(radius, -1, -1):
                left, right = margin + col - tap * channels, margin + col + tap * channels
                total = _add_floats(total, line, left, right, weights[tap])
            store(out, (row, col), convert(maximum(minimum(total, limit), -limit), out.dtype))


@functools.lru_cache(maxsize=32)
def _pair_weights(sigma: float, dtype: Any) -> Array:
    """The weight of the two values at each distance. The middle one is counted twice, at half."""
    weights = gaussian(sigma)[radius_of(sigma) :].copy()
    weights[0] /= 2
    return (weights if dtype is float32 else np.rint(weights * 2**16)).astype(dtype)


@variant("blur", engine=CPU_ENGINES)
def tuned(image: Array, out: Array, sigma: float, team: Team) -> None:
    """Both axes on one row while it is in cache, in vectors of 16-bit integers for 8-bit input."""
    radius, cols = radius_of(sigma), image.shape[1]
    is_fixed = image.dtype == np.uint8 and radius <= FIXED_RADIUS
    if image[0].size < (lanes := FIXED_LANES if is_fixed else FLOAT_LANES):
        _with_longer_rows(image, out, sigma, lanes, team)
        return
    lines, blurred = as_lines(image), as_lines(out)
    rows, width = lines.shape
    given, band = (lines, width // cols), rows_per_call(width * (radius + 2) // 2)
    if is_fixed:
        weights = _pair_weights(sigma, uint16)
        team.parallel_for(_fixed_rows, rows, *given, weights, blurred, max_rows=band)
    else:
        weights, stored = _pair_weights(sigma, float32), storing(out.dtype)
        team.parallel_for(_float_rows, rows, *given, weights, *stored, blurred, max_rows=band)


def _with_longer_rows(image: Array, out: Array, sigma: float, lanes: int, team: Team) -> None:
    """Blur an image whose rows are shorter than a vector: on its side, or mirrored further."""
    if is_tall := len(image) >= lanes:
        longer = np.ascontiguousarray(image.swapaxes(0, 1))
    else:
        margins = (0, 0), (0, max(lanes, radius_of(sigma))), (0, 0)
        longer = np.pad(image, margins[: image.ndim], mode="symmetric")
    tuned(longer, blurred := np.empty_like(longer), sigma, team)
    out[...] = blurred.swapaxes(0, 1) if is_tall else blurred[:, : image.shape[1]]
