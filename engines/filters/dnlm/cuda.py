"""Deceived non-local means in CUDA: find the edges, sharpen, then average as `nlm` does.

The two maxima stay on the device, in `peaks`, so the host never waits between the kernels.
"""

import numpy as np
from numpy import float32

from kernelscope.engines.core.image import Array, full_scale
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cuda.launch import covering
from kernelscope.engines.cuda.limits import ALL_LANES, WARP_SIZE
from kernelscope.engines.cuda.numba_cuda_compat import Kernel, cuda
from kernelscope.engines.filters.dnlm.definition import FLAT_LIMIT, edge_taps
from kernelscope.engines.filters.nlm import cuda as nlm

BRIGHTEST, SHARPEST = 0, 1


@cuda.jit
def _reset(peaks: Array) -> None:
    peaks[BRIGHTEST], peaks[SHARPEST] = float32(-np.inf), float32(0)


@cuda.jit(device=True)
def _find_edges(guide: Array, taps: Array, edges: Array) -> tuple[float32, float32]:
    """Store L for this thread's pixel, and return its largest sample and largest |L|."""
    col, row = cuda.grid(2)
    half = len(taps) // 2
    brightest, sharpest = float32(-np.inf), float32(0)
    if row < guide.shape[1] and col < guide.shape[2]:
        inside = half <= row < guide.shape[1] - half and half <= col < guide.shape[2] - half
        for channel in range(len(guide)):
            own, edge = guide[channel, row, col], float32(0)
            for y in range(len(taps) if inside else 0):
                for x in range(len(taps)):
                    edge += taps[y, x] * (guide[channel, row - half + y, col - half + x] - own)
            edges[channel, row, col] = edge
            brightest, sharpest = max(brightest, own), max(sharpest, abs(edge))
    return brightest, sharpest


@cuda.jit
def _edges_atomically(guide: Array, taps: Array, edges: Array, peaks: Array) -> None:
    brightest, sharpest = _find_edges(guide, taps, edges)
    cuda.atomic.max(peaks, BRIGHTEST, brightest)
    cuda.atomic.max(peaks, SHARPEST, sharpest)


@cuda.jit(device=True)
def _warp_max(value: float32) -> float32:
    """Reduce to the warp's maximum, which ends in lane 0."""
    distance = WARP_SIZE // 2
    while distance:
        value = max(value, cuda.shfl_down_sync(ALL_LANES, value, distance))
        distance //= 2
    return value


@cuda.jit
def _edges_by_warp(guide: Array, taps: Array, edges: Array, peaks: Array) -> None:
    brightest, sharpest = _find_edges(guide, taps, edges)
    brightest, sharpest = _warp_max(brightest), _warp_max(sharpest)
    if cuda.laneid == 0:
        cuda.atomic.max(peaks, BRIGHTEST, brightest)
        cuda.atomic.max(peaks, SHARPEST, sharpest)


@cuda.jit
def _sharpen(guide: Array, peaks: Array, sharpen: float32, flat: float32, edges: Array) -> None:
    """Turn L into U, in place."""
    col, row = cuda.grid(2)
    if row < guide.shape[1] and col < guide.shape[2]:
        brightest, sharpest = peaks[BRIGHTEST], peaks[SHARPEST]
        gain = sharpen * brightest / sharpest if sharpest >= flat else float32(0)
        for channel in range(len(guide)):
            edges[channel, row, col] = guide[channel, row, col] + gain * edges[channel, row, col]


def _sharpened(
    find_edges: Kernel, image: Array, guide: Array, sharpen: float, log_size: int, log_sigma: float
) -> Array:
    values: Array = cuda.device_array(guide.shape, np.float32)
    peaks = cuda.device_array(2, np.float32)
    _reset[1, 1](peaks)
    taps = cuda.to_device(edge_taps(log_size, log_sigma))
    launch = covering(guide.shape[1:], nlm.PLAIN_BLOCK), nlm.PLAIN_BLOCK
    find_edges[launch](guide, taps, values, peaks)
    flat = float32(FLAT_LIMIT * full_scale(image.dtype))
    _sharpen[launch](guide, peaks, float32(sharpen), flat, values)
    return values


@variant("dnlm", engine="cuda")
def direct(
    image: Array,
    out: Array,
    window: int,
    patch: int,
    sigma: float,
    sharpen: float,
    log_size: int,
    log_sigma: float,
    block: tuple[int, int],
) -> None:
    """One thread per pixel, with all threads contending for the same two atomic maxima."""
    margin = window // 2 + max(patch, log_size) // 2
    guide = nlm.mirrored_planes(image, margin)
    values = _sharpened(_edges_atomically, image, guide, sharpen, log_size, log_sigma)
    nlm.average_directly(guide, values, margin, out, window, patch, sigma, block)


@variant("dnlm", engine="cuda", knobs=nlm.TUNED_BLOCK)
def tuned(
    image: Array,
    out: Array,
    window: int,
    patch: int,
    sigma: float,
    sharpen: float,
    log_size: int,
    log_sigma: float,
    block: tuple[int, int],
) -> None:
    """Each warp finds its maxima by shuffles, then the tiled `nlm` kernel averages."""
    margin = window // 2 + max(patch, log_size) // 2
    guide = nlm.mirrored_planes(image, margin, nlm.tile_of(block))
    values = _sharpened(_edges_by_warp, image, guide, sharpen, log_size, log_sigma)
    nlm.average_tiles(guide, values, margin, out, window, patch, sigma, block)
