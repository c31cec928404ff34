"""Macroblock sums on the CPU, from naive to tuned. Threads take rows of macroblocks."""

from typing import Any

import numpy as np

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.parallel_for import Team, rows_per_call
from kernelscope.engines.cpu.simd import REGISTER_FLOATS, aligned_empty, load, prefetch, sad, store
from kernelscope.engines.filters.frame_sums.definition import SIDE

LANES = 4 * REGISTER_FLOATS
WORDS, HALF = LANES // 8, LANES // 2
AHEAD = 1024
"""The pixels by which prefetching runs ahead."""


@inline
def _term(which: int, current: Array, first: Array, second: Array, row: int, col: int) -> float:
    """One pixel's term, in float64, which holds any block's integer sum exactly."""
    own = np.float64(current[row, col])
    if which == 0:
        right, below = min(col + 1, current.shape[1] - 1), min(row + 1, len(current) - 1)
        return abs(own - current[row, right]) + abs(own - current[below, col])
    return own if which == 3 else abs(own - (first if which == 1 else second)[row, col])


@kernel
def _by_columns(
    start: int, stop: int, current: Array, first: Array, second: Array, sums: Array
) -> None:
    for col in range(start * SIDE, min(stop * SIDE, current.shape[1])):
        for row in range(len(current)):
            for which in range(4):
                term = _term(which, current, first, second, row, col)
                sums[which, row // SIDE, col // SIDE] += term


@variant("frame-sums", engine=CPU_ENGINES, name="column-major")
def column_major(current: Array, first: Array, second: Array, out: Array, team: Team) -> None:
    """Walks down each column, so consecutive pixels are on different cache lines."""
    sums, band = np.zeros(out.shape), rows_per_call(SIDE * len(current))
    team.parallel_for(_by_columns, out.shape[2], current, first, second, sums, max_rows=band)
    out[...] = sums


@inline
def _block_sum(which: int, current: Array, first: Array, second: Array, y: int, x: int) -> float:
    total = 0.0
    for row in range(y * SIDE, min(y * SIDE + SIDE, len(current))):
        for col in range(x * SIDE, min(x * SIDE + SIDE, current.shape[1])):
            total += _term(which, current, first, second, row, col)
    return total


@kernel
def _one_sum(
    start: int, stop: int, which: int, current: Array, first: Array, second: Array, out: Array
) -> None:
    for y in range(start, stop):
        for x in range(out.shape[2]):
            out[which, y, x] = _block_sum(which, current, first, second, y, x)


@variant("frame-sums", engine=CPU_ENGINES, name="four-passes")
def four_passes(current: Array, first: Array, second: Array, out: Array, team: Team) -> None:
    """Walks along rows, but reads the frame again for each of the four sums."""
    band = rows_per_call(SIDE * current.shape[1])
    for which in range(4):
        team.parallel_for(_one_sum, out.shape[1], which, current, first, second, out, max_rows=band)


@inline
def _packed_sums(
    current: Array, first: Array, second: Array, at: int, right: Any, below: int
) -> Any:
    """Pack the sums as four 16-bit fields per lane, each enough for 16 rows of 8 pixels."""
    own = load(current, at, LANES)
    prefetch(current, below + AHEAD)
    prefetch(first, at + AHEAD)
    prefetch(second, at + AHEAD)
    intra = sad(own, right) + sad(own, load(current, below, LANES))
    inter1, inter2 = sad(own, load(first, at, LANES)), sad(own, load(second, at, LANES))
    return intra + (inter1 << 16) + (inter2 << 32) + (sad(own, own * 0) << 48)


@kernel
def _byte_rows(
    start: int, stop: int, current: Array, first: Array, second: Array, out: Array
) -> None:
    rows, cols = current.shape
    whole = cols // SIDE * SIDE if cols >= LANES else 0
    # The last vector ends with the last whole block, so it may overlap the one before.
    inner, last = (whole - 1) // LANES * LANES, whole - LANES
    sums, edge = aligned_empty(inner // 8 + WORDS, np.uint64), np.empty(LANES, np.uint8)
    for y in range(start, stop):
        sums[:] = 0
        for row in range(y * SIDE, min(y * SIDE + SIDE, rows) if whole else 0):
            line, under = row * cols, min(row + 1, rows - 1) * cols
            # The last pixel of a row stands in for its own right neighbour.
            edge[LANES - 1] = current[row, min(whole, cols - 1)]
            store(edge, 0, load(current, line + last + 1, HALF))
            store(edge, HALF - 1, load(current, line + last + HALF, HALF))
            for col in range(0, inner, LANES):
                right = load(current, line + col + 1, LANES)
                found = _packed_sums(current, first, second, line + col, right, under + col)
                store(sums, col >> 3, load(sums, col >> 3, WORDS) + found)
            right = load(edge, 0, LANES)
            found = _packed_sums(current, first, second, line + last, right, under + last)
            store(sums, inner >> 3, load(sums, inner >> 3, WORDS) + found)
        for word in range(inner // 8, whole // 8 if whole else inner // 8):
            sums[word] = sums[word + (inner - last) // 8]
        for which in range(4):
            blocks, shift, field = out[which, y], np.uint64(16 * which), np.uint64(0xFFFF)
            for x in range(whole // SIDE):
                halves = sums[np.uintp(2 * x)], sums[np.uintp(2 * x + 1)]
                blocks[x] = (halves[0] >> shift & field) + (halves[1] >> shift & field)
            for x in range(whole // SIDE, len(blocks)):
                blocks[x] = _block_sum(which, current, first, second, y, x)


@kernel
def _wide_rows(
    start: int, stop: int, current: Array, first: Array, second: Array, out: Array
) -> None:
    """Sums down the columns of a row of blocks, which vectorises, and only then across them."""
    rows, cols = current.shape
    sums, own = np.empty((4, cols), np.float32), np.empty(cols + 1, np.float32)
    intra, inter1, inter2, dc = sums[0], sums[1], sums[2], sums[3]
    for y in range(start, stop):
        sums[:] = 0
        for row in range(y * SIDE, min(y * SIDE + SIDE, rows)):
            line = current[row]
            below = current[min(row + 1, rows - 1)]
            one = first[row]
            two = second[row]
            for col in range(cols):
                own[col] = line[col]
                dc[col] += own[col]
            own[cols], right = own[cols - 1], own[1:]
            for col in range(cols):
                intra[col] += abs(own[col] - right[col]) + abs(own[col] - np.float32(below[col]))
            for col in range(cols):
                inter1[col] += abs(own[col] - np.float32(one[col]))
                inter2[col] += abs(own[col] - np.float32(two[col]))
        for which, x in np.ndindex(4, out.shape[2]):
            total = 0.0  # A column's 16-bit sum is exact in float32, but a block's is not.
            for col in range(x * SIDE, min(x * SIDE + SIDE, cols)):
                total += sums[which, col]
            out[which, y, x] = total


@variant("frame-sums", engine=CPU_ENGINES)
def tuned(current: Array, first: Array, second: Array, out: Array, team: Team) -> None:
    """One pass along the rows, by sums of absolute differences, all four packed in one lane."""
    rows = _byte_rows if current.dtype == np.uint8 else _wide_rows
    band = rows_per_call(SIDE * current.shape[1] * (4 if team.threads else 1))
    team.parallel_for(rows, out.shape[1], current, first, second, out, max_rows=band)
