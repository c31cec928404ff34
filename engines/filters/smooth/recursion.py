"""The steps of the tuned CPU kernel. With a = exp(−1 / reach), an axis is two recursions in place:

forward   f[i] = u[i] + a·f[i − 1]
backward  s[i] = (1 − a²)·f[i] + a·s[i + 1], starting from s = f at the end
"""

from typing import Any

import numpy as np
from numpy import float32

from kernelscope.engines.core.image import Array
from kernelscope.engines.cpu.decorators import inline
from kernelscope.engines.cpu.simd import (
    REGISTER_FLOATS,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
    transpose_square,
)

TILE = REGISTER_FLOATS
"""Rows that are filtered along x together, one in each lane."""


@inline
def _blend(target: Array, keep: float32, neighbour: Array, decay: float32) -> None:
    for at in range(len(target)):
        target[at] = keep * target[at] + decay * neighbour[at]


@inline
def _kept(decay: float32) -> float32:
    return float32(1 - np.float64(decay) ** 2)


@inline
def along_rows(plane: Array, first: int, last: int, decay: float32) -> None:
    """Smooth columns first…last of a plane along its first axis."""
    for row in range(1, len(plane)):
        _blend(plane[row, first:last], float32(1), plane[row - 1, first:last], decay)
    for row in range(len(plane) - 2, -1, -1):
        _blend(plane[row, first:last], _kept(decay), plane[row + 1, first:last], decay)


@inline
def _along_lanes(lines: Array, turned: Array, decay: float32, coming: Array, due: Array) -> None:
    """Filter transposed rows, one in each lane: a loop-carried dependency prevents SIMD along one.

    Meanwhile it prefetches the rows that are `coming` from the input, and `due` in the output.
    """
    width, keep = lines.shape[1], _kept(decay)
    running: Any = splat(float32(0), TILE)
    for left in range(0, width, TILE):
        transpose_square(lines, left, width, turned, left * TILE, TILE)
        for col in range(left, left + TILE):
            running = multiply_add(running, decay, load(turned, col * TILE, TILE))
            store(turned, col * TILE, running)
            prefetch(due, col * TILE)
    running = running * decay
    for left in range(width - TILE, -1, -TILE):
        for col in range(left + TILE - 1, left - 1, -1):
            running = multiply_add(running, decay, load(turned, col * TILE, TILE) * keep)
            store(turned, col * TILE, running)
            prefetch(coming, (width - col) * TILE)
        transpose_square(turned, left * TILE, TILE, lines, left, width)


@inline
def along_cols(
    source: Array, first: int, last: int, decay: float32, scratch: Array, out: Array
) -> None:
    """Smooth rows first…last of `source` along x. `scratch` is 2 × TILE × the padded width."""
    lines, cols = scratch[0], out.shape[1]
    for top in range(first, last, TILE):
        count = min(TILE, last - top)
        for row in range(count):
            line, given = lines[row], source[top + row]
            for col in range(cols):
                line[col] = given[col]
            for col in range(cols, len(line)):
                line[col] = 0  # The volume is zero beyond its edge.
        _along_lanes(lines, scratch[1], decay, source[top + count :], out[top:])
        for row in range(count):
            line, wanted = lines[row], out[top + row]
            for col in range(cols):
                wanted[col] = line[col]
