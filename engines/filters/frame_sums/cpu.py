"""Macroblock sums on the CPU, from naive to tuned. Threads are dealt rows of macroblocks."""

from typing import Any

import numpy as np

from kernelscope.engines.catalogue import variant
from kernelscope.engines.cpu.jit import kernel, step
from kernelscope.engines.cpu.team import Team, band_of
from kernelscope.engines.cpu.vectors import load, maximum, minimum, paired, store
from kernelscope.engines.filters.frame_sums.definition import SIDE
from kernelscope.engines.image import Array
from kernelscope.engines.knobs import CPU_ENGINES

LANES = 2 * SIDE


@step
def _term(which: int, current: Array, first: Array, second: Array, row: int, col: int) -> float:
    """In float64, which holds any block's integer sum exactly."""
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
                sums[which, row // SIDE, col // SIDE] += _term(
                    which, current, first, second, row, col
                )


@variant("frame-sums", engine=CPU_ENGINES, name="column-major")
def column_major(current: Array, first: Array, second: Array, out: Array, team: Team) -> None:
    """Walks down each column, so every pixel is on another cache line than the last."""
    sums = np.zeros(out.shape)
    team.deal(
        _by_columns, out.shape[2], current, first, second, sums, band=band_of(SIDE * len(current))
    )
    out[...] = sums


@step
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
    for which in range(4):
        team.deal(
            _one_sum,
            out.shape[1],
            which,
            current,
            first,
            second,
            out,
            band=band_of(SIDE * current.shape[1]),
        )


@step
def _gap(one: Any, other: Any) -> Any:
    return maximum(one, other) - minimum(one, other)


@step
def _pair_sums(samples: Any, bits: int) -> Any:
    """Neighbours added, at twice the width, without the shuffles that widening would take."""
    pairs = paired(samples)
    return (pairs & (1 << bits) - 1) + (pairs >> bits)


@step
def _terms(own: Any, right: Any, below: Any, first: Any, second: Any, bits: int) -> Any:
    intra = _pair_sums(_gap(own, right), bits) + _pair_sums(_gap(own, below), bits)
    return (
        intra,
        _pair_sums(_gap(own, first), bits),
        _pair_sums(_gap(own, second), bits),
        _pair_sums(own, bits),
    )


@step
def _row_terms(current: Array, first: Array, second: Array, row: int, col: int, edge: Array) -> Any:
    rows, cols = current.shape
    at = row * cols + col
    if col + LANES < cols:
        right = load(current, at + 1, LANES)
    else:
        right = load(edge, (row % SIDE, 1), LANES)
    below = load(current, at + cols if row + 1 < rows else at, LANES)
    bits = np.iinfo(current.dtype).bits
    return _terms(
        load(current, at, LANES),
        right,
        below,
        load(first, at, LANES),
        load(second, at, LANES),
        bits,
    )


@kernel
def _integer_rows(
    start: int, stop: int, current: Array, first: Array, second: Array, wide: Array, out: Array
) -> None:
    """`wide` only lends its type, of twice the samples' width."""
    rows, cols = current.shape
    whole = cols // LANES * LANES
    lanes, edge = np.empty((4, SIDE), wide.dtype), np.empty((SIDE, LANES + 1), current.dtype)
    for y in range(start, stop):
        top, bottom = y * SIDE, min(y * SIDE + SIDE, rows)
        if whole == cols:  # The last pixel stands in for its own right neighbour.
            for row in range(top, bottom):
                store(edge, (row - top, 0), load(current, (row, cols - LANES), LANES))
                edge[row - top, LANES] = current[row, cols - 1]
        for col in range(0, whole, LANES):
            intra, inter1, inter2, dc = _row_terms(current, first, second, top, col, edge)
            for row in range(top + 1, bottom):
                a, b, c, d = _row_terms(current, first, second, row, col, edge)
                intra, inter1, inter2, dc = intra + a, inter1 + b, inter2 + c, dc + d
            for which, sums in enumerate((intra, inter1, inter2, dc)):
                store(lanes, (which, 0), sums)
            for which in range(4):
                for half in range(2):
                    total = np.uint32(0)
                    for lane in range(SIDE // 2):
                        total = np.uint32(total + lanes[which, half * (SIDE // 2) + lane])
                    out[which, y, col // SIDE + half] = total
        for x in range(whole // SIDE, out.shape[2]):
            for which in range(4):
                out[which, y, x] = _block_sum(which, current, first, second, y, x)


@kernel
def _float_rows(
    start: int, stop: int, current: Array, first: Array, second: Array, out: Array
) -> None:
    for y in range(start, stop):
        for x in range(out.shape[2]):
            for which in range(4):
                out[which, y, x] = _block_sum(which, current, first, second, y, x)


@variant("frame-sums", engine=CPU_ENGINES)
def tuned(current: Array, first: Array, second: Array, out: Array, team: Team) -> None:
    """One pass, two blocks at a time, with all four sums in narrow vector lanes."""
    frames, band = (current, first, second), band_of(SIDE * current.shape[1])
    if current.dtype.kind == "f":
        team.deal(_float_rows, out.shape[1], *frames, out, band=band)
    else:
        wide = np.empty(0, np.uint16 if current.itemsize == 1 else np.uint32)
        team.deal(_integer_rows, out.shape[1], *frames, wide, out, band=band)
