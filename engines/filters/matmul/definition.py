"""A·B for two `float32` matrices, or A·Aᵀ for one.

An element's tolerance is 10⁻⁴ of the largest magnitude, but within 10⁻⁵ to 10⁻⁴ of its own
Σ|a|·|b|, which is what float32 rounding follows.

It does many operations for each byte, so it is the compute-bound contrast to `copy`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.filter import Filter, Layout, Region, Verdict, Work
from kernelscope.engines.core.image import Array, Image
from kernelscope.engines.core.tolerance import OVERFLOW, RELATIVE_TOLERANCE, compare_pictures
from kernelscope.engines.filters.grey.definition import as_grey

ROUNDING = 1e-5
"""The fraction of Σ|a|·|b| that a float32 sum may lose where its terms cancel."""


def arrange(images: Sequence[Image]) -> Sequence[Image]:
    left, *others = (as_grey(each.first_page()).as_float() for each in images)
    if not others:
        notes = (*left.notes, "With one input A, this is A·Aᵀ.")
        return [left, replace(left, pixels=np.ascontiguousarray(left.pixels.T), notes=notes)]
    if (cols := left.pixels.shape[1]) != (rows := len(others[0].pixels)):
        raise InputError(f"{left.name} has {cols} columns, but {others[0].name} has {rows} rows")
    return [left, others[0]]


def cut(inputs: Sequence[Array], crop: Region) -> list[Array]:
    left = inputs[0][crop]
    return [left, inputs[1][crop[1], : max(left.shape)]]


def reference(left: Array, right: Array) -> Callable[[Region], Array]:
    product = (left.astype(np.float64) @ right.astype(np.float64)).astype(np.float32)
    return lambda region: product[region]


def compare(output: Array, expected: Array, inputs: Sequence[Array]) -> Verdict:
    if not np.isfinite(expected).all():
        return OVERFLOW
    left, right = (np.abs(each, dtype=np.float64) for each in inputs)
    terms = left @ right
    of_largest = RELATIVE_TOLERANCE * float(np.abs(expected).max())
    tolerance = np.clip(of_largest, ROUNDING * terms, RELATIVE_TOLERANCE * terms)
    # Methods such as Strassen's mix the rows, so a row of zeros gets the others' rounding.
    tolerance[terms == 0] = ROUNDING * np.median(terms)
    return compare_pictures(output, expected, tolerance, unit="elements")


def input_shapes(first: tuple[int, int], count: int) -> list[tuple[int, int]]:
    """The product is square for some shapes, and has three different sides for others."""
    rows, cols = first
    return [first, (cols, rows if (rows + cols) % 4 == 0 else (rows + cols + 1) // 2)][:count]


def work(left: Array, right: Array) -> Work:
    out_bytes = 4 * len(left) * right.shape[1]
    return Work(2 * left.size * right.shape[1], left.nbytes + right.nbytes + out_bytes)


FILTER = Filter(
    name="matmul",
    title="Matrix product",
    summary="So much arithmetic for each byte that the processor, not memory, sets the speed.",
    sample="camera",
    input_counts=(1, 2),
    input_names=("left", "right"),
    input_shapes=input_shapes,
    spreads_nan=True,
    arrange=arrange,
    cut=cut,
    layout=lambda left, right: Layout((len(left), right.shape[1]), np.dtype(np.float32)),
    reference=reference,
    by_tiles=False,
    compare=compare,
    work=work,
    rescales=True,
)
