"""Colour to grey on the CPU, from naive to tuned."""

from typing import Any

import numpy as np

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.parallel_for import Team, rows_per_call
from kernelscope.engines.cpu.simd import (
    LINE,
    PERMUTES_BYTES,
    Vector,
    convert,
    every,
    load,
    multiply_high,
    paired,
    prefetch,
    reinterpret,
    store,
    weigh_triples,
)
from kernelscope.engines.cpu.thread_limits import opencv_on

PIXELS = 32
RGB_LANES = 3 * PIXELS
RGB_LINES = 3 * LINE
AHEAD = 512
"""The pixels by which prefetching runs ahead. The processor's own stops at each page."""


@kernel
def _by_columns(start: int, stop: int, image: Array, out: Array) -> None:
    for col in range(start, stop):
        for row in range(image.shape[0]):
            red, green, blue = image[row, col, 0], image[row, col, 1], image[row, col, 2]
            out[row, col] = (30.0 * red + 59.0 * green + 11.0 * blue) / 100


@variant("grey", engine=CPU_ENGINES, name="column-major")
def column_major(image: Array, out: Array, team: Team) -> None:
    """Walks down each column, so consecutive pixels are on different cache lines."""
    team.parallel_for(_by_columns, out.shape[1], image, out, max_rows=rows_per_call(out.shape[0]))


@kernel
def _split_planes(start: int, stop: int, image: Array, planes: Array) -> None:
    for row in range(start, stop):
        for channel in range(3):
            for col in range(image.shape[1]):
                planes[channel, row, col] = image[row, col, channel]


@kernel
def _weigh_planes(start: int, stop: int, planes: Array, out: Array) -> None:
    for row in range(start, stop):
        red, green, blue = planes[0, row], planes[1, row], planes[2, row]
        for col in range(out.shape[1]):
            out[row, col] = 0.3 * red[col] + 0.59 * green[col] + 0.11 * blue[col]


@variant("grey", engine=CPU_ENGINES, name="float-planar")
def float_planar(image: Array, out: Array, team: Team) -> None:
    """Walks along rows, but splits the image into three planes and weighs them in float64."""
    planes = np.empty((3, *out.shape), image.dtype)
    team.parallel_for(_split_planes, len(out), image, planes, max_rows=rows_per_call(out.shape[1]))
    team.parallel_for(_weigh_planes, len(out), planes, out, max_rows=rows_per_call(out.shape[1]))


@variant("grey", engine=CPU_ENGINES)
def library(image: Array, out: Array, threads: int) -> None:
    """OpenCV's `transform` with the same weights. It rounds where the definition truncates."""
    with opencv_on(threads) as cv2:
        cv2.transform(image, np.array([[0.3, 0.59, 0.11]]), dst=out)


@inline
def _weighted(red: Any, green: Any, blue: Any) -> Any:
    return (red * 30 + green * 59 + blue * 11) // 100


@inline
def _greys(samples: Vector, bits: int) -> Vector:
    # Reading pairs as wider lanes avoids a shuffle to widen each value.
    red = paired(every(samples, 0, 3))
    green = paired(every(samples, 1, 3))
    blue = paired(every(samples, 2, 3))
    mask = (1 << bits) - 1
    low = _weighted(red & mask, green & mask, blue & mask)
    return low + (_weighted(red >> bits, green >> bits, blue >> bits) << bits)


@inline
def _one_by_one(first: int, last: int, image: Array, out: Array) -> None:
    for pixel in range(first, last):
        at = 3 * pixel
        out.flat[pixel] = _weighted(image.flat[at], image.flat[at + 1], image.flat[at + 2])


@kernel
def _byte_rows(start: int, stop: int, image: Array, out: Array) -> None:
    """For processors that can permute bytes. Each step writes one whole cache line."""
    first, last = start * out.shape[1], stop * out.shape[1]
    aligned = min(first + (-np.intp(out.ctypes.data) - first) % LINE, last)
    rest = last - (last - aligned) % LINE
    _one_by_one(first, aligned, image, out)
    for pixel in range(aligned, rest, LINE):
        for line in range(3):
            prefetch(image, 3 * (pixel + AHEAD) + line * LINE)
        prefetch(out, pixel + AHEAD)
        sums = weigh_triples(load(image, 3 * pixel, RGB_LINES), 30, 59, 11)
        # 5243 / 2¹⁹ is 1 / 100, closely enough to be exact for these sums.
        store(out, pixel, convert(multiply_high(sums, 5243) >> 3, np.uint8))
    _one_by_one(rest, last, image, out)


@kernel
def _integer_rows(start: int, stop: int, image: Array, out: Array) -> None:
    first, last = start * out.shape[1], stop * out.shape[1]
    rest = last - (last - first) % PIXELS
    for pixel in range(first, rest, PIXELS):
        greys = _greys(load(image, 3 * pixel, RGB_LANES), np.iinfo(out.dtype).bits)
        store(out, pixel, reinterpret(greys, out.dtype))
    _one_by_one(rest, last, image, out)


@kernel
def _float_rows(start: int, stop: int, image: Array, out: Array) -> None:
    samples, greys = image[start:stop].reshape(-1), out[start:stop].reshape(-1)
    for pixel in range(len(greys)):
        red, green, blue = samples[3 * pixel], samples[3 * pixel + 1], samples[3 * pixel + 2]
        # In float32 the sum would round three times, and no longer be exact.
        greys[pixel] = 0.3 * red + 0.59 * green + 0.11 * blue


@variant("grey", engine=CPU_ENGINES)
def tuned(image: Array, out: Array, team: Team) -> None:
    """One pass, in vectors of the narrowest integers that hold the sum."""
    rows = _float_rows if out.dtype.kind == "f" else _integer_rows
    if PERMUTES_BYTES and out.itemsize == 1:
        rows = _byte_rows
    # A second thread starts late, and small chunks let the first take up its share meanwhile.
    band = rows_per_call(out.shape[1] * (8 if team.threads else 1))
    team.parallel_for(rows, len(out), image, out, max_rows=band)
