"""NumPy's `rfft2` of the input as `float32`, padded with zeros to powers of two, as `complex64`.

An input of one row is a long 1-D transform. The tolerance is 10⁻⁴ of the largest magnitude.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kernelscope.engines.filter import Filter, Layout, Region, Work
from kernelscope.engines.filters.grey.definition import as_grey
from kernelscope.engines.image import Array, Image
from kernelscope.engines.tolerance import compare_to_largest

SHOWN_DECADES = 5


def arrange(images: Sequence[Image]) -> Sequence[Image]:
    image = as_grey(images[0].first_page()).as_float()
    rows, cols = (1 << (size - 1).bit_length() for size in image.pixels.shape)
    if (rows, cols) == image.pixels.shape:
        return [image]
    padded = np.pad(
        image.pixels, ((0, rows - len(image.pixels)), (0, cols - image.pixels.shape[1]))
    )
    return [
        replace(image, pixels=padded, notes=(*image.notes, f"Padded with zeros to {cols}×{rows}."))
    ]


def reference(image: Array) -> Callable[[Region], Array]:
    spectrum = np.fft.rfft2(image.astype(np.float64)).astype(np.complex64)
    return lambda region: spectrum[region]


def whole_spectrum(half: Array) -> Array:
    """With the mirrored half put back, and frequency zero in the middle."""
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
    baseline="radix-2",
    spreads_nan=True,
    arrange=arrange,
    layout=lambda image: Layout((len(image), image.shape[1] // 2 + 1), np.dtype(np.complex64)),
    reference=reference,
    by_tiles=False,
    compare=partial(compare_to_largest, unit="frequencies"),
    work=lambda image: Work(2.5 * image.size * math.log2(2 * image.size), 2 * image.nbytes),
    rescales=True,
    unfold=whole_spectrum,
    colours=lambda spectrum, _corner: log_magnitude(spectrum),
)
