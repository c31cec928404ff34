"""A·B for two `float32` matrices, or A·Aᵀ for one. The tolerance is 10⁻⁴ of the largest magnitude.

It does many operations for each byte, so it is the compute-bound contrast to `copy`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kernelscope.engines.errors import InputError
from kernelscope.engines.filter import Filter, Layout, Region, Work
from kernelscope.engines.filters.grey.definition import as_grey
from kernelscope.engines.image import Array, Image
from kernelscope.engines.tolerance import compare_to_largest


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


def work(left: Array, right: Array) -> Work:
    return Work(
        2 * left.size * right.shape[1], left.nbytes + right.nbytes + 4 * len(left) * right.shape[1]
    )


FILTER = Filter(
    name="matmul",
    title="Matrix product",
    summary="So much arithmetic for each byte that the processor, not memory, sets the speed.",
    sample="camera",
    baseline="direct",
    input_counts=(1, 2),
    spreads_nan=True,
    arrange=arrange,
    cut=cut,
    layout=lambda left, right: Layout((len(left), right.shape[1]), np.dtype(np.float32)),
    reference=reference,
    by_tiles=False,
    compare=compare_to_largest,
    work=work,
    rescales=True,
)
