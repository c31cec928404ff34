"""Sobel edge strength: √(gx² + gy²) of the grey input, as `float32` in the input's units.

gx weighs the column to the right, less the column to the left, by (1, 2, 1), and gy the rows
likewise. The edge pixel is repeated. The tolerance is 10⁻⁵ of the largest input magnitude.
"""

from collections.abc import Callable, Sequence

import numpy as np

from kernelscope.engines.core.filter import Filter, Layout, Region, Verdict, Work
from kernelscope.engines.core.image import Array, mirrored_part
from kernelscope.engines.core.tolerance import OVERFLOW, compare_pictures, input_tolerance
from kernelscope.engines.filters.grey.definition import as_grey

TOLERANCE = 1e-5
OPERATIONS = 12
"""For each pixel: four for each gradient, taken an axis at a time, and four for the magnitude."""


def _gradient_across(values: Array) -> Array:
    steps = values[:, 2:] - values[:, :-2]
    return steps[:-2] + 2 * steps[1:-1] + steps[2:]


def reference(image: Array) -> Callable[[Region], Array]:
    def part(region: Region) -> Array:
        values = mirrored_part(image, region, 1).astype(np.float64)
        strength = np.hypot(_gradient_across(values), _gradient_across(values.T).T)
        with np.errstate(over="ignore"):
            return strength.astype(np.float32)

    return part


def compare(output: Array, expected: Array, inputs: Sequence[Array]) -> Verdict:
    if not np.isfinite(expected).all():
        return OVERFLOW
    return compare_pictures(output, expected, input_tolerance(TOLERANCE, inputs[0], expected / 8))


FILTER = Filter(
    name="sobel",
    title="Sobel edges",
    summary="The strength of the edge at each pixel, from its 3×3 surroundings.",
    sample="camera",
    spreads_nan=True,
    yields_name=True,
    arrange=lambda images: [as_grey(images[0].first_page())],
    layout=lambda image: Layout(image.shape, np.dtype(np.float32)),
    reference=reference,
    compare=compare,
    work=lambda image: Work(OPERATIONS * image.size, image.nbytes + 4 * image.size),
    rescales=True,
)
