"""Labels a small image on two threads within one parallel loop, since each loop's start counts.

Each half numbers its runs from a base of its own, so neither waits for the other's count.
"""

from typing import Any

import numpy as np

from kernelscope.engines.core.image import Array
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.intrinsics import fetch_add
from kernelscope.engines.cpu.parallel_for import Team
from kernelscope.engines.cpu.simd import finish_streaming
from kernelscope.engines.filters.label import runs

HALVES, PIECES = 2, 8
"""The parts in which the image is scanned, and those in which the labels are written."""
TAKEN, SCANNED, NUMBERED, WRITTEN, ENDS = range(5)
"""The threads' counters. From ENDS on comes each half's last run."""


@inline
def _count(counters: Array, which: int, step: int) -> int:
    """Add to a counter, with fences so that other threads' earlier stores are seen after it."""
    finish_streaming()
    found = fetch_add(counters, which, step)
    finish_streaming()
    return int(found)


@inline
def _join_half(
    top: int, bottom: int, base: int, masks: Array, before: Array, corners: bool, parents: Array
) -> int:
    """Turn the rows' counts of runs into the runs above each, unite them, and return the last."""
    end = base
    for row in range(top, bottom):
        before[row], end = end, end + before[row]
    for run in range(base + 1, end + 1):
        parents[np.uint32(run)] = run
    for row in range(top + 1, bottom):
        runs.join_row(masks, row, before, corners, parents)
    return end


@kernel
def _take_parts(
    _start: int,
    _stop: int,
    image: Array,
    low: Any,
    high: Any,
    corners: bool,
    work: Array,
    counters: Array,
    out: Array,
) -> None:
    (rows, cols), middle = image.shape, len(image) // 2
    words = cols // runs.WORD + 1
    counts, lower_base = work[: rows + 1], middle * (cols // 2 + 1)
    before, masks = counts[1:], work[rows + 1 :][: rows * words].view(np.uint64).reshape(rows, -1)
    parents = work[(words + 1) * rows + 1 :].view(np.int32)
    for _ in range(HALVES):
        half = _count(counters, TAKEN, 1)
        if half >= HALVES:
            break
        top, bottom = (middle, rows) if half else (0, middle)
        runs.find_masks(top, bottom, image, low, high, masks, counts)
        base = half * lower_base
        counters[ENDS + half] = _join_half(top, bottom, base, masks, before, corners, parents)
        if _count(counters, SCANNED, 1) == HALVES - 1:
            runs.join_row(masks, middle, before, corners, parents)
            parents[0] = 0
            sets = runs.number_range(parents, np.intp(1), counters[ENDS] + 1, np.intp(0))
            runs.number_range(parents, lower_base + 1, counters[ENDS + 1] + 1, sets)
            _count(counters, NUMBERED, 1)
    while not _count(counters, NUMBERED, 0):
        pass  # Both halves are taken, so the thread that this waits for is running.
    for _ in range(PIECES):
        piece = _count(counters, WRITTEN, 1)
        if piece >= PIECES:
            break
        top, bottom = rows * piece // PIECES, rows * (piece + 1) // PIECES
        runs.write_labels(top, bottom, masks, before, parents, out)


def label_together(image: Array, low: Any, high: Any, corners: bool, out: Array) -> None:
    """The image has at least two rows."""
    rows, cols = image.shape
    # For each row: its count, its masks, and the parents of as many runs as it can hold.
    work = np.empty(rows * (cols // runs.WORD + cols // 4 + 3) + runs.LANES, np.int64)
    counters = np.zeros(ENDS + HALVES, np.int64)
    Team(HALVES).parallel_for(_take_parts, HALVES, image, low, high, corners, work, counters, out)
