"""How the tuned CPU kernel lays a tile out: as side-by-side strips, one in each vector lane.

A plane is [row, column within the strip, lane]. So the neighbour to the right is the next whole
vector: every load is aligned, and a sum can run along a row. Samples stay in the input's units,
where 8-bit sums are exact in float32.
"""

import math
from typing import NamedTuple

import numpy as np

from kernelscope.engines.core.image import Array, full_scale
from kernelscope.engines.cpu.decorators import helper, inline
from kernelscope.engines.cpu.simd import (
    REGISTER_FLOATS,
    load,
    maximum,
    minimum,
    store,
    transpose_tile,
)

LANES = REGISTER_FLOATS
STEP = 4
"""Columns taken at once. The exponential is one long chain, so several must be in flight."""
WIDE = STEP * LANES
TILE_ROWS, TILE_COLS = 256, 512
"""The largest tile. Each strip recomputes its margins, so larger tiles repeat less work."""
GROUP = 7
"""Horizontal offsets that share a pass."""
DRIFT_LIMIT = 1e-3
"""The relative error in a weight that running sums may cause."""
CACHE_LINE = 16
"""The floats in a cache line."""
_TRANSPOSED = 8
"""The side of the square that `transpose_tile` moves."""


class Plan(NamedTuple):
    """The geometry and constants that all tiles share."""

    radius: int
    patch: int
    margin: int
    """Rows and columns kept around a strip, with one to spare for vectors that overshoot."""
    strip: int
    """Columns in each lane."""
    slope: np.float32
    """weight = 2 ** (slope × distance)"""
    runs_down: bool
    runs_across: bool
    ceiling: np.float32
    """The largest sample of an integer output, or 0 for floats."""


def plan_for(image: Array, window: int, patch: int, sigma: float, reach: int = 0) -> Plan:
    """Plan the tiles of a [row, col, channel] image. `reach` is the margin that values need."""
    (_, cols, channels), scale, radius = image.shape, full_scale(image.dtype), window // 2
    tiles = -(-cols // TILE_COLS)
    strip = -(-cols // (tiles * WIDE)) * STEP
    return Plan(
        radius,
        patch,
        radius + max(patch // 2, reach) + 1,
        strip,
        np.float32(-math.log2(math.e) / (2 * (sigma * scale) ** 2 * channels)),
        *_may_run(image, patch, sigma, strip + window),
        np.float32(0 if image.dtype.kind == "f" else scale),
    )


def _may_run(image: Array, patch: int, sigma: float, length: int) -> tuple[bool, bool]:
    """Whether running float32 sums stay accurate after a strong edge: (down, across)."""
    is_bytes = image.dtype == np.uint8
    if is_bytes and 255**2 * patch**2 * image.shape[2] < 2**24:
        return True, True
    span = (float(image.max()) - float(image.min())) / full_scale(image.dtype)
    rounding, allowed = 2.0**-24 * span**2, DRIFT_LIMIT * 2 * sigma**2
    down = 0.0 if is_bytes else rounding * patch * math.sqrt(2 * TILE_ROWS * patch)
    across = rounding * patch**2 * math.sqrt(2 * length)
    return down < allowed, down + across < allowed


@inline
def rounded_up(count: int, unit: int) -> int:
    return (count + unit - 1) // unit * unit


@helper
def workspace(image: Array, rows: int, plan: Plan, copies: int) -> tuple[Array, ...]:
    """One thread's `copies` of the planes, its columns and weights, its sums, and one image line.

    They share an allocation, which the allocator keeps. Several would be paged in on every call.
    """
    channels, margin = image.shape[2], plan.margin
    stride = rounded_up(plan.strip + 2 * margin, _TRANSPOSED) * LANES
    length = rounded_up(GROUP * (plan.strip + 2 * margin + STEP) + 4 * margin + 8, 2) * LANES
    width = rounded_up(plan.strip, _TRANSPOSED) * LANES
    lines_at = copies * channels * (rows + 2 * margin) * stride
    sums_at = lines_at + 2 * length
    line_at = sums_at + (channels + 1) * rows * width
    size = line_at + LANES * plan.strip + 2 * margin + _TRANSPOSED
    memory = np.empty(size + CACHE_LINE, np.float32)
    memory = memory[-np.intp(memory.ctypes.data) // 4 % CACHE_LINE :]
    for at in range(lines_at, sums_at):
        memory[at] = 0  # Some columns are read before they are written, and must be finite.
    return (
        memory[:lines_at].reshape(copies, channels, rows + 2 * margin, stride),
        memory[lines_at:sums_at].reshape(2, length),
        memory[sums_at:line_at].reshape(channels + 1, rows, width),
        memory[line_at:size],
    )


@inline
def mirror(index: int, size: int) -> int:
    """The index within `size` that a mirrored border gives, with the edge repeated."""
    while index < 0 or index >= size:
        index = -1 - index if index < 0 else 2 * size - 1 - index
    return index


@inline
def _read_line(source: Array, left: int, channel: int, line: Array) -> None:
    """Read one line from a row [col, channel] of the image, mirrored at its ends."""
    width = len(source)
    inside, beyond = max(0, -left), min(len(line), width - left)
    for col in range(inside):
        line[col] = source[mirror(left + col, width), channel]
    given, wanted = source[left + inside :], line[inside:]
    if source.shape[1] == 1:  # With the stride a constant, the loop vectorises.
        for col in range(beyond - inside):
            wanted[col] = given.flat[col]
    else:
        for col in range(beyond - inside):
            wanted[col] = given[col, channel]
    for col in range(beyond, len(line)):
        line[col] = source[mirror(left + col, width), channel]


@inline
def load_tile(image: Array, top: int, left: int, plan: Plan, line: Array, planes: Array) -> None:
    """Fill `planes` with the tile at (top, left) and its mirrored surroundings."""
    for channel in range(len(planes)):
        for row in range(planes.shape[1]):
            source = image[mirror(top - plan.margin + row, len(image))]
            _read_line(source, left - plan.margin, channel, line)
            target = planes[channel, row]
            for col in range(0, len(target) // LANES, _TRANSPOSED):
                for lane in range(0, LANES, _TRANSPOSED):
                    at = lane * plan.strip + col
                    transpose_tile(line, at, plan.strip, target, col * LANES + lane, LANES)


@inline
def store_tile(sums: Array, plan: Plan, top: int, left: int, line: Array, out: Array) -> None:
    channels, cols = out.shape[2], min(LANES * plan.strip, out.shape[1] - left)
    for row in range(sums.shape[1]):
        target, weights = out[top + row, left:], sums[channels, row]
        for channel in range(channels):
            means = sums[channel, row]
            for at in range(0, plan.strip * LANES, WIDE):
                mean = load(means, at, WIDE) / load(weights, at, WIDE)
                if plan.ceiling:
                    mean = minimum(maximum(mean + 0.5, 0), plan.ceiling)
                store(means, at, mean)
            # From the right, so that a strip overwrites what the one before it overshot.
            for col in range(len(means) // LANES - _TRANSPOSED, -1, -_TRANSPOSED):
                for lane in range(0, LANES, _TRANSPOSED):
                    at = lane * plan.strip + col
                    transpose_tile(means, col * LANES + lane, LANES, line, at, plan.strip)
            if channels == 1:
                for col in range(cols):
                    target.flat[col] = line[col]
            else:
                for col in range(cols):
                    target[col, channel] = line[col]
