"""Gaussian blur of each channel, with the borders mirrored and the edge pixel repeated.

The radius is ⌈3σ⌉, and the weights exp(−x² / 2σ²) sum to 1 on each axis. The output has the input's
type. The tolerance is one level, or for floats 10⁻⁵ of the largest magnitude.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from kernelscope.engines.core.cancellation import checkpoint
from kernelscope.engines.core.filter import Filter, Region, Verdict, Work
from kernelscope.engines.core.image import Array, full_scale, mirrored_part
from kernelscope.engines.core.settings import Real
from kernelscope.engines.core.tolerance import compare_pictures, input_tolerance

SIGMA = Real(
    name="sigma",
    short="s",
    help="The width of the Gaussian, in pixels.",
    default=2.0,
    low=0.3,
    high=50,
    stops=(0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.0, 10.0, 15.0, 20.0, 30.0, 50.0),
)
FLOAT_TOLERANCE = 1e-5
LARGEST = float(np.finfo(np.float32).max)


def radius_of(sigma: float) -> int:
    return math.ceil(3 * sigma)


@functools.lru_cache(maxsize=32)
def gaussian(sigma: float) -> Array:
    """The weights along one axis, from −radius to radius."""
    places = np.arange(-radius_of(sigma), radius_of(sigma) + 1)
    weights = np.exp(-(places**2) / (2 * sigma**2))
    return weights / weights.sum()


def storing(dtype: np.dtype[np.generic]) -> tuple[np.float32, np.float32]:
    """What to add to a sum so that a cast rounds it, and the largest magnitude of this type."""
    is_float = dtype.kind == "f"
    return np.float32(0 if is_float else 0.5), np.float32(
        LARGEST if is_float else full_scale(dtype)
    )


def _down(values: Array, weights: Array) -> Array:
    length = len(values) - len(weights) + 1
    total = np.zeros((length, *values.shape[1:]))
    for start, weight in enumerate(weights):
        checkpoint()
        total += weight * values[start : start + length]
    return total


def reference(image: Array, sigma: float) -> Callable[[Region], Array]:
    def part(region: Region) -> Array:
        values = mirrored_part(image, region, radius_of(sigma)).astype(np.float64)
        for _axis in range(2):
            values = _down(values, gaussian(sigma)).swapaxes(0, 1).copy()
        return (values if image.dtype.kind == "f" else np.rint(values)).astype(image.dtype)

    return part


def compare(output: Array, expected: Array, inputs: Sequence[Array]) -> Verdict:
    if output.dtype.kind != "f":
        return compare_pictures(output, expected, 1)
    return compare_pictures(output, expected, input_tolerance(FLOAT_TOLERANCE, inputs[0], expected))


def work(image: Array, sigma: float) -> Work:
    # On each axis, a pair of values with one weight takes two additions and a product.
    return Work(operations=2 * (3 * radius_of(sigma) + 1) * image.size, bytes=2 * image.nbytes)


FILTER = Filter(
    name="blur",
    title="Gaussian blur",
    summary="A weighted mean of each pixel's surroundings, which can be taken an axis at a time.",
    sample="coffee",
    parameters=(SIGMA,),
    spreads_nan=True,
    yields_name=True,
    reference=reference,
    cross_checks=("tuned", "separable"),
    compare=compare,
    work=work,
)
