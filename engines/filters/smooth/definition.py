"""The 3-D exponential smoother: out[z,y,x] = Σ u[k,j,i]·exp(−|i−x|/h − |j−y|/h − |k−z|/v).

The sum runs over the whole volume, and `normalise` divides it by the sum of the weights. An image
is a volume of depth 1. The output is `float32`, of the input's shape, and the tolerance is 10⁻⁴ of
its largest magnitude. An outlier in the input widens the tolerance only around itself.

As written it costs a term for every pair of voxels. But it is separable, and each axis is a forward
and a backward recursion, so the least cost is a few operations a voxel.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from kernelscope.engines.core.cancellation import checkpoint
from kernelscope.engines.core.filter import Filter, Generated, Layout, Region, Verdict, Work
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.settings import Real, Switch
from kernelscope.engines.core.tolerance import (
    OVERFLOW,
    RELATIVE_TOLERANCE,
    compare_pictures,
    usual_share,
)
from kernelscope.engines.filters.grey.definition import as_grey

_reach = partial(Real, low=0.05, high=300, stops=tuple(step / 2 for step in range(1, 61)))
PARAMETERS = (
    _reach(
        name="horizontal", help="Pixels over which a weight falls by e, in a slice.", default=10.0
    ),
    _reach(name="vertical", help="Slices over which a weight falls by e.", default=3.0),
    Switch(name="normalise", help="Divide by the sum of the weights.", default=False),
)


def volume_shape(array: Array) -> tuple[int, ...]:
    return (1, *array.shape)[-3:]


def weight_sums(length: int, reach: float) -> Array:
    """Σ exp(−|i − x| / reach) along one axis, for each x: two geometric series."""
    one_side = np.expm1(-np.arange(1, length + 1) / reach) / math.expm1(-1 / reach)
    return one_side + one_side[::-1] - 1


def reference(
    volume: Array, horizontal: float, vertical: float, normalise: bool
) -> Callable[[Region], Array]:
    from scipy.signal import lfilter

    def smoothed(values: Array, axis: int, reach: float) -> Array:
        checkpoint()
        recursion = partial(lfilter, [1.0], [1.0, -math.exp(-1 / reach)], axis=axis)
        return recursion(values) + np.flip(recursion(np.flip(values, axis)), axis) - values

    sums = volume.reshape(volume_shape(volume)).astype(np.float64)
    for axis, reach in enumerate((vertical, horizontal, horizontal)):
        sums = smoothed(sums, axis, reach)
        if normalise:
            line = [length if at == axis else 1 for at, length in enumerate(sums.shape)]
            sums /= smoothed(np.ones(line), axis, reach)
    result = sums.astype(np.float32).reshape(volume.shape)
    return lambda region: result[region]


def compare(output: Array, expected: Array, inputs: Sequence[Array]) -> Verdict:
    if not np.isfinite(expected).all():
        return OVERFLOW
    sizes = np.abs(expected)
    share = usual_share(inputs[0])
    scale = share * float(sizes.max())
    if share < 1:
        from scipy import ndimage

        # The neighbours count too, for a value in which two outliers cancel.
        scale = np.maximum(ndimage.maximum_filter(sizes, 3), scale)
    return compare_pictures(output, expected, RELATIVE_TOLERANCE * scale, output.ndim)


def spheres(depth: int, rows: int, cols: int) -> Array:
    """A seeded volume of bright spheres in noise."""
    generator = np.random.default_rng(0)
    volume = generator.random((depth, rows, cols), np.float32) * np.float32(0.4)
    for centre in generator.random((volume.size // 200_000 + 12, 3)) * volume.shape:
        radius = generator.uniform(0.1, 0.4) * depth
        box = tuple(
            slice(max(0, int(at - radius)), min(size, int(at + radius) + 1))
            for at, size in zip(centre, volume.shape, strict=True)
        )
        squared = sum((axis - at) ** 2 for axis, at in zip(np.ogrid[box], centre, strict=True))
        volume[box][squared < radius**2] = generator.uniform(0.6, 1)
    return volume


FILTER = Filter(
    name="smooth",
    input_names=("volume",),
    title="Exponential smoother, 3-D",
    summary="Every voxel draws on every other. The algorithm matters far more than the threads.",
    sample="spheres",
    generated=(
        Generated("spheres", "Spheres, 24 slices", partial(spheres, 24, 96, 128)),
        Generated("large-spheres", "Spheres, 60 slices", partial(spheres, 60, 401, 501)),
    ),
    parameters=PARAMETERS,
    spreads_nan=True,
    arrange=lambda images: [as_grey(images[0])],
    layout=lambda volume: Layout(volume.shape, np.dtype(np.float32)),
    reference=reference,
    by_tiles=False,
    compare=compare,
    work=lambda volume, **_values: Work(15 * volume.size, volume.nbytes + 4 * volume.size),
    rescales=True,
)
