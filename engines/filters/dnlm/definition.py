"""Deceived non-local means: denoise and sharpen in one pass.

As `nlm`, with the weights taken from I, but the values averaged come from the sharpened image
U = I + λ·(max I / max |L|)·L. L is the mirrored I convolved with K = −(H − mean H), where
H = G·(r² − 2s²)/s⁴ and G is the Gaussian on the `log-size` square, scaled to sum to 1. The maxima
run over all channels. Where max |L| < 10⁻⁶, U = I. With λ = 0 it equals `nlm`, whose
tolerance it has.
"""

import functools
from collections.abc import Callable

import numpy as np

from kernelscope.engines.core.cancellation import checkpoint
from kernelscope.engines.core.filter import Filter, Region, Work
from kernelscope.engines.core.image import Array, full_scale
from kernelscope.engines.core.settings import Integer, Real
from kernelscope.engines.filters.nlm import definition as nlm

PARAMETERS = (
    *nlm.PARAMETERS,
    Real(
        name="sharpen",
        help="How strongly edges are sharpened. At 0 this is plain non-local means.",
        default=0.5,
        low=0,
        high=10,
        stops=tuple(step / 20 for step in range(41)),
    ),
    Integer(
        name="log-size",
        help="Side of the Laplacian-of-Gaussian square that finds the edges. Odd.",
        default=9,
        high=31,
        odd=True,
        stops=range(3, 22, 2),
    ),
    Real(
        name="log-sigma",
        help="Width of that Gaussian, in pixels. Larger picks out coarser edges.",
        default=1.0,
        low=0.1,
        high=20,
        stops=tuple(step / 10 for step in range(3, 41)),
    ),
)

FLAT_LIMIT = 1e-6
"""Below this max |L|, on I's scale, the image has no edges to sharpen."""

_STRIP_SAMPLES = 200_000


@functools.lru_cache(maxsize=16)
def edge_taps(size: int, width: float) -> Array:
    """K for the kernels. It sums to zero, so they apply it to differences from the centre pixel,
    which keeps faint edges on a bright ground accurate in float32."""
    squares = (np.arange(size) - size // 2) ** 2.0
    bell = np.exp(squares / (-2 * width**2))
    gaussian = np.outer(bell, bell) / bell.sum() ** 2
    laplacian = gaussian * (np.add.outer(squares, squares) - 2 * width**2) / width**4
    taps: Array = (laplacian.mean() - laplacian).astype(np.float32)
    taps.flags.writeable = False
    return taps


def _edges(image: Array, region: Region, margin: int, size: int, width: float) -> Array:
    """L over a region and its margin. K is symmetric, so L mirrors just as I does."""
    from scipy import ndimage

    half = size // 2
    rows, cols = np.ogrid[-half : half + 1, -half : half + 1]
    squared = rows**2 + cols**2
    gaussian = np.exp(-squared / (2 * width**2))
    laplacian = gaussian / gaussian.sum() * (squared - 2 * width**2) / width**4
    taps = laplacian.mean() - laplacian
    edges: Array = ndimage.convolve(nlm.mirrored(image, region, margin + half), taps[..., None])
    return edges[half : edges.shape[0] - half, half : edges.shape[1] - half]


def _largest_edge(image: Array, size: int, width: float) -> float:
    rows, cols = image.shape[:2]
    step = max(size, _STRIP_SAMPLES // image[0].size)
    largest = 0.0
    for top in range(0, rows, step):
        checkpoint()
        strip = slice(top, min(top + step, rows)), slice(0, cols)
        largest = max(largest, float(np.abs(_edges(image, strip, 0, size, width)).max()))
    return largest


def reference(
    image: Array,
    window: int,
    patch: int,
    sigma: float,
    sharpen: float,
    log_size: int,
    log_sigma: float,
) -> Callable[[Region], Array]:
    largest = _largest_edge(image, log_size, log_sigma)
    brightest = float(image.max()) / full_scale(image.dtype)
    gain = sharpen * brightest / largest if largest >= FLAT_LIMIT else 0.0

    def part(region: Region) -> Array:
        radius = window // 2
        guide = nlm.mirrored(image, region, radius + patch // 2)
        edges = _edges(image, region, radius, log_size, log_sigma)
        values = nlm.mirrored(image, region, radius) + gain * edges
        return nlm.as_samples(nlm.weighted_means(guide, values, window, patch, sigma), image)

    return part


def work(image: Array, window: int, log_size: int, **_others: float) -> Work:
    averaging = nlm.work(image, window)
    return Work(averaging.operations + 2 * log_size**2 * image.size, averaging.bytes)


FILTER = Filter(
    name="dnlm",
    title="Deceived non-local means",
    summary="Denoises and sharpens in one pass.",
    sample="noisy-cat",
    parameters=PARAMETERS,
    spreads_nan=True,
    reference=reference,
    cross_checks=("tuned", "moving-sums"),
    compare=nlm.compare,
    work=work,
)
