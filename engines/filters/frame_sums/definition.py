"""A video encoder's pre-analysis of a frame P against references A and B, per 16×16 macroblock.

    intra   Σ |P − its right neighbour| + |P − its lower neighbour|, in the block of the first pixel
    inter1  Σ |P − A|
    inter2  Σ |P − B|
    dc      Σ P

Partial blocks count, and a neighbour beyond the frame is left out. The output has the shape
(4, ⌈H/16⌉, ⌈W/16⌉), and is exact for integer input.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.filter import Filter, Layout, Region, Verdict, Work
from kernelscope.engines.core.image import Array, Image
from kernelscope.engines.core.tolerance import (
    OVERFLOW,
    Tolerance,
    compare_pictures,
    magnitudes,
    usual_largest,
)
from kernelscope.engines.filters.grey.definition import as_grey

SIDE = 16
SUMS = ("intra", "inter1", "inter2", "dc")
FLOAT_TOLERANCE = 1e-5
"""It is relative to a block full of the largest value, or to a block's own larger sums."""


def arrange(images: Sequence[Image]) -> Sequence[Image]:
    current, *references = (as_grey(each.first_page()) for each in images)
    if not references:
        note = "With one image, the references are copies shifted by 1 and 4 pixels."
        shifted = (np.roll(current.pixels, shift, (0, 1)) for shift in (1, 4))
        references = [replace(current, pixels=p, notes=(*current.notes, note)) for p in shifted]
    frames = [current, *references]
    # Each frame was converted to the type that suits its own values, so the types may differ.
    if all(each.converted_from is not None for each in frames):
        common = np.result_type(*(each.pixels for each in frames))
        current, *references = (replace(f, pixels=f.pixels.astype(common)) for f in frames)
    for other in references:
        if (other.pixels.shape, other.pixels.dtype) != (current.pixels.shape, current.pixels.dtype):
            raise InputError(
                f"{other.name} is {other.describe()}, but {current.name} is {current.describe()}"
            )
    return [current, *references]


def layout(current: Array, *_references: Array) -> Layout:
    blocks = (-(-size // SIDE) for size in current.shape)
    dtype = np.dtype(np.float32 if current.dtype.kind == "f" else np.int32)
    return Layout((len(SUMS), *blocks), dtype)


def reference(current: Array, first: Array, second: Array) -> Callable[[Region], Array]:
    frame = current.astype(np.float64)
    intra = abs(np.diff(frame, axis=0, append=frame[-1:]))
    intra += abs(np.diff(frame, axis=1, append=frame[:, -1:]))
    rows, cols = (np.arange(0, size, SIDE) for size in frame.shape)
    terms = intra, abs(frame - first), abs(frame - second), frame
    sums = np.array([np.add.reduceat(np.add.reduceat(each, cols, 1), rows) for each in terms])
    return lambda region: sums[region].astype(layout(current).dtype)


def compare(output: Array, expected: Array, inputs: Sequence[Array]) -> Verdict:
    if not np.isfinite(expected).all():
        return OVERFLOW
    tolerance: Tolerance = 0
    if output.dtype.kind == "f":
        full_block = SIDE**2 * max(map(usual_largest, inputs))
        tolerance = FLOAT_TOLERANCE * np.maximum(magnitudes(expected).max(axis=0), full_block)
    verdict = compare_pictures(output, expected, tolerance, output.ndim, "sums")
    if verdict.damage is None:
        return verdict
    counts = np.count_nonzero(verdict.damage.wrong, axis=(1, 2))
    faults = (f"{name} in {count:,}" for name, count in zip(SUMS, counts, strict=True) if count)
    message = f"wrong sums: {', '.join(faults)} of {output[0].size:,} macroblocks"
    return replace(verdict, message=message)


def totals(output: Array) -> dict[str, int | float]:
    wide = np.float64 if output.dtype.kind == "f" else np.int64
    with np.errstate(invalid="ignore"):
        sums = output.sum(axis=(1, 2), dtype=wide).tolist()
    return {name: total for name, total in zip(SUMS, sums, strict=True) if np.isfinite(total)}


FILTER = Filter(
    name="frame-sums",
    title="Macroblock sums",
    summary="Four sums for each 16×16 block of a frame, against two reference frames.",
    sample="camera",
    input_counts=(1, 3),
    input_names=("current", "first", "second"),
    spreads_nan=True,
    arrange=arrange,
    layout=layout,
    reference=reference,
    by_tiles=False,
    compare=compare,
    work=lambda current, *_references: Work(13 * current.size, 3 * current.nbytes),
    values=totals,
    maps=SUMS,
    cell=SIDE,
)
