"""Non-local means on the CPU, from naive to tuned.

Below `tuned`, a kernel reads `guide`, the scaled and mirrored image as [row, col, channel], and
writes float32 `means`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from kernelscope.engines.core.cancellation import control_cells
from kernelscope.engines.core.image import Array, full_scale
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.parallel_for import Team, stop_asked
from kernelscope.engines.filters.fft.textbook import transform
from kernelscope.engines.filters.nlm import tiles
from kernelscope.engines.filters.nlm.offsets import sum_tile
from kernelscope.engines.filters.nlm.tiles import LANES, TILE_ROWS, Plan

MOVING_BAND = 16
FLOAT64_REACH, TUNED_REACH = 1e6, 1e10
"""The largest safe values, in units of σ. A larger one swamps nearby distances in a running float64
sum, or shows through the smallest weight that `tuned` gives."""


class Search(NamedTuple):
    """How the plain kernels look for similar pixels."""

    window: int
    patch: int
    falloff: float
    """It turns a distance summed over the channels into an exponent."""


def is_beyond(image: Array, limit: float) -> bool:
    """Whether a float image has an extreme value, such as a no-data marker. Running sums are wrong
    near one, so `direct`'s kernel must be used."""
    return image.dtype.kind == "f" and max(float(image.max()), -float(image.min())) > limit


def padded(image: Array, margin: int) -> Array:
    """float32 [row, col, channel], in the input's units, mirrored by `margin` on every side."""
    widths = (margin, margin), (margin, margin), (0, 0)
    return np.pad(np.atleast_3d(image).astype(np.float32), widths, mode="symmetric")


def average(
    rows_kernel: Any,
    image: Array,
    out: Array,
    window: int,
    patch: int,
    sigma: float,
    team: Team,
    values: Array | None = None,
    band: int = 1,
) -> None:
    """Run one of the plain kernels. It averages `values`, where given, in place of the image."""
    margin = window // 2 + patch // 2
    guide = padded(image, margin)
    means = np.empty((*out.shape[:2], guide.shape[2]), np.float32)
    scale = full_scale(image.dtype)
    search = Search(window, patch, falloff=-1 / (2 * (sigma * scale) ** 2 * guide.shape[2]))
    values = guide if values is None else padded(values, margin)
    team.parallel_for(rows_kernel, len(out), guide, values, search, means, max_rows=band)
    if out.dtype.kind != "f":
        means = np.clip(np.rint(means), 0, scale)
    out[...] = means.reshape(out.shape)


@inline
def _correlate(
    guide: Array, row: int, col: int, window: int, patch: int, spectra: Array, distances: Array
) -> None:
    """distances[down, across] = Σ a² + Σ b² − 2 Σ a·b, with the last sum from three transforms."""
    area, own = spectra[0], spectra[1]
    radius, extent = window // 2, window + patch - 1
    distances[:] = 0
    for channel in range(guide.shape[2]):
        spectra[:] = 0
        for y, x in np.ndindex(extent, extent):
            area[y, x] = guide[row + y, col + x, channel]
        own_energy = 0.0
        for y, x in np.ndindex(patch, patch):
            own[y, x] = area[radius + y, radius + x]
            own_energy += own[y, x].real ** 2
        for down, across in np.ndindex(window, window):
            distances[down, across] += own_energy
            for y, x in np.ndindex(patch, patch):
                distances[down, across] += area[down + y, across + x].real ** 2
        transform(area, -1.0)
        transform(own, -1.0)
        for y, x in np.ndindex(area.shape):
            area[y, x] *= own[y, x].conjugate()
        transform(area, 1.0)
        for down, across in np.ndindex(window, window):
            distances[down, across] -= 2 * area[down, across].real / area.size
    distances[radius, radius] = 0  # Rounding must not take away a pixel's own weight.


@inline
def _add_weighted(weight: float, values: Array, row: int, col: int, totals: Array) -> None:
    """Add a pixel to `totals`, which holds Σ weight·value for each channel, then Σ weight."""
    for channel in range(values.shape[2]):
        totals[channel] += weight * values[row, col, channel]
    totals[-1] += weight


@inline
def _store_mean(totals: Array, means: Array, row: int, col: int) -> None:
    for channel in range(means.shape[2]):
        means[row, col, channel] = totals[channel] / totals[-1]


@kernel
def _fft_rows(
    start: int, stop: int, guide: Array, values: Array, search: Search, means: Array
) -> None:
    window, patch, falloff = search
    side, half = 1, patch // 2
    while side < window + patch - 1:
        side *= 2
    spectra = np.empty((2, side, side), np.complex128)
    distances, totals = np.empty((window, window)), np.empty(means.shape[2] + 1)
    for row in range(start, stop):
        for col in range(means.shape[1]):
            _correlate(guide, row, col, window, patch, spectra, distances)
            totals[:] = 0
            for down, across in np.ndindex(window, window):
                weight = math.exp(falloff * max(float(distances[down, across]), 0.0))
                _add_weighted(weight, values, row + half + down, col + half + across, totals)
            _store_mean(totals, means, row, col)


@variant("nlm", engine=CPU_ENGINES, name="per-pixel-fft")
def per_pixel_fft(
    image: Array, out: Array, window: int, patch: int, sigma: float, team: Team
) -> None:
    """Correlates each pixel's patch with its window by three float64 Fourier transforms."""
    rows_kernel = direct_rows if is_beyond(image, FLOAT64_REACH * sigma) else _fft_rows
    average(rows_kernel, image, out, window, patch, sigma, team)


@inline
def _patch_distance(guide: Array, own: int, other: int, patch: int) -> np.float32:
    """The distance between the patches that start at these indices of the flat guide."""
    distance = np.float32(0)
    for y in range(patch):
        line = y * guide.shape[1] * guide.shape[2]
        for x in range(line, line + patch * guide.shape[2]):
            gap = guide.flat[own + x] - guide.flat[other + x]
            distance += gap * gap
    return distance


@kernel
def direct_rows(
    start: int, stop: int, guide: Array, values: Array, search: Search, means: Array
) -> None:
    window, patch, falloff = search
    radius, half = window // 2, patch // 2
    _, width, channels = guide.shape
    totals = np.empty(channels + 1)
    for row in range(start, stop):
        for col in range(means.shape[1]):
            own = ((row + radius) * width + col + radius) * channels
            totals[:] = 0
            for y in range(row, row + window):
                for x in range(col, col + window):
                    distance = _patch_distance(guide, own, (y * width + x) * channels, patch)
                    weight = math.exp(np.float32(falloff) * distance)
                    _add_weighted(weight, values, y + half, x + half, totals)
            _store_mean(totals, means, row, col)


@variant("nlm", engine=CPU_ENGINES)
def direct(image: Array, out: Array, window: int, patch: int, sigma: float, team: Team) -> None:
    """The definition as written: every patch distance is summed from scratch."""
    average(direct_rows, image, out, window, patch, sigma, team)


@kernel
def _dead_store_rows(
    start: int, stop: int, guide: Array, values: Array, search: Search, means: Array
) -> None:
    window, patch, falloff = search
    radius, half = window // 2, patch // 2
    _, width, channels = guide.shape
    for row in range(start, stop):
        for col in range(means.shape[1]):
            own = ((row + radius) * width + col + radius) * channels
            for channel in range(channels):
                total = weights = 0.0
                for y in range(row, row + window):
                    for x in range(col, col + window):
                        distance = _patch_distance(guide, own, (y * width + x) * channels, patch)
                        weight = math.exp(np.float32(falloff) * distance)
                        total += weight * values[y + half, x + half, channel]
                        weights += weight
                means[row, col, channel] = 100  # The mistake: this should be total / weights.


@variant("nlm", engine=CPU_ENGINES, name="dead-store", pitfall=True)
def dead_store(image: Array, out: Array, window: int, patch: int, sigma: float, team: Team) -> None:
    """Stores a constant "just for a test", so the compiler deletes the work and it looks fast."""
    average(_dead_store_rows, image, out, window, patch, sigma, team)


@inline
def _add_row_of_squares(
    guide: Array, own_row: int, own_col: int, row: int, col: int, sign: float, columns: Array
) -> None:
    own, other = guide[own_row, own_col:], guide[row, col:]
    for channel in range(guide.shape[2]):
        for x in range(len(columns)):
            gap = np.float64(own[x, channel]) - other[x, channel]
            columns[x] += sign * gap * gap


@kernel
def _moving_rows(
    start: int, stop: int, guide: Array, values: Array, search: Search, means: Array
) -> None:
    window, patch, falloff = search
    radius, half = window // 2, patch // 2
    _, cols, channels = means.shape
    totals = np.zeros((stop - start, cols, channels + 1))
    columns = np.empty(cols + patch - 1)
    for down, across in np.ndindex(window, window):
        columns[:] = 0
        for y in range(start, start + patch - 1):
            _add_row_of_squares(guide, y + radius, radius, y + down, across, 1.0, columns)
        for row in range(start, stop):
            y = row + patch - 1
            _add_row_of_squares(guide, y + radius, radius, y + down, across, 1.0, columns)
            distance = 0.0
            for x in range(patch - 1):
                distance += columns[x]
            for col in range(cols):
                distance += columns[col + patch - 1]
                weight = math.exp(np.float32(falloff * max(distance, 0.0)))
                _add_weighted(
                    weight, values, row + half + down, col + half + across, totals[row - start, col]
                )
                distance -= columns[col]
            _add_row_of_squares(guide, row + radius, radius, row + down, across, -1.0, columns)
    for row in range(start, stop):
        for col in range(cols):
            _store_mean(totals[row - start, col], means, row, col)


def moving_kernel(image: Array, sigma: float) -> Any:
    """The moving-sums kernel, or the direct one where running sums would be inaccurate."""
    return direct_rows if is_beyond(image, FLOAT64_REACH * sigma) else _moving_rows


@variant("nlm", engine=CPU_ENGINES, name="moving-sums")
def moving_sums(
    image: Array, out: Array, window: int, patch: int, sigma: float, team: Team
) -> None:
    """Takes one offset at a time and slides the patch sum along, so its size costs nothing."""
    average(moving_kernel(image, sigma), image, out, window, patch, sigma, team, band=MOVING_BAND)


@kernel
def _tuned_rows(start: int, stop: int, image: Array, plan: Plan, cells: Array, out: Array) -> None:
    copies, lines, sums, line = tiles.workspace(image, stop - start, plan, 1)
    planes = copies[0]
    for left in range(0, image.shape[1], LANES * plan.strip):
        tiles.load_tile(image, start, left, plan, line, planes)
        sum_tile(planes, planes, plan, lines, cells, sums)
        if stop_asked(cells):
            return
        tiles.store_tile(sums, plan, start, left, line, out)


@variant("nlm", engine=CPU_ENGINES)
def tuned(image: Array, out: Array, window: int, patch: int, sigma: float, team: Team) -> None:
    """Moving sums on one strip in each SIMD lane, with each weight used for both of its pixels."""
    if is_beyond(image, TUNED_REACH * sigma):
        average(direct_rows, image, out, window, patch, sigma, team)
        return
    image, out = image.reshape(*image.shape[:2], -1), out.reshape(*out.shape[:2], -1)
    plan = tiles.plan_for(image, window, patch, sigma)
    team.parallel_for(_tuned_rows, len(out), image, plan, control_cells(), out, max_rows=TILE_ROWS)
