"""The steps of the tuned CPU kernel, which works on one cache-sized tile at a time.

For each offset (down, across), running column sums give every patch distance in a row for the cost
of one. The pair (p, p + offset) has the same weight from both ends, so only half the offsets are
visited. Samples stay in the input's units, where 8-bit sums are exact in float32.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from kernelscope.engines.cpu.jit import step
from kernelscope.engines.cpu.vectors import (
    Vector,
    load,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    splat,
    store,
)
from kernelscope.engines.image import Array, full_scale

LANES = 16
WIDE = 32
"""The exponential is one long chain of dependent steps, so it needs many lanes in flight."""
TILE_ROWS, TILE_COLS = 128, 256
"""The planes and sums of a grey tile fill most of a 512 kB second-level cache."""
GROUP = 7
"""Offsets across that share a pass. Their columns and weights fit in the first-level cache."""

LEAST_EXPONENT = -60.0
"""Smaller weights add nothing, and their products could be denormal, which is slow."""
ROUNDER = np.float32(1.5 * 2**23)
"""Adding this leaves the nearest integer in a float's low bits."""
DRIFT_LIMIT = 1e-3
"""The relative error in a weight that running sums may cause."""


class Plan(NamedTuple):
    """What every tile needs to know."""

    radius: int
    patch: int
    margin: int
    """Rows kept around a tile."""
    side: int
    """Columns kept around a tile: more than the margin, since whole vectors overshoot."""
    slope: np.float32
    """weight = 2 ** (slope × distance)"""
    running: bool
    ceiling: np.float32
    """The largest sample of an integer output, or 0 for floats."""


def plan_for(image: Array, window: int, patch: int, sigma: float, reach: int = 0) -> Plan:
    """`image` is [row, col, channel]. `reach` is how far a value looks beyond its own pixel."""
    scale, radius = full_scale(image.dtype), window // 2
    margin = radius + max(patch // 2, reach)
    side = -(-(margin + GROUP) // LANES) * LANES + LANES
    slope = -math.log2(math.e) / (2 * (sigma * scale) ** 2 * image.shape[2])
    ceiling = 0.0 if image.dtype.kind == "f" else scale
    running = _may_run(image, patch, sigma)
    return Plan(radius, patch, margin, side, np.float32(slope), running, np.float32(ceiling))


def _may_run(image: Array, patch: int, sigma: float) -> bool:
    """Whether what a strong edge leaves behind in a running float32 sum is harmless."""
    if image.dtype == np.uint8:
        return True
    span = (float(image.max()) - float(image.min())) / full_scale(image.dtype)
    drift = 2.0**-24 * span**2 * patch * math.sqrt(2 * TILE_ROWS * patch)
    return bool(drift < DRIFT_LIMIT * 2 * sigma**2)


@njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def aligned(planes: int, rows: int, cols: int) -> Array:
    """Uninitialised float32 planes that start on a cache line."""
    size = planes * rows * cols
    memory = np.empty(size + LANES, np.float32)
    first = -np.intp(memory.ctypes.data) // 4 % LANES
    return memory[first : first + size].reshape(planes, rows, cols)


@step
def whole_vectors(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@step
def _mirror(index: int, size: int) -> int:
    while index < 0 or index >= size:
        index = -1 - index if index < 0 else 2 * size - 1 - index
    return index


@step
def load_tile(image: Array, top: int, left: int, plan: Plan, planes: Array) -> None:
    """Fill `planes` with the tile at (top, left) and its mirrored surroundings."""
    height, width, channels = image.shape
    left -= plan.side
    inside, beyond = max(0, -left), min(planes.shape[2], width - left)
    for channel in range(channels):
        for row in range(planes.shape[1]):
            source_row = _mirror(top - plan.margin + row, height)
            for col in range(inside):
                planes[channel, row, col] = image[source_row, _mirror(left + col, width), channel]
            source, target = image[source_row, left + inside :], planes[channel, row, inside:]
            # With the stride a constant, the grey loop vectorises.
            if channels == 1:
                for col in range(beyond - inside):
                    target[col] = source.flat[col]
            else:
                for col in range(beyond - inside):
                    target[col] = source[col, channel]
            for col in range(beyond, planes.shape[2]):
                planes[channel, row, col] = image[source_row, _mirror(left + col, width), channel]


@step
def _sum_columns(
    guide: Array, corner: int, shift: int, patch: int, pitch: int, count: int, columns: Array
) -> None:
    """columns[k·pitch + x] = Σ (guide[p] − guide[p + shift + k])², for p down from corner + x."""
    channels, rows, stride = guide.shape
    for x in range(0, pitch, LANES):
        for k in range(count):
            total = splat(np.float32(0), LANES)
            for channel in range(channels):
                for row in range(patch):
                    at = corner + x + (channel * rows + row) * stride
                    gap = load(guide, at, LANES) - load(guide, at + shift + k, LANES)
                    total = multiply_add(gap, gap, total)
            store(columns, k * pitch + x, total)


@step
def _slide_columns(
    guide: Array, corner: int, shift: int, patch: int, pitch: int, count: int, columns: Array
) -> None:
    """The same sums, from those of the row above."""
    channels, rows, stride = guide.shape
    for channel in range(channels):
        leaving = corner + (channel * rows - 1) * stride
        entering = leaving + patch * stride
        for x in range(0, pitch, LANES):
            old, new = load(guide, leaving + x, LANES), load(guide, entering + x, LANES)
            for k in range(count):
                old_gap = old - load(guide, leaving + x + shift + k, LANES)
                new_gap = new - load(guide, entering + x + shift + k, LANES)
                total = multiply_add(new_gap, new_gap, load(columns, k * pitch + x, LANES))
                store(columns, k * pitch + x, multiply_add(old_gap * -1, old_gap, total))


@step
def _weight(distance: Vector, slope: np.float32) -> Vector:
    """2 ** (slope × distance), to one part in 10⁴."""
    distance = minimum(distance, np.float32(LEAST_EXPONENT) / slope)
    rounded = multiply_add(distance, slope, ROUNDER)
    rest = multiply_add(distance, slope, ROUNDER - rounded)
    power = multiply_add(rest, 0.0550091, 0.24221098)
    power = multiply_add(multiply_add(power, rest, 0.69328289), rest, 1.0)
    # The whole part of the exponent goes straight into the float's exponent bits.
    bits = reinterpret(power, np.int32) + (reinterpret(rounded, np.int32) << 23)
    return reinterpret(bits, np.float32)


@step
def _patch_sums(columns: Array, x: int, patch: int) -> Vector:
    distance = load(columns, x, WIDE)
    for col in range(x + 1, x + patch, 2):
        distance += load(columns, col, WIDE) + load(columns, col + 1, WIDE)
    return distance


@step
def _weigh(columns: Array, length: int, plan: Plan, weights: Array) -> None:
    """weights[x], from the sum of a patch's width of columns."""
    # Summing one step ahead lets the loads run while the exponential's chain waits on itself.
    distance = _patch_sums(columns, 0, plan.patch)
    for x in range(0, length, WIDE):
        store(weights, x, _weight(distance, plan.slope))
        distance = _patch_sums(columns, x + WIDE, plan.patch)


@step
def _gather(
    weights: Array,
    weight_at: int,
    weight_step: int,
    values: Array,
    value_at: int,
    value_step: int,
    count: int,
    width: int,
    sums: Array,
    row: int,
) -> None:
    """Add `count` weighted values to each pixel of a row. The last plane of `sums` is Σ weight."""
    channels, rows, stride = values.shape
    for x in range(0, width, LANES):
        total, weight_total = load(sums, (0, row, x), LANES), load(sums, (channels, row, x), LANES)
        for k in range(count):
            weight = load(weights, weight_at + x + k * weight_step, LANES)
            total = multiply_add(weight, load(values, value_at + x + k * value_step, LANES), total)
            weight_total += weight
        store(sums, (0, row, x), total)
        store(sums, (channels, row, x), weight_total)
    for channel in range(1, channels):
        value_at += rows * stride
        for x in range(0, width, LANES):
            total = load(sums, (channel, row, x), LANES)
            for k in range(count):
                weight = load(weights, weight_at + x + k * weight_step, LANES)
                total = multiply_add(
                    weight, load(values, value_at + x + k * value_step, LANES), total
                )
            store(sums, (channel, row, x), total)


@step
def _add_offsets(
    guide: Array,
    values: Array,
    plan: Plan,
    down: int,
    across: int,
    count: int,
    rows: int,
    cols: int,
    lines: Array,
    sums: Array,
) -> None:
    """Add the offsets (down, across … across + count − 1) and their opposites to a tile's sums."""
    columns, weights = lines[0], lines[1]
    stride, half = guide.shape[2], plan.patch // 2
    shift = down * stride + across
    # A pair counts if either end is in the tile, so p starts above it and runs past its sides.
    before = max(across + count - 1, 0)
    pitch = whole_vectors(before + cols + max(-across, 0) + 2 * half)
    for row in range(-down, rows):
        origin = (plan.margin + row) * stride + plan.side
        corner = origin - before - half * stride - half
        if plan.running and row > -down:
            _slide_columns(guide, corner, shift, plan.patch, pitch, count, columns)
        else:
            _sum_columns(guide, corner, shift, plan.patch, pitch, count, columns)
        _weigh(columns, count * pitch, plan, weights)
        if row >= 0:
            _gather(weights, before, pitch, values, origin + shift, 1, count, cols, sums, row)
        if row + down < rows:
            _gather(
                weights,
                before - across,
                pitch - 1,
                values,
                origin - across,
                -1,
                count,
                cols,
                sums,
                row + down,
            )


@step
def sum_tile(
    guide: Array, values: Array, plan: Plan, rows: int, cols: int, lines: Array, sums: Array
) -> None:
    """Σ weight·value for each channel, then Σ weight, over every pixel's window."""
    for row in range(rows):
        for x in range(0, cols, LANES):
            for channel in range(len(values)):
                own = load(values, (channel, plan.margin + row, plan.side + x), LANES)
                store(sums, (channel, row, x), own)
            store(sums, (len(values), row, x), splat(np.float32(1), LANES))
    for down in range(plan.radius + 1):
        for across in range(-plan.radius if down else 1, plan.radius + 1, GROUP):
            count = min(GROUP, plan.radius + 1 - across)
            _add_offsets(guide, values, plan, down, across, count, rows, cols, lines, sums)


@step
def store_tile(
    sums: Array, plan: Plan, top: int, left: int, rows: int, cols: int, out: Array
) -> None:
    channels = out.shape[2]
    for row in range(rows):
        target = out[top + row, left:]
        for channel in range(channels):
            for x in range(0, cols, LANES):
                mean = load(sums, (channel, row, x), LANES) / load(sums, (channels, row, x), LANES)
                if plan.ceiling:
                    mean = minimum(maximum(mean + 0.5, 0), plan.ceiling)
                store(sums, (channel, row, x), mean)
            means = sums[channel, row]
            if channels == 1:
                for col in range(cols):
                    target.flat[col] = means[col]
            else:
                for col in range(cols):
                    target[col, channel] = means[col]


@njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def workspace(image: Array, rows: int, plan: Plan) -> tuple[Array, Array, Array]:
    """One thread's planes, lines (columns and weights) and sums, for tiles of `rows` rows."""
    channels, cols = image.shape[2], whole_vectors(min(image.shape[1], TILE_COLS))
    planes = aligned(channels, rows + 2 * plan.margin, cols + 2 * plan.side)
    lines = aligned(2, 1, GROUP * whole_vectors(cols + 2 * plan.margin) + 2 * WIDE + 2 * plan.side)
    lines[:] = 0  # Lanes past a row's end are never used, but garbage in them could be slow.
    return planes, lines, aligned(channels + 1, rows, cols)
