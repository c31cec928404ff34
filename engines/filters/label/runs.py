"""The tuned CPU kernels, which see a row as 64-pixel bit masks and label its runs, not its pixels.

Runs are numbered from 1 in raster order. The run at a pixel is the last that starts at or before
it, so counting start bits gives its number, and no list of runs is ever made. Runs are joined by
union-find over an array of parents, in which a set's root is always its least member.
"""

from typing import Any

import numpy as np
from numpy import uint64

from kernelscope.engines.core.image import Array
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.intrinsics import count_ones
from kernelscope.engines.cpu.simd import (
    PERMUTES_BYTES,
    STREAMING_BYTES,
    bits_within,
    copy_bytes,
    finish_streaming,
    load,
    ones_in_lanes,
    permuted,
    splat,
    store,
    where_less,
)

WORD = 64
LANES = 16 if PERMUTES_BYTES else 8
ONE, TOP = uint64(1), uint64(WORD - 1)


@inline
def unite(parents: Array, first: int, second: int) -> None:
    """Rem's algorithm: climb from both ends at once, splicing the paths together on the way."""
    # Unsigned indices need no test for a negative one.
    one, other = np.uint32(first), np.uint32(second)
    above, other_above = np.uint32(parents[one]), np.uint32(parents[other])
    while above != other_above:
        if above < other_above:
            one, other, above, other_above = other, one, other_above, above
        parents[one] = other_above
        if one == above:
            return
        one, above = above, np.uint32(parents[above])


@inline
def number_range(parents: Array, start: int, stop: int, sets: int) -> int:
    """Replace these parents by their sets' numbers, from `sets` + 1 on, and return the last."""
    for node in range(start, stop):
        above = np.uint32(parents[np.uint32(node)])
        is_root = above == node
        sets += is_root
        # Branchless, since noise would make a branch unpredictable.
        parents[np.uint32(node)] = parents[above] + is_root * (sets - node)
    return sets


@inline
def number_roots(parents: Array) -> None:
    """Replace each parent by its set's number, counting from 1. Entry 0 is the background's."""
    parents[0] = 0
    number_range(parents, np.intp(1), len(parents), np.intp(0))


@inline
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
        if cols >= WORD:  # Two shifts, since one by a whole word is undefined.
            ending = bits_within(load(image, (row, cols - WORD), WORD), low, high)
            rest = ending >> ONE >> TOP - uint64(cols % WORD)
        for col in range(cols if cols < WORD else 0):
            is_foreground = (low <= image[row, col]) & (image[row, col] <= high)
            rest |= uint64(is_foreground) << uint64(col % WORD)
        masks[row, cols // WORD] = rest
        runs, previous = 0, uint64(0)
        for word in masks[row]:
            runs += count_ones(word & ~_shifted(word, previous))
            previous = word
        counts[row + 1] = runs


@inline
def _join(parents: Array, lower: np.uint32, upper: np.uint32) -> None:
    """Unite two runs, with no branch for the usual cases: a first contact, or already united."""
    own, other = np.uint32(parents[lower]), parents[np.uint32(parents[upper])]
    own = np.uint32(own + (own == lower) * (other - own))
    parents[lower] = own
    if own != other:
        unite(parents, own, other)


@inline
def join_row(masks: Array, row: int, before: Array, corners: bool, parents: Array) -> None:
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
            _join(
                parents,
                np.uint32(lower_runs + count_ones(lower_starts & so_far)),
                np.uint32(upper_runs + count_ones(upper_starts & so_far)),
            )
            contacts &= ~so_far
        upper_runs += count_ones(upper_starts)
        lower_runs += count_ones(lower_starts)
        last_upper, last_lower = upper, lower


@kernel
def join_bands(
    start: int, stop: int, masks: Array, before: Array, corners: bool, parents: Array, seams: Array
) -> None:
    """Unite the runs within each band of rows. before[row] is the number of runs above the row."""
    for run in range(before[start] + 1, before[stop] + 1):
        parents[np.uint32(run)] = run
    seams[start] = True
    for row in range(start + 1, stop):
        join_row(masks, row, before, corners, parents)


@kernel
def join_seams(
    start: int, stop: int, masks: Array, before: Array, corners: bool, parents: Array, seams: Array
) -> None:
    for row in range(start, stop):
        if seams[row]:
            join_row(masks, row, before, corners, parents)
    number_roots(parents[: before[-1] + 1])


def _places() -> Array:
    """Build a table from nine mask bits (a left neighbour and eight pixels) to each pixel's run,
    relative to the last run before them. At most four start, so lane 7 can be the background."""
    bits = np.arange(2 << 8)[:, np.newaxis] >> np.arange(9) & 1
    starts = np.cumsum(bits[:, 1:] > bits[:, :-1], axis=1)
    return np.where(bits[:, 1:], starts, 7).astype(np.int32)


PLACES = _places()
BUT_LAST = np.array([-1] * 7 + [0], np.int32)
OWN_BIT = np.int32(1) << np.arange(16, dtype=np.int32)


@inline
def _labels_by_table(word: uint64, left: uint64, near: Any) -> Any:
    nine = word << ONE & uint64(511) | left & ONE
    return permuted(near & load(BUT_LAST, 0, 8), load(PLACES, (nine, 0), 8))


@inline
def _labels_by_counting(word: uint64, starts: uint64, near: Any) -> Any:
    """Each lane counts the runs that start at or before its pixel."""
    own = load(OWN_BIT, 0, 16)
    labels = permuted(near, ones_in_lanes((2 * own - 1) & np.int32(starts)))
    return where_less(0, own & np.int32(word), labels, 0)


@inline
def _write_word(word: uint64, left: uint64, labels: Array, run: int, line: Array, at: int) -> int:
    """Write one mask's labels, without branches, and return the last run that has started."""
    if word == left:
        label = splat(np.int32(labels[np.uint32(run)] if word else 0), LANES)
        for first in range(0, WORD, LANES):
            store(line, at + first, label)
        return run
    starts = word & ~left
    for first in range(0, WORD, LANES):
        shift = uint64(first)
        near = load(labels, run + count_ones(starts & (ONE << shift) - ONE), LANES)
        if PERMUTES_BYTES:
            found = _labels_by_counting(word >> shift, starts >> shift, near)
        else:
            found = _labels_by_table(word >> shift, left >> shift, near)
        store(line, at + first, found)
    return int(run + count_ones(starts))


@kernel
def write_labels(
    start: int, stop: int, masks: Array, before: Array, labels: Array, out: Array
) -> None:
    """Write each pixel's label. `labels` has LANES entries of padding."""
    streaming, words = out.nbytes > STREAMING_BYTES, masks.shape[1]
    spare = np.empty(words * WORD, np.int32)
    # A row's last word overshoots, so it is written through `spare`, as all are when streaming.
    direct = 0 if streaming else words - 1
    source, target = spare.view(np.uint8), out.view(np.uint8)
    for row in range(start, stop):
        line, run, previous = out[row], before[row], uint64(0)
        for index in range(direct):
            word = masks[row, index]
            run = _write_word(word, _shifted(word, previous), labels, run, line, index * WORD)
            previous = word
        for index in range(direct, words):
            word, at = masks[row, index], (index - direct) * WORD
            run = _write_word(word, _shifted(word, previous), labels, run, spare, at)
            previous = word
        if streaming:
            copy_bytes(source, target[row], streaming)
        else:
            tail = line[direct * WORD :]
            for col in range(len(tail)):
                tail[col] = spare[col]
    finish_streaming()


@kernel
def label_alone(image: Array, low: Any, high: Any, corners: bool, out: Array) -> None:
    """Run all the passes in one call, for an image so small that call overhead matters."""
    rows, cols = image.shape
    masks, before = np.empty((rows, cols // WORD + 1), np.uint64), np.zeros(rows + 1, np.int64)
    top = np.intp(0)  # A literal 0 would compile each pass once more.
    find_masks(top, rows, image, low, high, masks, before)
    for row in range(rows):
        before[row + 1] += before[row]
    parents = np.empty(before[rows] + LANES, np.int32)
    join_bands(top, rows, masks, before, corners, parents, np.empty(1, np.bool_))
    number_roots(parents[: before[rows] + 1])
    write_labels(top, rows, masks, before, parents, out)
