"""The tuned CPU kernels, which see a row as 64-pixel bit masks and label its runs, not its pixels.

Runs are numbered from 1 in raster order. The run at a pixel is the last that starts at or before
it, so counting start bits gives its number, and no list of runs is ever made.
"""

from typing import Any

import numpy as np
from numpy import uint64

from kernelscope.engines.cpu.bits import count_ones, trailing_zeros
from kernelscope.engines.cpu.jit import kernel, step
from kernelscope.engines.cpu.vectors import bits_within, load, splat, store
from kernelscope.engines.filters.label.forest import number_roots, unite
from kernelscope.engines.image import Array

WORD = 64
LANES = 16
ONE, TOP = uint64(1), uint64(WORD - 1)


@step
def _shifted(word: uint64, previous: uint64) -> uint64:
    """Each pixel's left neighbour."""
    return word << ONE | previous >> TOP


@kernel
def find_masks(
    start: int, stop: int, image: Array, low: Any, high: Any, masks: Array, counts: Array
) -> None:
    """masks[row] holds the foreground, and counts[row + 1] its number of runs."""
    cols = image.shape[1]
    for row in range(start, stop):
        for index in range(cols // WORD):
            masks[row, index] = bits_within(load(image, (row, index * WORD), WORD), low, high)
        # The last word is never full, so every run ends within the masks.
        rest = uint64(0)
        for col in range(cols // WORD * WORD, cols):
            rest |= uint64((low <= image[row, col]) & (image[row, col] <= high)) << uint64(
                col % WORD
            )
        masks[row, cols // WORD] = rest
        runs, previous = 0, uint64(0)
        for word in masks[row]:
            runs += count_ones(word & ~_shifted(word, previous))
            previous = word
        counts[row + 1] = runs


@step
def _join_row(masks: Array, row: int, before: Array, corners: bool, parents: Array) -> None:
    """Two runs touch where the later one starts, so each contact is one bit."""
    upper_runs, lower_runs = before[row - 1], before[row]
    last_upper = last_lower = uint64(0)
    for index in range(masks.shape[1]):
        upper, lower = masks[row - 1, index], masks[row, index]
        upper_left, lower_left = _shifted(upper, last_upper), _shifted(lower, last_lower)
        upper_starts, lower_starts = upper & ~upper_left, lower & ~lower_left
        contacts = lower_starts & upper | upper_starts & lower
        if corners:
            contacts |= lower_starts & upper_left | upper_starts & lower_left
        while contacts:
            so_far = contacts ^ (contacts - ONE)
            unite(
                parents,
                lower_runs + count_ones(lower_starts & so_far),
                upper_runs + count_ones(upper_starts & so_far),
            )
            contacts &= ~so_far
        upper_runs += count_ones(upper_starts)
        lower_runs += count_ones(lower_starts)
        last_upper, last_lower = upper, lower


@kernel
def join_bands(
    start: int, stop: int, masks: Array, before: Array, corners: bool, parents: Array, seams: Array
) -> None:
    """before[row] is the number of runs above the row. A band touches only its own runs."""
    for run in range(before[start] + 1, before[stop] + 1):
        parents[np.uint32(run)] = run
    seams[start] = True
    for row in range(start + 1, stop):
        _join_row(masks, row, before, corners, parents)


@kernel
def join_seams(
    start: int, stop: int, masks: Array, before: Array, corners: bool, parents: Array, seams: Array
) -> None:
    for row in range(start, stop):
        if seams[row]:
            _join_row(masks, row, before, corners, parents)
    number_roots(parents)


@step
def _fill(line: Array, start: int, stop: int, label: np.int32) -> None:
    """Whole vectors, which may overshoot: whatever comes next in the row overwrites the excess."""
    labels = splat(label, LANES)
    while start + LANES <= len(line):
        store(line, start, labels)
        start += LANES
        if start >= stop:
            return
    for col in range(start, stop):
        line[col] = label


@kernel
def write_labels(
    start: int, stop: int, masks: Array, before: Array, labels: Array, out: Array
) -> None:
    for row in range(start, stop):
        line, run = out[row], before[row]
        done, inside, previous = 0, 0, uint64(0)
        for index in range(masks.shape[1]):
            word = masks[row, index]
            edges, previous = word ^ _shifted(word, previous), word
            while edges:
                edge = index * WORD + trailing_zeros(edges)
                _fill(line, done, edge, labels[np.uint32(run * inside)])
                done, inside = edge, 1 - inside
                run += inside
                edges &= edges - ONE
        _fill(line, done, len(line), np.int32(0))


@kernel
def label_alone(image: Array, low: Any, high: Any, corners: bool, out: Array) -> None:
    """All the passes in one call, for an image so small that the calls would show."""
    rows, cols = image.shape
    masks, before = np.empty((rows, cols // WORD + 1), np.uint64), np.zeros(rows + 1, np.int64)
    top = np.intp(0)  # A literal 0 would compile each pass once more.
    find_masks(top, rows, image, low, high, masks, before)
    for row in range(rows):
        before[row + 1] += before[row]
    parents = np.empty(before[rows] + 1, np.int32)
    join_bands(top, rows, masks, before, corners, parents, np.empty(1, np.bool_))
    number_roots(parents)
    write_labels(top, rows, masks, before, parents, out)
