"""NumPy's `rfft2` of the input as `float32`, padded with zeros to powers of two, as `complex64`.

An input of one row is a long 1-D transform.

A frequency's tolerance is 10⁻⁴ of the magnitudes that pass through the same butterflies, and at
most 10⁻⁴ of the largest. The DC term counts for less, or on a photograph it would hide the rest.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kernelscope.engines.core.filter import Filter, Layout, Region, Verdict, Work
from kernelscope.engines.core.image import Array, Image
from kernelscope.engines.core.tolerance import OVERFLOW, RELATIVE_TOLERANCE, compare_pictures
from kernelscope.engines.filters.grey.definition import as_grey

SHOWN_DECADES = 5
DC_WEIGHT = 0.02
"""This allows other frequencies 2·10⁻⁶ of the DC term, about 30 times a float32 FFT's error."""


def arrange(images: Sequence[Image]) -> Sequence[Image]:
    image = as_grey(images[0].first_page()).as_float()
    rows, cols = image.pixels.shape
    tall, wide = (1 << (size - 1).bit_length() for size in (rows, cols))
    if (tall, wide) == (rows, cols):
        return [image]
    padded = np.pad(image.pixels, ((0, tall - rows), (0, wide - cols)))
    notes = (*image.notes, f"Padded with zeros to {wide}×{tall}.")
    return [replace(image, pixels=padded, notes=notes)]


def reference(image: Array) -> Callable[[Region], Array]:
    spectrum = np.fft.rfft2(image.astype(np.float64)).astype(np.complex64)
    return lambda region: spectrum[region]


def _shared_power(power: Array) -> Array:
    """Along the first axis: for each stage of a transform, the mean power of the frequencies that
    share a butterfly's value there, summed over the stages. Rounding errors spread in this way."""
    if (half := len(power) // 2) == 0:
        return power
    earlier = _shared_power((power[:half] + power[half:]) / 2)
    return power + np.concatenate([earlier, earlier])


def tolerance(expected: Array) -> Array:
    sizes = np.abs(expected.astype(np.complex128))
    power = np.square(sizes)
    power[0, 0] *= DC_WEIGHT**2
    mirrored = np.roll(power[::-1, -2:0:-1], 1, axis=0)
    across = _shared_power(np.hstack([power, mirrored]).T).T[:, : power.shape[1]]
    shared = np.sqrt(_shared_power(across))
    return RELATIVE_TOLERANCE * np.clip(shared, sizes, sizes.max())


def compare(output: Array, expected: Array, _inputs: Sequence[Array]) -> Verdict:
    if not np.isfinite(expected).all():
        return OVERFLOW
    return compare_pictures(output, expected, tolerance(expected), unit="frequencies")


def whole_spectrum(half: Array) -> Array:
    """Restore the mirrored half of a spectrum, and centre frequency zero."""
    mirrored = np.roll(half[::-1, -2:0:-1], 1, axis=0).conj()
    return np.fft.fftshift(np.hstack([half, mirrored]))


def log_magnitude(spectrum: Array) -> Array:
    magnitude = np.nan_to_num(np.abs(spectrum), posinf=0)
    decades = np.log10(np.maximum(magnitude / (magnitude.max() or 1), 10.0**-SHOWN_DECADES))
    return ((1 + decades / SHOWN_DECADES) * 255).clip(0, 255).astype(np.uint8)


FILTER = Filter(
    name="fft",
    title="Fourier transform",
    summary="Every output depends on every input, so it cannot simply be cut into pieces.",
    sample="camera",
    spreads_nan=True,
    arrange=arrange,
    layout=lambda image: Layout((len(image), image.shape[1] // 2 + 1), np.dtype(np.complex64)),
    reference=reference,
    by_tiles=False,
    compare=compare,
    work=lambda image: Work(2.5 * image.size * math.log2(2 * image.size), 2 * image.nbytes),
    rescales=True,
    unfold=whole_spectrum,
    colours=lambda spectrum, _corner: log_magnitude(spectrum),
)
