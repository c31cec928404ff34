"""Deceived non-local means on the CPU: sharpen, then average with `nlm`'s kernels."""

import numpy as np

from kernelscope.engines.core.cancellation import control_cells
from kernelscope.engines.core.image import Array, full_scale
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.parallel_for import Team, stop_asked
from kernelscope.engines.cpu.simd import Vector, load, maximum, multiply_add, splat, store
from kernelscope.engines.filters.dnlm.definition import FLAT_LIMIT, edge_taps
from kernelscope.engines.filters.nlm import cpu as nlm
from kernelscope.engines.filters.nlm import tiles
from kernelscope.engines.filters.nlm.offsets import sum_tile
from kernelscope.engines.filters.nlm.tiles import LANES, TILE_ROWS, WIDE, Plan


def _gain(image: Array, sharpest: float, sharpen: float) -> np.float32:
    """λ·max I / max |L|, or 0 for an image without edges."""
    if sharpest < FLAT_LIMIT * full_scale(image.dtype):
        return np.float32(0)
    return np.float32(sharpen * float(image.max()) / sharpest)


@kernel
def _edge_rows(start: int, stop: int, padded: Array, taps: Array, edges: Array) -> None:
    half = len(taps) // 2
    for row in range(start, stop):
        for col, channel in np.ndindex(edges.shape[1:]):
            own, edge = padded[row + half, col + half, channel], np.float32(0)
            for y, x in np.ndindex(taps.shape):
                edge += taps[y, x] * (padded[row + y, col + x, channel] - own)
            edges[row, col, channel] = edge


def _sharpened(image: Array, sharpen: float, log_size: int, log_sigma: float, team: Team) -> Array:
    pixels = np.atleast_3d(image)
    edges = np.empty(pixels.shape, np.float32)
    taps = edge_taps(log_size, log_sigma)
    team.parallel_for(_edge_rows, len(image), nlm.padded(image, log_size // 2), taps, edges)
    return pixels + _gain(image, float(np.abs(edges).max()), sharpen) * edges


@variant("dnlm", engine=CPU_ENGINES)
def direct(
    image: Array,
    out: Array,
    window: int,
    patch: int,
    sigma: float,
    sharpen: float,
    log_size: int,
    log_sigma: float,
    team: Team,
) -> None:
    """The definition as written: a whole sharpened image, then each distance from scratch."""
    values = _sharpened(image, sharpen, log_size, log_sigma, team)
    nlm.average(nlm.direct_rows, image, out, window, patch, sigma, team, values)


@variant("dnlm", engine=CPU_ENGINES, name="moving-sums")
def moving_sums(
    image: Array,
    out: Array,
    window: int,
    patch: int,
    sigma: float,
    sharpen: float,
    log_size: int,
    log_sigma: float,
    team: Team,
) -> None:
    """A whole sharpened image, then one offset at a time, sliding the patch sum along."""
    values = _sharpened(image, sharpen, log_size, log_sigma, team)
    rows_kernel = nlm.moving_kernel(image, sigma)
    nlm.average(rows_kernel, image, out, window, patch, sigma, team, values, nlm.MOVING_BAND)


@inline
def _edges_at(planes: Array, channel: int, row: int, at: int, taps: Array) -> Vector:
    half, own = len(taps) // 2, load(planes, (channel, row, at), WIDE)
    edges = splat(np.float32(0), WIDE)
    for y in range(len(taps)):
        for x in range(len(taps)):
            other = load(planes, (channel, row - half + y, at + (x - half) * LANES), WIDE)
            edges = multiply_add(other - own, taps[y, x], edges)
    return edges


@kernel
def _sharpest_rows(
    start: int, stop: int, image: Array, plan: Plan, taps: Array, sharpest: Array
) -> None:
    """Set sharpest[start] to max |L| over these rows. L is cheaper to recompute than to store."""
    copies, _, _, line = tiles.workspace(image, stop - start, plan, 1)
    planes = copies[0]
    peak, peaks = splat(np.float32(0), WIDE), np.empty(WIDE, np.float32)
    for left in range(0, image.shape[1], LANES * plan.strip):
        tiles.load_tile(image, start, left, plan, line, planes)
        for channel, row in np.ndindex(len(planes), stop - start):
            # Lanes past the image's edge hold its mirror image, which has the same maximum.
            for at in range(plan.margin * LANES, (plan.margin + plan.strip) * LANES, WIDE):
                edges = _edges_at(planes, channel, plan.margin + row, at, taps)
                peak = maximum(peak, maximum(edges, edges * -1))
    store(peaks, 0, peak)
    for lane in range(WIDE):
        sharpest[start] = max(sharpest[start], peaks[lane])


@inline
def _sharpen_tile(planes: Array, plan: Plan, taps: Array, gain: np.float32, values: Array) -> None:
    """Compute U for each strip, with a margin for the search window."""
    first, last = plan.margin - plan.radius, plan.margin + plan.strip + plan.radius
    for channel in range(len(planes)):
        for row in range(first, planes.shape[1] - first):
            for at in range(first * LANES, last * LANES, WIDE):
                place = channel, row, min(at, last * LANES - WIDE)
                edges = _edges_at(planes, channel, row, place[2], taps)
                store(values, place, multiply_add(edges, gain, load(planes, place, WIDE)))


@kernel
def _tuned_rows(
    start: int,
    stop: int,
    image: Array,
    plan: Plan,
    taps: Array,
    gain: np.float32,
    cells: Array,
    out: Array,
) -> None:
    copies, lines, sums, line = tiles.workspace(image, stop - start, plan, 2)
    planes, values = copies[0], copies[1]
    for left in range(0, image.shape[1], LANES * plan.strip):
        tiles.load_tile(image, start, left, plan, line, planes)
        _sharpen_tile(planes, plan, taps, gain, values)
        sum_tile(planes, values, plan, lines, cells, sums)
        if stop_asked(cells):
            return
        tiles.store_tile(sums, plan, start, left, line, out)


@variant("dnlm", engine=CPU_ENGINES)
def tuned(
    image: Array,
    out: Array,
    window: int,
    patch: int,
    sigma: float,
    sharpen: float,
    log_size: int,
    log_sigma: float,
    team: Team,
) -> None:
    """Sharpens each tile in cache, just before `nlm`'s kernel uses it."""
    if nlm.is_beyond(image, nlm.TUNED_REACH * sigma):
        values = _sharpened(image, sharpen, log_size, log_sigma, team)
        nlm.average(nlm.direct_rows, image, out, window, patch, sigma, team, values)
        return
    image, out = image.reshape(*image.shape[:2], -1), out.reshape(*out.shape[:2], -1)
    taps, sharpest = edge_taps(log_size, log_sigma), np.zeros(len(out), np.float32)
    edges_only = tiles.plan_for(image, 1, log_size, sigma)
    team.parallel_for(
        _sharpest_rows, len(out), image, edges_only, taps, sharpest, max_rows=TILE_ROWS
    )
    gain = _gain(image, float(sharpest.max()), sharpen)
    plan = tiles.plan_for(image, window, patch, sigma, reach=log_size // 2)
    band = TILE_ROWS * 3 // 4  # It keeps a second set of planes.
    team.parallel_for(
        _tuned_rows, len(out), image, plan, taps, gain, control_cells(), out, max_rows=band
    )
