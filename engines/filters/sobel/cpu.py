"""Sobel edge strength on the CPU, from naive to tuned."""

import math

import numpy as np
from numpy import float32, float64

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.parallel_for import Team, rows_per_call
from kernelscope.engines.cpu.simd import (
    REGISTER_FLOATS,
    Vector,
    convert,
    load,
    multiply_add,
    square_root,
    store,
)
from kernelscope.engines.cpu.thread_limits import opencv_on

LANES = 2 * REGISTER_FLOATS
ACROSS = np.array([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])
DOWN = ACROSS.T.copy()
WORKING_TYPES = {
    1: (np.empty(0, np.int16), np.empty(0, float32)),
    2: (np.empty(0, np.int32), np.empty(0, float32)),
    4: (np.empty(0, float32), np.empty(0, float64)),
}
"""By the input's bytes per value: arrays of the narrowest types for a gradient, and its square."""


@kernel
def _correlate(start: int, stop: int, image: Array, weights: Array, gradient: Array) -> None:
    rows, cols = image.shape
    for row in range(start, stop):
        for col in range(cols):
            total = 0.0
            for down in range(3):
                for across in range(3):
                    y = min(max(row + down - 1, 0), rows - 1)
                    x = min(max(col + across - 1, 0), cols - 1)
                    total += weights[down, across] * image[y, x]
            gradient[row, col] = total


@kernel
def _magnitudes(start: int, stop: int, gx: Array, gy: Array, out: Array) -> None:
    for row in range(start, stop):
        for col in range(out.shape[1]):
            out[row, col] = math.sqrt(float64(gx[row, col]) ** 2 + float64(gy[row, col]) ** 2)


@variant("sobel", engine=CPU_ENGINES, name="three-passes")
def three_passes(image: Array, out: Array, team: Team) -> None:
    """Writes each gradient to an image of its own, then reads both back for the magnitude."""
    gx, gy, band = np.empty_like(out), np.empty_like(out), rows_per_call(9 * out.shape[1])
    team.parallel_for(_correlate, len(out), image, ACROSS, gx, max_rows=band)
    team.parallel_for(_correlate, len(out), image, DOWN, gy, max_rows=band)
    team.parallel_for(_magnitudes, len(out), gx, gy, out, max_rows=band)


@kernel
def _wrapping_rows(start: int, stop: int, image: Array, out: Array) -> None:
    rows, cols = image.shape
    stored = image.dtype.type  # The mistake: in an unsigned type, 3 − 5 is a large number.
    for row in range(start, stop):
        top, bottom = max(row - 1, 0), min(row + 1, rows - 1)
        for col in range(cols):
            left, right = max(col - 1, 0), min(col + 1, cols - 1)
            gx = gy = 0.0
            for y, x, weight in (top, left, 1.0), (row, col, 2.0), (bottom, right, 1.0):
                gx += weight * stored(image[y, right] - image[y, left])
                gy += weight * stored(image[bottom, x] - image[top, x])
            out[row, col] = math.sqrt(gx * gx + gy * gy)


@variant("sobel", engine=CPU_ENGINES, pitfall=True)
def wrapping(image: Array, out: Array, team: Team) -> None:
    """Takes the differences in the input's type, so a negative one wraps around."""
    team.parallel_for(_wrapping_rows, len(out), image, out, max_rows=rows_per_call(out.shape[1]))


@variant("sobel", engine=CPU_ENGINES)
def library(image: Array, out: Array, threads: int) -> None:
    """OpenCV's `Sobel` for each gradient, then its `magnitude`."""
    with opencv_on(threads) as cv2:
        # The square of a float may be too large or too small for float32.
        values = image.astype(float64) if image.dtype.kind == "f" else image
        depth = cv2.CV_64F if image.dtype.kind == "f" else cv2.CV_32F
        gx = cv2.Sobel(values, depth, 1, 0, borderType=cv2.BORDER_REFLECT)
        gy = cv2.Sobel(values, depth, 0, 1, borderType=cv2.BORDER_REFLECT)
        with np.errstate(over="ignore"):
            out[...] = cv2.magnitude(gx, gy)


@inline
def _one_pixel(image: Array, top: int, row: int, bottom: int, col: int) -> float:
    left, right = max(col - 1, 0), min(col + 1, image.shape[1] - 1)
    falling = float64(image[bottom, right]) - image[top, left]
    rising = float64(image[top, right]) - image[bottom, left]
    gx = falling + rising + 2 * (float64(image[row, right]) - image[row, left])
    gy = falling - rising + 2 * (float64(image[bottom, col]) - image[top, col])
    return math.sqrt(gx * gx + gy * gy)


@inline
def _difference(image: Array, one: int, other: int, gradients: Array) -> Vector:
    wide = gradients.dtype
    return convert(load(image, one, LANES), wide) - convert(load(image, other, LANES), wide)


@kernel
def _fused_rows(
    start: int, stop: int, image: Array, gradients: Array, squares: Array, out: Array
) -> None:
    rows, cols = image.shape
    last = cols - 1 - LANES
    for row in range(start, stop):
        top, bottom = max(row - 1, 0), min(row + 1, rows - 1)
        for first in range(1, cols - 1 if last > 0 else 0, LANES):
            col = min(first, last)  # The last vector overlaps the one before.
            above, own, below = top * cols + col, row * cols + col, bottom * cols + col
            # Both gradients share the differences along the two diagonals.
            falling = _difference(image, below + 1, above - 1, gradients)
            rising = _difference(image, above + 1, below - 1, gradients)
            gx = falling + rising + 2 * _difference(image, own + 1, own - 1, gradients)
            gy = falling - rising + 2 * _difference(image, below, above, gradients)
            x, y = convert(gx, squares.dtype), convert(gy, squares.dtype)
            store(out, own, convert(square_root(multiply_add(x, x, y * y)), float32))
        for col in range(0, cols, cols - 1 if last > 0 else 1):
            out[row, col] = _one_pixel(image, top, row, bottom, col)


@variant("sobel", engine=CPU_ENGINES)
def tuned(image: Array, out: Array, team: Team) -> None:
    """Fuses the three passes, so the gradients stay in vector registers of a narrow signed type."""
    working, band = WORKING_TYPES[image.itemsize], rows_per_call(2 * out.shape[1])
    team.parallel_for(_fused_rows, len(out), image, *working, out, max_rows=band)
