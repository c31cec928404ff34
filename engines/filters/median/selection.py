"""The tuned CPU kernels: three ways to select a median without a branch.

Each sees the image as [row, value], in which a pixel's neighbour is `channels` values away.
"""

import functools
from typing import Any

import numpy as np
from numpy import uint8

from kernelscope.engines.core.image import Array
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.intrinsics import count_ones
from kernelscope.engines.cpu.simd import (
    REGISTER_FLOATS,
    bits_within,
    load,
    prefetch,
    splat,
    store,
    where_less,
)
from kernelscope.engines.filters.blur.borders import mirror_ends
from kernelscope.engines.filters.median.network import medians_of, sorted_lanes
from kernelscope.engines.filters.nlm.tiles import mirror

BAND = 24
"""The rows that a sorting network walks down before it moves right. They stay in the L1 cache."""
SET_BYTES, SET_ROWS = 4096, 4
"""Rows that are this far apart compete for one set of that cache, which has room for this many."""
MARGIN = 64
"""The values before a padded line's first, which keeps it aligned. A radius takes at most 21."""
LEVELS, QUARTER = 256, 64
STEPS = np.uint8(np.arange(2 * LEVELS) >= LEVELS)
"""From LEVELS − v on, this is the cumulative histogram of the one value v."""
STRIP = 128
"""The columns whose histograms fit in the L1 cache together."""
KEY_LANES = 4 * REGISTER_FLOATS


@inline
def _read_line(image: Array, row: int, channels: int, radius: int, line: Array) -> None:
    source, target = image[mirror(row, len(image))], line[MARGIN:]
    for col in range(len(source)):
        target[col] = source[col]
    mirror_ends(line, MARGIN, len(source) // channels, channels, radius)


@inline
def _store_within(out: Array, row: int, col: int, values: Any, lanes: int, spare: Array) -> None:
    """Store as many of a vector's lanes as the row has room for."""
    if col + lanes <= out.shape[1]:
        store(out, (row, col), values)
        return
    store(spare, 0, values)
    for lane in range(out.shape[1] - col):
        out[row, col + lane] = spare[lane]


@inline
def _row(image: Array, line: int, places: Any, lanes: int) -> Any:
    """One row of the window, sorted. `places` are the offsets of its three or five columns."""
    if lanes > 1:
        prefetch(image, line + places[1] + 3 * lanes)
    left, right = load(image, line + places[0], lanes), load(image, line + places[2], lanes)
    three = left, load(image, line + places[1], lanes), right
    if len(places) == 3:
        return sorted_lanes(three)
    outer = load(image, line + places[3], lanes), load(image, line + places[4], lanes)
    return sorted_lanes(three + outer)


@inline
def _pair(image: Array, lines: Array, first: int, places: Any, lanes: int) -> Any:
    upper, lower = lines[np.uintp(first)], lines[np.uintp(first + 1)]
    return _row(image, upper, places, lanes), _row(image, lower, places, lanes)


@inline
def _first_rows(image: Array, lines: Array, places: Any, lanes: int) -> Any:
    if len(places) == 3:
        return _pair(image, lines, 0, places, lanes)
    return _pair(image, lines, 0, places, lanes) + _pair(image, lines, 2, places, lanes)


@inline
def _walk_down(image: Array, lines: Array, places: Any, lanes: int, band: Array) -> None:
    """Fill a column of vectors, two rows at a time. A sorted row stays in registers."""
    kept, (rows, width) = _first_rows(image, lines, places, lanes), band.shape
    for row in range(0, rows, 2):
        both = kept + _pair(image, lines, row + len(kept), places, lanes)
        (upper, lower), kept = medians_of(both), both[2:]
        # With no second row, the lower medians are overwritten, which is quicker than a branch.
        store(band, min(row + 1, rows - 1) * width + places[1], lower)
        store(band, row * width + places[1], upper)


@functools.cache
def network_kernel(window: int, itemsize: int) -> Any:
    """Build the kernel for a window of 3 or 5."""
    lanes, radius = 4 * REGISTER_FLOATS // itemsize, window // 2

    @kernel
    def network(start: int, stop: int, image: Array, channels: int, out: Array) -> None:
        height, width = image.shape
        cols, border = width // channels, radius * channels
        last, lines = width - border - lanes, np.empty(BAND + window, np.intp)
        has_vectors = last >= border  # A narrower image is all edges, which go value by value.
        pitch = width * itemsize | SET_BYTES
        step = min(BAND, SET_ROWS * SET_BYTES // (pitch & -pitch))
        for top in range(start, stop, step):
            band = out[top : min(top + step, stop)]
            for line in range(step + window):
                lines[line] = mirror(top - radius + line, height) * width
            # The first and last vectors overlap their neighbours, so that the rest are aligned.
            skew = (np.intp(band.ctypes.data) // itemsize + border) % lanes
            for first in range(border - skew, width - border if has_vectors else -lanes, lanes):
                col = min(max(first, border), last)
                five = col - channels, col, col + channels, col - 2 * channels, col + 2 * channels
                _walk_down(image, lines, five[:window], lanes, band)
            for edge in range(2 * radius if has_vectors else cols):
                col = edge if edge < radius or not has_vectors else cols - 2 * radius + edge
                a, b = mirror(col - 1, cols) * channels, mirror(col + 1, cols) * channels
                c, d = mirror(col - 2, cols) * channels, mirror(col + 2, cols) * channels
                for k in range(channels):
                    five = a + k, col * channels + k, b + k, c + k, d + k
                    _walk_down(image, lines, five[:window], 1, band)

    return network


@inline
def _step(value: uint8) -> Any:
    return load(STEPS, LEVELS - np.intp(value), LEVELS)


@inline
def _level_of(counts: Any, half: int, spare: Array) -> int:
    """The number of levels that have at most `half` of the values at or below them."""
    store(spare, 0, counts)
    level = 0
    for first in range(0, LEVELS, QUARTER):
        level += count_ones(bits_within(load(spare, first, QUARTER), 0, half))
    return level


@kernel
def sliding_histograms(
    start: int, stop: int, image: Array, channels: int, window: int, out: Array
) -> None:
    """Slide a cumulative histogram of each column down, and their sum along the row.

    A window has under 256 values, so a histogram is 256 bytes, and the cost ignores its size.
    """
    rows, cols, radius = len(image), image.shape[1] // channels, window // 2
    columns, places = np.empty((STRIP + window, LEVELS), uint8), np.empty(STRIP + window, np.uintp)
    spare = np.empty(LEVELS, uint8)
    for strip in range(-(-cols // STRIP) * channels):
        left, channel = strip // channels * STRIP, strip % channels
        count = min(STRIP, cols - left) + 2 * radius
        for col in range(count):
            places[col] = mirror(left + col - radius, cols) * channels + channel
            column = splat(uint8(0), LEVELS)
            for row in range(start - radius - 1, start + radius):
                column += _step(image[mirror(row, rows), places[col]])
            store(columns, col * LEVELS, column)
        for row in range(start, stop):
            old, new = image[mirror(row - radius - 1, rows)], image[mirror(row + radius, rows)]
            medians, counts = out[row], splat(uint8(0), LEVELS)
            for col in range(count):
                change = _step(new[places[col]]) - _step(old[places[col]])
                column = load(columns, col * LEVELS, LEVELS) + change
                store(columns, col * LEVELS, column)
                counts += column
                if col >= 2 * radius:
                    middle = places[np.uintp(col - radius)]
                    medians[middle] = _level_of(counts, window * window // 2, spare)
                    counts -= load(columns, (col - 2 * radius) * LEVELS, LEVELS)


@kernel
def radix_select(
    start: int, stop: int, image: Array, channels: int, window: int, is_float: bool, out: Array
) -> None:
    """Find each median a bit at a time, by counting the window's values below a trial value.

    The arrays hold unsigned integers, which may be the bits of floats.
    """
    width, radius, bits = out.shape[1], window // 2, np.iinfo(out.dtype).bits
    pitch, sign, unsigned = (width // MARGIN + 4) * MARGIN, 1 << bits - 1, out.dtype.type
    ring, spare = np.zeros((window, pitch), out.dtype), np.empty(KEY_LANES, out.dtype)
    zeros = splat(unsigned(0), KEY_LANES)
    for row in range(start, stop):
        for y in range(row - radius if row == start else row + radius, row + radius + 1):
            line = ring[(y + radius) % window]
            _read_line(image, y, channels, radius, line)
            for col in range(len(line) if is_float else 0):
                # Flipping these bits gives keys that order as the floats do.
                line[col] ^= unsigned(-1 if line[col] & sign else sign)
        for col in range(0, width, KEY_LANES):
            found = zeros
            for bit in range(bits - 1, -1, -1):
                trial, below = found + unsigned(1 << bit), zeros
                for left in range(MARGIN + col - radius * channels, ring.size, pitch):
                    for x in range(window):
                        values = load(ring, left + x * channels, KEY_LANES)
                        below = where_less(values, trial, below + 1, below)
                found = where_less(below, window * window // 2 + 1, trial, found)
            if is_float:
                found = where_less(found, sign, -1 - found, found - sign)
            _store_within(out, row, col, found, KEY_LANES, spare)
