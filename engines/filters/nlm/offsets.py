"""The tuned CPU kernel's sums over one tile, a few offsets (down, across) at a time.

Sums that run down the columns, then along the row, give every patch distance for the cost of one.
The pair (p, p + offset) has the same weight from both ends, so only half the offsets are visited.
Places count floats through the whole array, so the next column is LANES further on.
"""

import numpy as np

from kernelscope.engines.core.image import Array
from kernelscope.engines.cpu.decorators import inline
from kernelscope.engines.cpu.parallel_for import stop_asked
from kernelscope.engines.cpu.simd import (
    Vector,
    load,
    minimum,
    multiply_add,
    reinterpret,
    running_sums,
    splat,
    store,
)
from kernelscope.engines.filters.nlm.tiles import GROUP, LANES, WIDE, Plan, rounded_up

PAIR = 2 * LANES
LEAST_EXPONENT = -60.0
"""Smaller weights add nothing, and their products could be denormal, which is slow."""
OWN_WEIGHT = 18.178810
"""A scale for all weights, which cancels out and saves their cubic polynomial one product."""
ROUNDER = np.float32(1.5 * 2**23)
"""Adding this leaves the nearest integer in a float's low bits."""


@inline
def _sum_columns(
    guide: Array, corner: int, shift: int, patch: int, pitch: int, count: int, columns: Array
) -> None:
    """Line k of `columns` is Σ (guide[p] − guide[p + shift + k columns])², for p down a patch."""
    channels, rows, stride = guide.shape
    for k in range(count):
        for x in range(0, pitch, WIDE):
            total = splat(np.float32(0), WIDE)
            for channel in range(channels):
                for row in range(patch):
                    at = corner + x + (channel * rows + row) * stride
                    gap = load(guide, at, WIDE) - load(guide, at + shift + k * LANES, WIDE)
                    total = multiply_add(gap, gap, total)
            store(columns, k * pitch + x, total)


@inline
def _slide_columns(
    guide: Array, corner: int, shift: int, patch: int, pitch: int, count: int, columns: Array
) -> None:
    """Update the column sums from those of the row above."""
    channels, rows, stride = guide.shape
    for channel in range(channels):
        leaving = corner + (channel * rows - 1) * stride
        entering = leaving + patch * stride
        for x in range(0, pitch, WIDE):
            old, new = load(guide, leaving + x, WIDE), load(guide, entering + x, WIDE)
            for k in range(count):
                old_gap = old - load(guide, leaving + x + shift + k * LANES, WIDE)
                new_gap = new - load(guide, entering + x + shift + k * LANES, WIDE)
                total = multiply_add(old_gap * -1, old_gap, load(columns, k * pitch + x, WIDE))
                store(columns, k * pitch + x, multiply_add(new_gap, new_gap, total))


@inline
def _exponent(distance: Vector, slope: np.float32) -> tuple[Vector, Vector]:
    """Split slope × distance into a whole part, in a float's exponent bits, and a fraction."""
    # Positive floats order as their bits do, and the integer units are idle here.
    farthest = reinterpret(splat(np.float32(LEAST_EXPONENT) / slope, PAIR), np.int32)
    distance = reinterpret(minimum(reinterpret(distance, np.int32), farthest), np.float32)
    rounded = multiply_add(distance, slope, ROUNDER)
    return reinterpret(rounded, np.int32) << 23, multiply_add(distance, slope, ROUNDER - rounded)


@inline
def _power(whole: Vector, rest: Vector) -> Vector:
    """OWN_WEIGHT × 2 to that exponent, to one part in 10⁴."""
    power = multiply_add(multiply_add(rest + 4.403107, rest, 12.603058), rest, OWN_WEIGHT)
    return reinterpret(reinterpret(power, np.int32) + whole, np.float32)


@inline
def _next_distances(columns: Array, x: int, width: int, carried: Vector) -> tuple[Vector, Vector]:
    changes = load(columns, x - LANES + width, PAIR) - load(columns, x - LANES, PAIR)
    return running_sums(carried, changes)


@inline
def _weigh(columns: Array, first: int, length: int, plan: Plan, weights: Array) -> None:
    """Compute each weight from the column sums across its patch."""
    width = plan.patch * LANES
    if not plan.runs_across:
        for x in range(first, first + length, PAIR):
            distances = load(columns, x, PAIR)
            for col in range(x + LANES, x + width, LANES):
                distances += load(columns, col, PAIR)
            store(weights, x, _power(*_exponent(distances, plan.slope)))
        return
    carried = splat(np.float32(0), LANES)
    for col in range(first - LANES, first - LANES + width, LANES):
        carried += load(columns, col, LANES)
    # Software pipelining: three stages overlap, to hide the chain's latency.
    distances, carried = _next_distances(columns, first, width, carried)
    whole, rest = _exponent(distances, plan.slope)
    distances, carried = _next_distances(columns, first + PAIR, width, carried)
    for x in range(first, first + length, PAIR):
        store(weights, x, _power(whole, rest))
        whole, rest = _exponent(distances, plan.slope)
        distances, carried = _next_distances(columns, x + 2 * PAIR, width, carried)


@inline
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
    for x in range(0, width, WIDE):
        total, weight_total = load(sums, (0, row, x), WIDE), load(sums, (channels, row, x), WIDE)
        for k in range(count):
            weight = load(weights, weight_at + x + k * weight_step, WIDE)
            total = multiply_add(weight, load(values, value_at + x + k * value_step, WIDE), total)
            weight_total += weight
        store(sums, (0, row, x), total)
        store(sums, (channels, row, x), weight_total)
    for channel in range(1, channels):
        value_at += rows * stride
        for x in range(0, width, WIDE):
            total = load(sums, (channel, row, x), WIDE)
            for k in range(count):
                weight = load(weights, weight_at + x + k * weight_step, WIDE)
                value = load(values, value_at + x + k * value_step, WIDE)
                total = multiply_add(weight, value, total)
            store(sums, (channel, row, x), total)


@inline
def _add_offsets(
    guide: Array,
    values: Array,
    plan: Plan,
    down: int,
    across: int,
    count: int,
    lines: Array,
    sums: Array,
) -> None:
    """Add the offsets (down, across … across + count − 1) and their opposites to a tile's sums."""
    columns, weights, rows = lines[0, LANES:], lines[1], sums.shape[1]
    stride, half, width = guide.shape[2], plan.patch // 2, plan.strip * LANES
    shift = down * stride + across * LANES
    # A pair counts if either end is in the strip, so p starts above it and runs past its sides.
    before = max(across + count - 1, 0)
    pitch = rounded_up(width + (before + max(-across, 0) + 2 * half) * LANES, WIDE)
    for row in range(-down, rows):
        origin = (plan.margin + row) * stride + plan.margin * LANES
        corner = origin - half * stride - (before + half) * LANES
        if plan.runs_down and row > -down:
            _slide_columns(guide, corner, shift, plan.patch, pitch, count, columns)
        else:
            _sum_columns(guide, corner, shift, plan.patch, pitch, count, columns)
        for k in range(count):
            first = k * pitch + (before - max(across + k, 0)) * LANES
            _weigh(columns, first, width + abs(across + k) * LANES, plan, weights)
        own, other = before * LANES, (before - across) * LANES
        step = np.intp(LANES)  # numba would compile `_gather` again for a literal.
        if row >= 0:
            _gather(weights, own, pitch, values, origin + shift, step, count, width, sums, row)
        if row + down < rows:
            at, below = origin - across * LANES, row + down
            _gather(weights, other, pitch - LANES, values, at, -step, count, width, sums, below)


@inline
def sum_tile(
    guide: Array, values: Array, plan: Plan, lines: Array, cells: Array, sums: Array
) -> None:
    """Σ weight·value for each channel, then Σ weight, over every pixel's window."""
    for row in range(sums.shape[1]):
        for x in range(0, plan.strip * LANES, WIDE):
            for channel in range(len(values)):
                own = load(values, (channel, plan.margin + row, plan.margin * LANES + x), WIDE)
                store(sums, (channel, row, x), own * OWN_WEIGHT)
            store(sums, (len(values), row, x), splat(np.float32(OWN_WEIGHT), WIDE))
    for down in range(plan.radius + 1):
        for across in range(-plan.radius if down else 1, plan.radius + 1, GROUP):
            if stop_asked(cells):
                return
            count = plan.radius + 1 - across
            if count >= GROUP:  # As a constant it unrolls, and neighbouring offsets share loads.
                _add_offsets(guide, values, plan, down, across, np.intp(GROUP), lines, sums)
            else:
                _add_offsets(guide, values, plan, down, across, count, lines, sums)
