"""Comparing an output with its reference, value by value."""

from typing import TypeAlias

import numpy as np

from kernelscope.engines.core.filter import Damage, Verdict
from kernelscope.engines.core.image import Array

Tolerance: TypeAlias = float | Array
"""How far a value may be off: one figure for all, or an array that broadcasts to the output."""

EXACT = Verdict(True, "exact")
OVERFLOW = Verdict(False, "the right answer overflows float32: scale the input down")
RELATIVE_TOLERANCE = 1e-4
"""The relative tolerance for long float32 sums."""
OUTLIER_FACTOR, OUTLIER_QUANTILE = 16, 0.9
"""An outlier is this many times as large as that quantile of the distinct magnitudes other than
zero. A no-data marker counts once, however much of the image it fills."""
SURVEYED = 100_000
"""The largest number of values sampled to estimate a quantile."""


def sample_errors(output: Array, expected: Array) -> Array:
    """|output − expected|. NaN counts as infinitely wrong, unless NaN is what was expected."""
    if output.dtype.kind in "ui":
        # The difference of two signed integers always fits the unsigned type.
        gaps = np.maximum(output, expected) - np.minimum(output, expected)
        return np.asarray(gaps).view(f"u{gaps.itemsize}")
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.asarray(np.abs(output - expected))
    errors[np.isnan(errors)] = np.inf
    errors[(output == expected) | (np.isnan(output) & np.isnan(expected))] = 0
    return errors


def largest_channel(values: Array, axes: int = 2) -> Array:
    """The largest of each pixel's values. Any axes after the first `axes` are channels."""
    if values.ndim <= axes:
        return values
    # max(axis=-1) over three channels is many times slower.
    channels = values.reshape(*values.shape[:axes], -1)
    largest: Array = channels[..., 0].copy()
    for channel in range(1, channels.shape[-1]):
        np.maximum(largest, channels[..., channel], out=largest)
    return largest


def pixel_errors(output: Array, expected: Array, axes: int = 2) -> Array:
    return largest_channel(sample_errors(output, expected), axes)


def magnitudes(values: Array) -> Array:
    """Absolute values as floats, with 0 for NaN and infinity."""
    sizes = np.abs(values if values.dtype.kind in "fc" else values.astype(np.float32))
    return np.nan_to_num(sizes, copy=False, posinf=0)


def outlier_limit(values: Array) -> float:
    """The magnitude above which a value must not widen the tolerance of the others."""
    flat = values.reshape(-1)
    if flat.size > SURVEYED:
        flat = flat[np.random.default_rng(0).integers(flat.size, size=SURVEYED)]
    sizes = np.unique(magnitudes(flat)).astype(np.float64)
    if not (sizes := sizes[sizes > 0]).size:
        return np.inf
    return OUTLIER_FACTOR * float(np.quantile(sizes, OUTLIER_QUANTILE, method="lower"))


def usual_largest(values: Array) -> float:
    """The largest magnitude, with outliers clamped to their limit."""
    return min(float(magnitudes(values).max()), outlier_limit(values))


def usual_share(values: Array) -> float:
    """`usual_largest` over the true largest: 1 where there are no outliers."""
    largest = float(magnitudes(values).max())
    return min(1.0, outlier_limit(values) / largest) if largest else 1.0


def input_tolerance(share: float, image: Array, expected: Array) -> Array:
    """A share of the input's largest usual magnitude, or of an expected value that is larger."""
    tolerance: Array = share * np.maximum(magnitudes(expected), usual_largest(image))
    return tolerance


def amount_text(amount: float, output: Array) -> str:
    """Format a difference in the output's units."""
    if output.dtype.kind in "ui":
        return f"{amount:,.0f} level{'' if round(amount) == 1 else 's'}"
    return f"{amount:,.0f}" if 10 <= amount < 1e6 else f"{amount:.2g}"


def compare_pictures(
    output: Array, expected: Array, tolerance: Tolerance, axes: int = 2, unit: str = "pixels"
) -> Verdict:
    """Compare with the reference. The output is right if every value is within its tolerance."""
    errors = sample_errors(output, expected)
    if (largest := float(errors.max())) == 0:
        return EXACT
    total = int(np.prod(output.shape[:axes]))
    if output.dtype.kind in "fc" and np.any(tolerance):
        # A kernel may flush denormal numbers to zero.
        tolerance = np.maximum(tolerance, np.finfo(np.result_type(output, np.float32)).tiny)
    tolerances = np.broadcast_to(tolerance, errors.shape)
    if not (wrong := errors > tolerance).any():
        differing = np.count_nonzero(largest_channel(errors, axes))
        verb, amount = "differs" if differing == 1 else "differ", amount_text(largest, output)
        message = f"{differing:,} of {total:,} {unit} {verb}, by at most {amount}"
        if output.dtype.kind in "fc":  # A difference means little without the size of the values.
            allowed = tolerances[np.unravel_index(errors.argmax(), errors.shape)]
            message += f" ({amount_text(allowed, output)} allowed)"
        return Verdict(True, message)
    errors[~wrong] = 0
    worst = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    count = np.count_nonzero(largest_channel(wrong, axes))
    message = f"{count:,} of {total:,} {unit} {'is' if count == 1 else 'are'} wrong"
    return Verdict(False, message, Damage(wrong, worst, float(tolerances[worst])))
