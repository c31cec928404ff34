"""The exponential smoother on the CPU, from naive to tuned."""

import math

import numpy as np
from numpy import float32

from kernelscope.engines.core.cancellation import checkpoint
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.parallel_for import Team, rows_per_call
from kernelscope.engines.cpu.simd import aligned_empty
from kernelscope.engines.filters.smooth.definition import volume_shape, weight_sums
from kernelscope.engines.filters.smooth.recursion import TILE, along_cols, along_rows

STRIP_SAMPLES = 1 << 16
"""A strip of this many floats is still in the second-level cache for its backward pass."""


def _volumes(*arrays: Array) -> list[Array]:
    return [each.reshape(volume_shape(each)) for each in arrays]


@kernel
def _divide(start: int, stop: int, by_z: Array, by_y: Array, by_x: Array, out: Array) -> None:
    for line in range(start, stop):
        z, y = divmod(line, out.shape[1])
        for x in range(out.shape[2]):
            out[z, y, x] /= by_z[z] * by_y[y] * by_x[x]


def _finish(out: Array, horizontal: float, vertical: float, normalise: bool, team: Team) -> None:
    if normalise:
        sums = map(weight_sums, out.shape, (vertical, horizontal, horizontal))
        lines, band = out.size // out.shape[2], rows_per_call(out.shape[2])
        team.parallel_for(_divide, lines, *sums, out, max_rows=band)


@inline
def _line_sum(
    volume: Array, line: int, z: int, y: int, x: int, horizontal: float, vertical: float
) -> float:
    """One row's contribution to one voxel."""
    k, j = divmod(line, volume.shape[1])
    total = 0.0
    for i in range(volume.shape[2]):
        exponent = (abs(i - x) + abs(j - y)) / horizontal + abs(k - z) / vertical
        total += volume[k, j, i] * math.exp(-exponent)
    return total


@kernel
def _line_sums(
    start: int,
    stop: int,
    volume: Array,
    z: int,
    y: int,
    x: int,
    horizontal: float,
    vertical: float,
    sums: Array,
) -> None:
    for line in range(start, stop):
        sums[line] = _line_sum(volume, line, z, y, x, horizontal, vertical)


def _every_pair(volume: Array) -> float:
    return float(volume.size) ** 2


@variant("smooth", engine=CPU_ENGINES, name="inner-parallel", operations=_every_pair)
def inner_parallel(
    image: Array, out: Array, horizontal: float, vertical: float, normalise: bool, team: Team
) -> None:
    """Parallelises an inner loop, so the threads fork and join once for every voxel."""
    volume, out = _volumes(image, out)
    sums = np.empty(out.size // out.shape[2])
    for voxel in np.ndindex(out.shape):
        team.parallel_for(
            _line_sums, len(sums), volume, *voxel, horizontal, vertical, sums, max_rows=len(sums)
        )
        out[voxel] = sums.sum()
    _finish(out, horizontal, vertical, normalise, team)


@kernel
def _direct_lines(
    start: int, stop: int, volume: Array, horizontal: float, vertical: float, out: Array
) -> None:
    depth, rows, cols = out.shape
    for own in range(start, stop):
        z, y = divmod(own, rows)
        for x in range(cols):
            total = 0.0
            for line in range(depth * rows):
                total += _line_sum(volume, line, z, y, x, horizontal, vertical)
            out[z, y, x] = total


@variant("smooth", engine=CPU_ENGINES, operations=_every_pair)
def direct(
    image: Array, out: Array, horizontal: float, vertical: float, normalise: bool, team: Team
) -> None:
    """The definition as written: a term for every pair of voxels, threads on the outer loop."""
    volume, out = _volumes(image, out)
    team.parallel_for(_direct_lines, out.size // out.shape[2], volume, horizontal, vertical, out)
    _finish(out, horizontal, vertical, normalise, team)


@kernel
def _axis_sums(start: int, stop: int, source: Array, weights: Array, target: Array) -> None:
    """Sum along the middle axis of arrays shaped [before, the axis, after]."""
    for line in range(start, stop):
        outer, own = divmod(line, len(weights))
        for inner in range(source.shape[2]):
            total = 0.0
            for other in range(len(weights)):
                total += source[outer, other, inner] * weights[abs(other - own)]
            target[outer, own, inner] = total


def _around(array: Array, axis: int) -> Array:
    return array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1)


@variant("smooth", engine=CPU_ENGINES, operations=lambda volume: volume.size * sum(volume.shape))
def separable(
    image: Array, out: Array, horizontal: float, vertical: float, normalise: bool, team: Team
) -> None:
    """Filters one axis at a time, since the weight is separable: a term per pair in a line."""
    volume, out = _volumes(image, out)
    out[...] = volume
    for axis, reach in enumerate((vertical, horizontal, horizontal)):
        target = _around(out, axis)
        before, length, after = target.shape
        weights = np.exp(-np.arange(length) / reach)
        source, band = target.copy(), rows_per_call(length * after)
        team.parallel_for(_axis_sums, before * length, source, weights, target, max_rows=band)
    _finish(out, horizontal, vertical, normalise, team)


@variant("smooth", engine=CPU_ENGINES)
def fft(
    image: Array, out: Array, horizontal: float, vertical: float, normalise: bool, team: Team
) -> None:
    """Convolves each axis through SciPy's Fourier transform, padded so that it does not wrap."""
    from scipy.fft import irfft, next_fast_len, rfft

    volume, out = _volumes(image, out)
    out[...] = volume
    for axis, reach in enumerate((vertical, horizontal, horizontal)):
        checkpoint()
        lines, size = _around(out, axis), next_fast_len(2 * out.shape[axis] - 1, real=True)
        distances = np.minimum(np.arange(size), size - np.arange(size))
        response = rfft(np.exp(-distances / reach)).real.astype(float32)[:, np.newaxis]
        spectrum = rfft(lines, size, axis=1, workers=team.threads) * response
        lines[...] = irfft(spectrum, size, axis=1, workers=team.threads)[:, : lines.shape[1]]
    _finish(out, horizontal, vertical, normalise, team)


@kernel
def _recursive_lines(
    start: int, stop: int, lines: Array, rows: int, decay: float32, out: Array
) -> None:
    """Filter `rows` lines along x. For a whole slice, filter along y too, while it is in cache."""
    width = (out.shape[1] + TILE - 1) // TILE * TILE
    scratch = aligned_empty(2 * TILE * width, float32).reshape(2, TILE, width)
    scratch[0] = 0
    if rows == 1:
        along_cols(lines, start, stop, decay, scratch, out)
        return
    for first in range(start * rows, stop * rows, rows):
        along_cols(lines, first, first + rows, decay, scratch, out)
        along_rows(out[first : first + rows], 0, out.shape[1], decay)


@kernel
def _recursive_strips(start: int, stop: int, width: int, decay: float32, out: Array) -> None:
    strips = (out.shape[2] + width - 1) // width
    for strip in range(start, stop):
        outer, place = divmod(strip, strips)
        along_rows(out[outer], place * width, min(place * width + width, out.shape[2]), decay)


def _recurse(out: Array, axis: int, decay: float32, team: Team) -> None:
    lines = _around(out, axis)
    before, length, after = lines.shape
    width = max(128, STRIP_SAMPLES // length // 16 * 16)
    if length > 1:
        strips, band = before * -(-after // width), rows_per_call(length * width)
        team.parallel_for(_recursive_strips, strips, width, decay, lines, max_rows=band)


@variant("smooth", engine=CPU_ENGINES)
def tuned(
    image: Array, out: Array, horizontal: float, vertical: float, normalise: bool, team: Team
) -> None:
    """A vectorised forward and backward recursion on each axis, whose cost ignores the reach."""
    volume, out = _volumes(image, out)
    depth, rows, cols = out.shape
    decay = float32(math.exp(-1 / horizontal))
    source = volume.reshape(-1, cols)
    target = out.reshape(-1, cols)
    if depth * rows < TILE:  # Too few lines to fill the vector lanes, which would waste memory.
        out[...] = volume
        for axis in 2, 1:
            _recurse(out, axis, decay, team)
    elif depth >= 4 * (team.threads or 1) and rows >= TILE:
        band = rows_per_call(rows * cols)
        team.parallel_for(_recursive_lines, depth, source, rows, decay, target, max_rows=band)
    else:  # Too few slices to distribute, or too few rows in each.
        band = max(TILE, rows_per_call(cols))
        team.parallel_for(_recursive_lines, depth * rows, source, 1, decay, target, max_rows=band)
        _recurse(out, 1, decay, team)
    _recurse(out, 0, float32(math.exp(-1 / vertical)), team)
    _finish(out, horizontal, vertical, normalise, team)
