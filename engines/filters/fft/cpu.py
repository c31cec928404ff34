"""The Fourier transform on the CPU, from naive to tuned."""

import math
from typing import Any

import numpy as np

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import kernel
from kernelscope.engines.cpu.parallel_for import Team, rows_per_call
from kernelscope.engines.cpu.simd import aligned_empty
from kernelscope.engines.filters.fft import batched
from kernelscope.engines.filters.fft.batched import LANES, PAIR, bit_reversal, turns
from kernelscope.engines.filters.fft.textbook import transform_line

LONG_LINE = 1 << 14


@kernel
def _summed(start: int, stop: int, lines: Array, circle: Array, spectra: Array) -> None:
    size = len(circle)
    for item in range(start, stop):
        line, k = divmod(item, size)
        total = 0j
        for n in range(size):
            total += lines[line, n] * circle[k * n % size]
        spectra[line, k] = total


def _by_sums(lines: Array, team: Team) -> Array:
    spectra, size = np.empty_like(lines), lines.shape[1]
    circle, band = turns(size, size), rows_per_call(size)
    team.parallel_for(_summed, lines.size, lines, circle, spectra, max_rows=band)
    return spectra


@kernel
def _halved(start: int, stop: int, lines: Array) -> None:
    for line in range(start, stop):
        transform_line(lines[line], -1.0)


def _by_halving(lines: Array, team: Team) -> Array:
    team.parallel_for(_halved, len(lines), lines, max_rows=rows_per_call(16 * lines.shape[1]))
    return lines


def _both_axes(image: Array, out: Array, along_rows: Any, along_cols: Any, team: Team) -> None:
    half = along_rows(image.astype(np.complex128), team)[:, : out.shape[1]]
    out[...] = along_cols(half.T.copy(), team).T


@variant("fft", engine=CPU_ENGINES, operations=lambda image: image.size * sum(image.shape))
def dft(image: Array, out: Array, team: Team) -> None:
    """The definition, an axis at a time: a sum over the whole line for each frequency."""
    _both_axes(image, out, _by_sums, _by_sums, team)


@variant("fft", engine=CPU_ENGINES, pitfall=True)
def chunked(image: Array, out: Array, threads: int, team: Team, figures: dict[str, int]) -> None:
    """Cuts each row into a piece for every thread, and transforms the pieces on their own."""
    figures["pieces"] = pieces = min(1 << (threads.bit_length() - 1), image.shape[1])

    def in_pieces(lines: Array, team: Team) -> Array:
        return _by_halving(lines.reshape(len(lines) * pieces, -1), team).reshape(lines.shape)

    _both_axes(image, out, in_pieces, _by_halving, team)


@variant("fft", engine=CPU_ENGINES, name="radix-2")
def radix_2(image: Array, out: Array, team: Team) -> None:
    """The textbook fast transform, with whole lines distributed among the threads."""
    _both_axes(image, out, _by_halving, _by_halving, team)


@variant("fft", engine=CPU_ENGINES)
def library(image: Array, out: Array, threads: int) -> None:
    """SciPy's `rfft2`."""
    from scipy.fft import rfft2

    out[...] = rfft2(image, workers=threads)


@kernel
def _across_signals(
    start: int, stop: int, spectra: Array, length: int, circle: Array, out: Array
) -> None:
    """Apply a direct DFT along the short axis. `spectra` holds each real line's first half."""
    for k in range(start, stop):
        for m in range(len(out)):
            total = 0j
            for line in range(len(spectra)):
                value = spectra[line, min(k, length - k)]
                value = value if 2 * k <= length else value.conjugate()
                total += value * circle[line * m % len(circle)]
            out[m, k] = total


def _thin(image: Array, out: Array, team: Team) -> None:
    """Transform an input of a few very long lines, where empty lanes would waste much memory."""
    lines, out = (image, out) if len(image) < PAIR else (image.T, out.T)
    count, length = lines.shape
    spectra = np.empty((count, length // 2 + 1), np.complex64)
    for line in range(count):
        tuned(np.ascontiguousarray(lines[line : line + 1]), spectra[line : line + 1], team)
    circle, band = turns(count, count), rows_per_call(count**2)
    team.parallel_for(_across_signals, out.shape[1], spectra, length, circle, out, max_rows=band)


@variant("fft", engine=CPU_ENGINES)
def tuned(image: Array, out: Array, team: Team) -> None:
    """A radix-4 transform in each vector lane, with two real columns in each."""
    is_signal = len(image) == 1
    if not is_signal and min(image.shape) < PAIR and max(image.shape) >= LONG_LINE:
        _thin(image, out, team)
        return
    if is_signal:
        image = image.reshape(1 << (image.size.bit_length() - 1) // 2, -1)
    rows, cols = image.shape
    shape = rows // 2 // LANES + 1, max(cols, PAIR), PAIR
    middle = aligned_empty(math.prod(shape), np.float32).reshape(shape)
    down, across = ((bit_reversal(size), turns(size, size)) for size in image.shape)
    groups, band = -(-cols // PAIR), rows_per_call(4 * PAIR * rows)
    team.parallel_for(batched.columns, groups, image, *down, middle, max_rows=band)
    groups, band = len(middle), rows_per_call(4 * PAIR * cols)
    if is_signal:
        fine = turns(rows, image.size)
        team.parallel_for(batched.signal_rows, groups, middle, *across, fine, out, max_rows=band)
    else:
        team.parallel_for(batched.image_rows, groups, middle, *across, out, max_rows=band)
