"""Colour to grey: ⌊(30 R + 59 G + 11 B) / 100⌋, or 0.3 R + 0.59 G + 0.11 B for floats.

The output has the input's type. A grey input comes back unchanged. Variants that weigh in floating
point truncate differently, so the tolerance is one level; for floats, a level is 2⁻²⁰ of the
largest magnitude, or of the pixel's own if that is an outlier. It costs five operations a pixel,
so memory sets its speed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kernelscope.engines.core.filter import Filter, Layout, Region, Verdict, Work
from kernelscope.engines.core.image import Array, Image
from kernelscope.engines.core.tolerance import (
    compare_pictures,
    largest_channel,
    magnitudes,
    usual_largest,
)

FLOAT_LEVEL = 2.0**-20


def arrange(images: Sequence[Image]) -> Sequence[Image]:
    image = images[0].first_page()
    if image.is_colour:
        return [image]
    note = "The input is grey already, so every variant is a plain copy."
    return [replace(image, notes=(*image.notes, note))]


def reference(image: Array) -> Callable[[Region], Array]:
    def part(region: Region) -> Array:
        pixels = image[region]
        if pixels.ndim == 2:
            return pixels
        if pixels.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                weighted = (pixels * np.array([0.3, 0.59, 0.11])).sum(axis=2)
        else:
            weighted = pixels.astype(np.int64) @ np.array([30, 59, 11]) // 100
        return np.asarray(weighted, pixels.dtype)

    return part


def as_grey(image: Image) -> Image:
    """Convert an image to grey, for the filters that need one channel."""
    if not image.is_colour:
        return image
    lines = image.pixels.reshape(-1, *image.pixels.shape[-2:])
    pixels = reference(lines)((slice(None),)).reshape(image.pixels.shape[:-1])
    return replace(image, pixels=pixels, notes=(*image.notes, "Colour became grey."))


def compare(output: Array, expected: Array, inputs: Sequence[Array]) -> Verdict:
    if output.dtype.kind != "f":
        return compare_pictures(output, expected, 1)
    sizes = np.maximum(largest_channel(magnitudes(inputs[0])), usual_largest(inputs[0]))
    return compare_pictures(output, expected, FLOAT_LEVEL * sizes)


def work(image: Array) -> Work:
    pixels = image.shape[0] * image.shape[1]
    return Work(operations=5 * pixels, bytes=image.nbytes + pixels * image.itemsize)


FILTER = Filter(
    name="grey",
    title="Colour to grey",
    summary="A weighted sum of red, green and blue. So little work that memory sets the speed.",
    sample="coffee",
    arrange=arrange,
    layout=lambda image: Layout(image.shape[:2], image.dtype),
    unchanged=lambda image: image.ndim == 2,
    reference=reference,
    compare=compare,
    work=work,
)
