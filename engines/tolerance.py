"""Comparing an output with its reference, sample by sample."""

import numpy as np

from kernelscope.engines.filter import Verdict
from kernelscope.engines.image import Array

EXACT = Verdict(True, "exact")
OVERFLOW = Verdict(False, "the right answer overflows float32: scale the input down")


def sample_errors(output: Array, expected: Array) -> Array:
    """|output − expected|. NaN counts as infinitely wrong, unless NaN is what was expected."""
    if output.dtype.kind == "u":
        return np.asarray(np.maximum(output, expected) - np.minimum(output, expected))
    if output.dtype.kind == "i":
        return np.asarray(np.abs(np.subtract(output, expected, dtype=np.int64)))
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.asarray(np.abs(output - expected))
    errors[np.isnan(errors)] = np.inf
    errors[(output == expected) | (np.isnan(output) & np.isnan(expected))] = 0
    return errors


def pixel_errors(output: Array, expected: Array, axes: int = 2) -> Array:
    """The largest error among each pixel's channels. An axis after the first `axes` is colour."""
    errors: Array = sample_errors(output, expected)
    if errors.ndim <= axes:
        return errors
    # max(axis=-1) over three channels is many times slower.
    worst: Array = errors[..., 0].copy()
    for channel in range(1, errors.shape[-1]):
        np.maximum(worst, errors[..., channel], out=worst)
    return worst


def amount_text(amount: float, output: Array) -> str:
    """A difference in the output's units."""
    if output.dtype.kind in "ui":
        return f"{amount:,.0f} level{'s' * (round(amount) != 1)}"
    return f"{amount:,.0f}" if 10 <= amount < 1e6 else f"{amount:.2g}"


def compare_pictures(
    output: Array, expected: Array, tolerance: float, axes: int = 2, unit: str = "pixels"
) -> Verdict:
    """Right where no sample is further than `tolerance` from the reference."""
    errors = pixel_errors(output, expected, axes)
    worst = float(errors.max())
    if worst == 0:
        return EXACT
    if worst <= tolerance:
        differing = np.count_nonzero(errors)
        return Verdict(
            True, f"within {amount_text(worst, output)} on {differing:,} of {errors.size:,} {unit}"
        )
    wrong = f"{np.count_nonzero(errors > tolerance):,} of {errors.size:,} {unit}"
    if np.isinf(worst):
        return Verdict(False, f"{wrong} are wrong, with NaN or infinity among them")
    if errors.size > 1 and output.min() == output.max():
        return Verdict(False, f"the output is constant ({output.flat[0]:g}): {wrong} are wrong")
    allowed = amount_text(np.floor(tolerance) if output.dtype.kind in "ui" else tolerance, output)
    return Verdict(
        False, f"{wrong} are off by up to {amount_text(worst, output)} ({allowed} allowed)"
    )


def compare_to_largest(
    output: Array, expected: Array, _inputs: object, unit: str = "pixels"
) -> Verdict:
    """For long float32 sums of one channel: right to 10⁻⁴ of the largest magnitude."""
    with np.errstate(over="ignore"):
        largest = float(np.abs(expected).max())
    if not np.isfinite(largest):
        return OVERFLOW
    tolerance = 1e-4 * largest
    verdict = compare_pictures(output, expected, tolerance, output.ndim, unit)
    if verdict.right and verdict != EXACT:  # Among values in the millions, 68 is close.
        return Verdict(True, f"{verdict.message} ({amount_text(tolerance, output)} allowed)")
    return verdict
