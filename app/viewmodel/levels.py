"""Display levels: which values show as black and white, and the histogram that they are set on."""

from typing import NamedTuple

import numpy as np

from kernelscope.engines.core.image import Array

STRIP_VALUES = 1 << 18
SURVEYED = 200_000
"""The most values that automatic levels and the histogram are taken from."""
TAIL = 0.01
"""The share of values, at either end, that may be outliers."""
HIGHLIGHTS = 0.002
"""The share of values that may lie above the usual range without widening it."""
LEAST_FILL = 1 / 3
"""Values that fill less than this of their type's usual range are stretched."""
BINS = 128


class Levels(NamedTuple):
    """The display range: the values that show as black and as white."""

    black: float
    white: float

    def rescaled(self, old: "Levels", new: "Levels") -> "Levels":
        """The levels that lie in the range `new` as these do in `old`."""
        gain = (new.white - new.black) / (old.white - old.black)
        return Levels(*(new.black + gain * (each - old.black) for each in self))


class Histogram(NamedTuple):
    """Counts of values, in bins between `edges`."""

    counts: Array
    edges: Array


def strips(array: Array) -> list[slice]:
    """Cut an array into bands of rows, small enough that work on one stays in the cache."""
    rows = max(1, STRIP_VALUES // array[0].size)
    return [slice(top, top + rows) for top in range(0, len(array), rows)]


def survey(pixels: Array) -> Array:
    """The finite values, or a random sample of them where there are many."""
    values = pixels.reshape(-1)
    if values.size > SURVEYED:
        values = values[np.random.default_rng(0).integers(values.size, size=SURVEYED)]
    values = (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float64)
    finite: Array = values[np.isfinite(values)]
    return finite


def _without_outliers(values: Array) -> Array:
    """Drop what lies further beyond the bulk of the values than that bulk is wide."""
    # Among the distinct values a no-data marker counts once, however much of the image it fills.
    for counted in values, np.unique(values):
        low, high = np.quantile(counted, (TAIL, 1 - TAIL), method="nearest")
        if low < high:
            values = values[(2 * low - high <= values) & (values <= 2 * high - low)]
    return values


def levels_for(pixels: Array) -> Levels:
    """Choose automatic levels: the type's usual range if the values fill it, or else their own.

    The usual range of 12-bit data in 16 bits is 0 to 4095, and that of floats is 0 to 1.
    """
    if not (values := survey(pixels)).size:
        return Levels(0, 1)
    values = _without_outliers(values)
    low, high = float(values.min()), float(values.max())
    bright = float(np.quantile(values, 1 - HIGHLIGHTS, method="nearest"))
    white = 1 if pixels.dtype.kind in "fcb" else 2 ** max(8, int(bright).bit_length()) - 1
    if low >= 0 and bright <= white and (low == high or high - low >= LEAST_FILL * white):
        return Levels(0, white)
    return Levels(low, high) if low < high else Levels(min(low, 0), max(high, 0))


def histogram_of(pixels: Array, levels: Levels) -> Histogram:
    """The histogram over `levels`. An integer's bin is centred on it."""
    low, high = levels
    if pixels.dtype.kind == "f":
        return Histogram(*np.histogram(survey(pixels), np.linspace(low, high, BINS + 1)))
    width = np.ceil((high - low + 1) / BINS)
    return Histogram(*np.histogram(survey(pixels), np.arange(low, high + width + 1, width) - 0.5))


def _scaled(values: Array, levels: Levels, gamma: float) -> Array:
    values = np.abs(values) if values.dtype.kind == "c" else values
    with np.errstate(invalid="ignore", over="ignore"):
        share = (values.astype(np.float64) - levels.black) / (levels.white - levels.black)
    share = np.fmin(np.fmax(share, 0), 1)
    shown: Array = (255 * (share if gamma == 1 else share ** (1 / gamma)) + 0.5).astype(np.uint8)
    return shown


def to_bytes(array: Array, levels: Levels, gamma: float = 1) -> Array:
    """Scale values from the range `levels` to uint8. A gamma above 1 brightens the middle."""
    if array.dtype == np.uint8 and levels == (0, 255) and gamma == 1:
        return array
    table = None
    if array.dtype in (np.uint8, np.uint16):
        table = _scaled(np.arange(256**array.itemsize), levels, gamma)
    shown = np.empty(array.shape, np.uint8)
    for strip in strips(array):
        part = array[strip]
        shown[strip] = _scaled(part, levels, gamma) if table is None else table.take(part)
    return shown
