"""Non-local means (Buades, Coll and Morel, 2005): average the pixels whose surroundings look alike.

I is the image scaled to 0…1 (floats as they are), mirrored at its borders with the edge pixel
repeated. For a pixel p and each q of the window around it, p included, d(p, q) is the sum over the
patch of squared differences, averaged over the channels. The weight is exp(−d / 2σ²), and the
output is Σ weight·I(q) / Σ weight, in the input's type and channels, rounded and clipped.

The tolerance is one level at 8 bits, and otherwise 0.1% of the range. Outliers are left out of
the range, and have 0.1% of their own magnitude. The least cost is a few operations for each pixel
and each place in the window, whatever the patch.
"""

from collections.abc import Callable, Sequence

import numpy as np

from kernelscope.engines.core.cancellation import checkpoint
from kernelscope.engines.core.filter import Filter, Region, Verdict, Work
from kernelscope.engines.core.image import Array, full_scale, mirrored_part
from kernelscope.engines.core.settings import Integer, Real
from kernelscope.engines.core.tolerance import compare_pictures, magnitudes, outlier_limit

PARAMETERS = (
    Integer(
        name="window",
        short="w",
        help="Side of the square searched for similar pixels. Odd.",
        default=21,
        high=101,
        odd=True,
        stops=range(3, 42, 2),
    ),
    Integer(
        name="patch",
        short="n",
        help="Side of the square compared to judge two pixels alike. Odd.",
        default=7,
        high=51,
        odd=True,
        stops=range(1, 16, 2),
    ),
    Real(
        name="sigma",
        short="s",
        help="How unlike two patches may be and still be averaged. Larger is smoother.",
        default=0.3,
        low=1e-6,
        high=1e9,
        of_white=True,
        stops=tuple(step / 50 for step in range(1, 51)),
    ),
)

RELATIVE_TOLERANCE = 1e-3
FLAT_RANGE = 0.05
"""The least range of a float image, as a fraction of its magnitude, to allow for rounding."""


def mirrored(image: Array, region: Region, margin: int) -> Array:
    """A region of I with a margin on every side, as float64 [row, col, channel]."""
    samples = np.atleast_3d(mirrored_part(image, region, margin))
    return samples.astype(np.float64) / full_scale(image.dtype)


def weighted_means(guide: Array, values: Array, window: int, patch: int, sigma: float) -> Array:
    """Average `values` with weights from `guide`. They have margins for the window, and `guide`
    for the patch too."""
    rows, cols = values.shape[0] - window + 1, values.shape[1] - window + 1
    tall, wide, radius = rows + patch - 1, cols + patch - 1, window // 2
    guide, values = np.moveaxis(guide, 2, 0).copy(), np.moveaxis(values, 2, 0).copy()
    own = guide[:, radius : radius + tall, radius : radius + wide]
    total, weights = np.zeros((len(values), rows, cols)), np.zeros((rows, cols))
    for down, across in np.ndindex(window, window):
        checkpoint()
        other = guide[:, down : down + tall, across : across + wide]
        squares = np.square(own - other).sum(axis=0)
        distance = _sums_of_rows(_sums_of_rows(squares, patch).T, patch).T
        weight = np.exp(distance / (-2 * sigma**2 * len(guide)))
        total += weight * values[:, down : down + rows, across : across + cols]
        weights += weight
    return np.moveaxis(total / weights, 0, 2)


def _sums_of_rows(array: Array, count: int) -> Array:
    # Differences of cumulative sums would be quicker, but lose small distances beside large ones.
    length = len(array) - count + 1
    sums = array[:length].copy(order="K")
    for start in range(1, count):
        sums += array[start : start + length]
    return sums


def as_samples(means: Array, like: Array) -> Array:
    """Convert from I's scale to the input's type and channels."""
    if like.dtype.kind != "f":
        scale = full_scale(like.dtype)
        means = np.clip(np.rint(means * scale), 0, scale)
    return means.astype(like.dtype).reshape(means.shape[:2] + like.shape[2:])


def reference(image: Array, window: int, patch: int, sigma: float) -> Callable[[Region], Array]:
    def part(region: Region) -> Array:
        guide = mirrored(image, region, window // 2 + patch // 2)
        values = mirrored(image, region, window // 2)
        return as_samples(weighted_means(guide, values, window, patch, sigma), image)

    return part


def compare(output: Array, expected: Array, inputs: Sequence[Array]) -> Verdict:
    if output.dtype == np.uint8:
        return compare_pictures(output, expected, 1)
    if output.dtype.kind != "f":
        return compare_pictures(output, expected, RELATIVE_TOLERANCE * full_scale(output.dtype))
    limit = outlier_limit(inputs[0])
    usual = [(each, np.abs(each) <= np.float64(limit)) for each in (inputs[0], expected)]
    low = min(float(each.min(where=kept, initial=np.inf)) for each, kept in usual)
    high = max(float(each.max(where=kept, initial=-np.inf)) for each, kept in usual)
    span = max(high - low, FLAT_RANGE * max(abs(low), abs(high)))
    spans = np.where(usual[1][1], span, np.maximum(magnitudes(expected), span))
    return compare_pictures(output, expected, RELATIVE_TOLERANCE * spans)


def work(image: Array, window: int, **_others: float) -> Work:
    # For each pair of pixels: five operations a channel, and seven for the patch sum and weight.
    pixels = image.shape[0] * image.shape[1]
    return Work(operations=window**2 * (5 * image.size + 7 * pixels), bytes=2 * image.nbytes)


FILTER = Filter(
    name="nlm",
    title="Non-local means",
    summary="Removes noise by averaging the pixels whose surroundings look alike.",
    sample="noisy-camera",
    parameters=PARAMETERS,
    spreads_nan=True,
    reference=reference,
    cross_checks=("tuned", "moving-sums"),
    compare=compare,
    work=work,
)
