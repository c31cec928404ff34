"""Deceived non-local means on the CPU: sharpen, then average with `nlm`'s kernels."""

import numpy as np

from kernelscope.engines import control
from kernelscope.engines.catalogue import variant
from kernelscope.engines.cpu.jit import kernel, step
from kernelscope.engines.cpu.team import Team, stop_asked
from kernelscope.engines.cpu.vectors import Vector, load, maximum, multiply_add, splat, store
from kernelscope.engines.filters.dnlm.definition import FLAT_LIMIT
from kernelscope.engines.filters.dnlm.taps import edge_taps
from kernelscope.engines.filters.nlm import cpu as nlm
from kernelscope.engines.filters.nlm import tiles
from kernelscope.engines.filters.nlm.tiles import LANES, TILE_COLS, TILE_ROWS, Plan
from kernelscope.engines.image import Array, full_scale
from kernelscope.engines.knobs import CPU_ENGINES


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
    pixels = np.atleast_3d(image)
    edges = np.empty(pixels.shape, np.float32)
    taps = edge_taps(log_size, log_sigma)
    team.deal(_edge_rows, len(out), nlm.padded(image, log_size // 2), taps, edges)
    values = pixels + _gain(image, float(np.abs(edges).max()), sharpen) * edges
    nlm.average(nlm.direct_rows, image, out, window, patch, sigma, team, values)


@step
def _edges_at(planes: Array, channel: int, row: int, col: int, taps: Array) -> Vector:
    half, own = len(taps) // 2, load(planes, (channel, row, col), LANES)
    edges = splat(np.float32(0), LANES)
    for y in range(len(taps)):
        # A sum for each row of taps lets the rows overlap in the pipeline.
        line = splat(np.float32(0), LANES)
        for x in range(len(taps)):
            other = load(planes, (channel, row - half + y, col - half + x), LANES)
            line = multiply_add(other - own, taps[y, x], line)
        edges += line
    return edges


@kernel
def _sharpest_rows(
    start: int, stop: int, image: Array, plan: Plan, taps: Array, sharpest: Array
) -> None:
    """sharpest[row] = max |L| along it. L itself is not kept: it is cheap, and would be large."""
    planes, _, _ = tiles.workspace(image, stop - start, plan)
    peaks = np.empty(LANES, np.float32)
    for left in range(0, image.shape[1], TILE_COLS):
        tiles.load_tile(image, start, left, plan, planes)
        for channel, row in np.ndindex(len(planes), stop - start):
            peak = splat(sharpest[start + row], LANES)
            # Lanes past the image's edge hold its mirror image, which has the same maximum.
            for col in range(0, min(TILE_COLS, image.shape[1] - left), LANES):
                edges = _edges_at(planes, channel, plan.margin + row, plan.side + col, taps)
                peak = maximum(peak, maximum(edges, edges * -1))
            store(peaks, 0, peak)
            for lane in range(LANES):
                sharpest[start + row] = max(sharpest[start + row], peaks[lane])


@step
def _sharpen_tile(
    planes: Array, plan: Plan, rows: int, cols: int, taps: Array, gain: np.float32, values: Array
) -> None:
    """U over the tile and as far round it as the window reaches."""
    for channel in range(len(planes)):
        for row in range(plan.margin - plan.radius, plan.margin + rows + plan.radius):
            for col in range(plan.side - plan.radius, plan.side + cols + plan.radius, LANES):
                edges, at = _edges_at(planes, channel, row, col, taps), (channel, row, col)
                store(values, at, multiply_add(edges, gain, load(planes, at, LANES)))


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
    rows = stop - start
    planes, lines, sums = tiles.workspace(image, rows, plan)
    values = np.zeros_like(planes)
    for left in range(0, image.shape[1], TILE_COLS):
        if stop_asked(cells):
            return
        cols = min(TILE_COLS, image.shape[1] - left)
        tiles.load_tile(image, start, left, plan, planes)
        _sharpen_tile(planes, plan, rows, cols, taps, gain, values)
        tiles.sum_tile(planes, values, plan, rows, cols, lines, sums)
        tiles.store_tile(sums, plan, start, left, rows, cols, out)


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
    image, out = image.reshape(*image.shape[:2], -1), out.reshape(*out.shape[:2], -1)
    taps, sharpest = edge_taps(log_size, log_sigma), np.zeros(len(out), np.float32)
    edges_only = tiles.plan_for(image, 1, log_size, sigma)
    team.deal(_sharpest_rows, len(out), image, edges_only, taps, sharpest, band=TILE_ROWS)
    gain = _gain(image, float(sharpest.max()), sharpen)
    plan = tiles.plan_for(image, window, patch, sigma, reach=log_size // 2)
    team.deal(_tuned_rows, len(out), image, plan, taps, gain, control.cells(), out, band=TILE_ROWS)
