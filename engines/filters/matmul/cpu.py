"""Matrix multiplication on the CPU, from naive to tuned."""

from typing import Any

import numpy as np
from numpy import float32

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.parallel_for import Team, rows_per_call
from kernelscope.engines.cpu.simd import (
    REGISTER_FLOATS,
    aligned_empty,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
)
from kernelscope.engines.cpu.thread_limits import blas_on

ROWS, COLS = 6, 64 if REGISTER_FLOATS == 16 else 16
"""A tile of sums fills three quarters of the vector registers, and leaves the rest for factors."""
DEPTH = 32 * REGISTER_FLOATS
"""The depth of a panel of B that stays in the cache: L1 with AVX2, and L2 with AVX-512."""
BAND_ROWS = (43 if REGISTER_FLOATS == 16 else 32) * ROWS
"""The rows of a packed band of A that stays in the L2 cache."""
SLAB = 1 << 15
"""Rows of B packed at once. A long, narrow B would grow many times by its padding."""
LINE_FLOATS, AHEAD = 16, 8
"""The floats in a cache line, and the rows of a panel by which prefetching runs ahead."""


@kernel
def _dot_products(start: int, stop: int, left: Array, right: Array, out: Array) -> None:
    for row in range(start, stop):
        for col in range(out.shape[1]):
            total = 0.0  # In float32 a long sum would drift.
            for k in range(len(right)):
                total += left[row, k] * right[k, col]
            out[row, col] = total


@variant("matmul", engine=CPU_ENGINES)
def direct(left: Array, right: Array, out: Array, team: Team) -> None:
    """A dot product for each element, which walks down a column of B."""
    team.parallel_for(_dot_products, len(out), left, right, out, max_rows=rows_per_call(right.size))


@kernel
def _scaled_rows(start: int, stop: int, left: Array, right: Array, out: Array) -> None:
    for row in range(start, stop):
        sums = out[row]
        sums[:] = 0
        for k in range(len(right)):
            factor, line = left[row, k], right[k]
            for col in range(len(sums)):
                sums[col] += factor * line[col]


@variant("matmul", engine=CPU_ENGINES)
def reordered(left: Array, right: Array, out: Array, team: Team) -> None:
    """Swaps the two inner loops, so that the innermost walks along rows and vectorises."""
    team.parallel_for(_scaled_rows, len(out), left, right, out, max_rows=rows_per_call(right.size))


@variant("matmul", engine=CPU_ENGINES)
def library(left: Array, right: Array, out: Array, threads: int) -> None:
    """NumPy's BLAS."""
    with blas_on(threads):
        np.matmul(left, right, out=out)


@kernel
def _pack_panels(start: int, stop: int, right: Array, panels: Array) -> None:
    """panels[p, k] is row k of B's p-th strip of columns, padded with zeros."""
    cols = right.shape[1]
    for k in range(start, stop):
        for panel in range(cols // COLS):
            store(panels, (panel, k, 0), load(right, (k, panel * COLS), COLS))
        for col in range(cols // COLS * COLS, len(panels) * COLS):
            panels[col // COLS, k, col % COLS] = right[k, col] if col < cols else 0


@inline
def _add_to(out: Array, row: int, col: int, sums: Any, is_first: bool, spare: Array) -> None:
    if row >= len(out):
        return
    if col + COLS <= out.shape[1]:
        store(out, (row, col), sums if is_first else sums + load(out, (row, col), COLS))
        return
    store(spare, 0, sums)
    for x in range(col, out.shape[1]):
        out[row, x] = spare[x - col] if is_first else spare[x - col] + out[row, x]


@inline
def _tile(strip: Array, panel: Array, depth: int) -> Any:
    """Six rows of A times a panel of B. Each load from B is used six times."""
    s0 = s1 = s2 = s3 = s4 = s5 = splat(float32(0), COLS)
    for k in range(depth):
        for col in range(0, COLS, LINE_FLOATS):
            prefetch(panel, (k + AHEAD) * COLS + col)
        line, at = load(panel, k * COLS, COLS), np.uintp(k)
        s0 = multiply_add(line, strip[0, at], s0)
        s1 = multiply_add(line, strip[1, at], s1)
        s2 = multiply_add(line, strip[2, at], s2)
        s3 = multiply_add(line, strip[3, at], s3)
        s4 = multiply_add(line, strip[4, at], s4)
        s5 = multiply_add(line, strip[5, at], s5)
    return s0, s1, s2, s3, s4, s5


@kernel
def _blocked_rows(start: int, stop: int, left: Array, done: int, panels: Array, out: Array) -> None:
    """`panels` holds the rows of B that follow the first `done`."""
    rows, band = stop - start, out[start:stop]
    packed, spare = np.zeros((rows + ROWS, DEPTH), float32), np.empty(COLS, float32)
    for first in range(0, panels.shape[1], DEPTH):
        depth = min(DEPTH, panels.shape[1] - first)
        for row in range(rows):
            source, target = left[start + row, done + first :], packed[row]
            for k in range(depth):
                target[k] = source[k]
        for panel in range(len(panels)):
            for top in range(0, rows, ROWS):
                for row in range(top, top + ROWS):  # These arrive while the tile is computed.
                    for col in range(panel * COLS, panel * COLS + COLS + 1, LINE_FLOATS):
                        prefetch(band, (row, col))
                sums = _tile(packed[top:], panels[panel, first:], depth)
                for row in range(ROWS):
                    _add_to(band, top + row, panel * COLS, sums[row], done + first == 0, spare)


@variant("matmul", engine=CPU_ENGINES)
def tuned(left: Array, right: Array, out: Array, team: Team) -> None:
    """Packs both matrices into cache-sized blocks, and keeps a tile of sums in registers."""
    for done in range(0, len(right), SLAB):
        slab = right[done : done + SLAB]
        count = -(-slab.shape[1] // COLS)
        panels = aligned_empty(count * len(slab) * COLS, float32).reshape(count, -1, COLS)
        band = rows_per_call(slab.shape[1])
        team.parallel_for(_pack_panels, len(slab), slab, panels, max_rows=band)
        team.parallel_for(_blocked_rows, len(out), left, done, panels, out, max_rows=BAND_ROWS)
