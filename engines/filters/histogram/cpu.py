"""The histogram on the CPU, from naive to tuned."""

from typing import Any

import numpy as np
from numpy import float32, int32, uint8

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.intrinsics import fetch_add
from kernelscope.engines.cpu.parallel_for import Team, rows_per_call
from kernelscope.engines.cpu.thread_limits import opencv_on
from kernelscope.engines.filters.histogram.definition import BINS, bins_per_level

TABLES = 8
"""Neighbours are often equal. With a table each, an increment need not wait for the one before."""
PITCH = BINS + 16
"""With this padding, one bin's counters are not a multiple of 4 kB apart."""
PIECE = 4096
"""The values that are turned into bins at a time, within the L1 cache."""
FLOAT_COUNTS = 2**24
"""OpenCV returns float32 counts, which are exact up to this."""


@inline
def _bin_of(value: Any, scale: float32) -> uint8:
    """NaN gives bin 0."""
    scaled = float32(value) * scale
    return uint8(min(scaled, float32(BINS - 1)) if scaled > 0 else float32(0))


@kernel
def _racing_rows(start: int, stop: int, image: Array, scale: float32, counts: Array) -> None:
    for value in image[start:stop].flat:
        if value == value:
            # The mistake: two threads can read the same count, and one increment is then lost.
            counts[_bin_of(value, scale)] += 1


@variant("histogram", engine=CPU_ENGINES, pitfall=True)
def racy(image: Array, out: Array, team: Team) -> None:
    """All threads add to the same counters with no lock, so counts are lost when they overlap."""
    out[:], scale, band = 0, bins_per_level(image.dtype), rows_per_call(8 * image.shape[1])
    team.parallel_for(_racing_rows, len(image), image, scale, out, max_rows=band)


@kernel
def _atomic_rows(start: int, stop: int, image: Array, scale: float32, counts: Array) -> None:
    for value in image[start:stop].flat:
        if value == value:
            fetch_add(counts, _bin_of(value, scale), 1)


@variant("histogram", engine=CPU_ENGINES)
def atomic(image: Array, out: Array, team: Team) -> None:
    """An atomic addition for each pixel. It is right, but the threads contend for cache lines."""
    out[:], scale, band = 0, bins_per_level(image.dtype), rows_per_call(8 * image.shape[1])
    team.parallel_for(_atomic_rows, len(image), image, scale, out, max_rows=band)


@kernel
def _own_column(start: int, stop: int, image: Array, scale: float32, counts: Array) -> None:
    rows, threads = len(image), counts.shape[1]
    for thread in range(start, stop):
        for value in image[rows * thread // threads : rows * (thread + 1) // threads].flat:
            if value == value:
                counts[_bin_of(value, scale), thread] += 1


@variant("histogram", engine=CPU_ENGINES)
def interleaved(image: Array, out: Array, threads: int, team: Team) -> None:
    """Each thread has its own counters, but they share cache lines: false sharing."""
    counts = np.zeros((BINS, threads), int32)
    team = Team(team.threads)  # The loop is over the threads, so `chunk` does not apply.
    team.parallel_for(_own_column, threads, image, bins_per_level(image.dtype), counts)
    counts.sum(axis=1, out=out)


@variant("histogram", engine=CPU_ENGINES)
def library(image: Array, out: Array, threads: int) -> None:
    """OpenCV's `calcHist`."""
    values, top = image.reshape(-1), float(BINS / bins_per_level(image.dtype))
    if image.dtype.kind == "f":  # OpenCV leaves out what is beyond its range.
        values = np.clip(values[values == values], 0, 1 - 1 / BINS)
    out[:] = 0
    with opencv_on(threads) as cv2:
        for first in range(0, len(values), FLOAT_COUNTS):
            piece = values[np.newaxis, first : first + FLOAT_COUNTS]
            out += cv2.calcHist([piece], [0], None, [BINS], [0, top]).reshape(-1).astype(int32)


@inline
def _count(bins: Array, tables: Array) -> None:
    whole = len(bins) // TABLES * TABLES
    for first in range(0, whole, TABLES):
        for table in range(TABLES):
            tables.flat[table * PITCH + np.intp(bins.flat[first + table])] += 1
    for at in range(whole, len(bins)):
        tables[0, bins[at]] += 1


@inline
def _publish(tables: Array, counts: Array) -> None:
    for bin in range(BINS):
        total = 0
        for table in range(TABLES):
            total += tables[table, bin]
        if total:
            fetch_add(counts, bin, total)


@kernel
def _byte_rows(start: int, stop: int, image: Array, counts: Array) -> None:
    tables = np.zeros((TABLES, PITCH), int32)
    _count(image[start:stop].reshape(-1), tables)
    _publish(tables, counts)


@kernel
def _wide_rows(start: int, stop: int, image: Array, scale: float32, counts: Array) -> None:
    values = image[start:stop].reshape(-1)
    tables, bins = np.zeros((TABLES, PITCH), int32), np.empty(PIECE, uint8)
    for first in range(0, len(values), PIECE):
        piece, missing = values[first : first + PIECE], int32(0)
        for at in range(len(piece)):  # Apart from the counting, this loop vectorises.
            bins[at] = _bin_of(piece[at], scale)
            missing = int32(missing + (piece[at] != piece[at]))
        _count(bins[: len(piece)], tables)
        tables[0, 0] -= missing
    _publish(tables, counts)


@variant("histogram", engine=CPU_ENGINES)
def tuned(image: Array, out: Array, team: Team) -> None:
    """Each thread counts in private tables, and adds them to the output once."""
    out[:], band = 0, rows_per_call(image.shape[1])
    if image.dtype == uint8:
        team.parallel_for(_byte_rows, len(image), image, out, max_rows=band)
    else:
        scale = bins_per_level(image.dtype)
        team.parallel_for(_wide_rows, len(image), image, scale, out, max_rows=band)
