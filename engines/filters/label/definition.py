"""Connected components: give each connected part of the foreground a number of its own.

The foreground is what exceeds the threshold, or with `invert` what does not. NaN is background. The
output is `int32`, with 0 for the background. Variants may number the components as they like, and
are compared as partitions; `tuned` numbers them 1…N in raster order of their first pixels.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from kernelscope.engines.core.filter import Damage, Filter, Generated, Layout, Region, Verdict, Work
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.settings import Choice, Integer, Real, Switch
from kernelscope.engines.filters.grey.definition import as_grey
from kernelscope.engines.filters.label import patterns

PARAMETERS = (
    Real(
        name="threshold",
        help="The foreground exceeds this, in the input's units. auto is Otsu's threshold.",
        default=None,
        low=-1e38,
        high=1e38,
        stops=(None, *map(float, range(256))),
        in_levels=True,
    ),
    Switch(name="invert", help="Label the dark parts instead.", default=False),
    Choice(
        name="connectivity",
        help="With 8, pixels that touch at a corner are connected. With 4, only at a side.",
        default=8,
        stops=(4, 8),
    ),
)

SCANS = Integer(
    name="scans",
    help="Passes over the image. Too few leave a long component in pieces.",
    default=252,
    high=100_000,
    stops=(1, 2, 4, 8, 16, 32, 64, 128, 252, 512, 1024, 2048),
)

FLOAT_BINS = 256


def otsu(image: Array) -> float:
    """Otsu's threshold, which maximises the variance between the two classes."""
    if image.dtype.kind == "f":
        finite = image[np.isfinite(image)].astype(np.float64)
        if finite.size == 0 or finite.min() == finite.max():
            return 0.0
        counts, edges = np.histogram(finite, FLOAT_BINS)
        levels = edges[1:]
    else:
        levels = np.arange(int(image.max()) + 1, dtype=np.float64)
        # Count in strips, since bincount makes a 64-bit copy of its input.
        strips = np.array_split(image, max(1, image.size >> 20))
        counts = np.sum([np.bincount(s.ravel(), minlength=len(levels)) for s in strips], axis=0)
    below, sums = np.cumsum(counts, dtype=np.float64), np.cumsum(counts * levels)
    pairs = below * (below[-1] - below)
    variance = (sums * below[-1] - sums[-1] * below) ** 2 / np.where(pairs, pairs, np.inf)
    return float(levels[variance.argmax()])


def choose_auto(image: Array, threshold: float | None, **_others: object) -> dict[str, float]:
    return {"threshold": otsu(image)} if threshold is None else {}


@lru_cache(maxsize=64)
def foreground_range(dtype: np.dtype[Any], threshold: float, invert: bool) -> tuple[Any, Any]:
    """The least and the greatest foreground sample, so that kernels compare in the input's type."""
    sample = dtype.type
    if dtype.kind == "f":
        last = sample(threshold)
        last = np.nextafter(last, sample(-np.inf)) if float(last) > threshold else last
        if invert:
            return sample(-np.inf), last
        return np.nextafter(last, sample(np.inf)), sample(np.inf)
    largest, whole = int(np.iinfo(dtype).max), math.floor(threshold)
    low, high = (0, min(whole, largest)) if invert else (max(whole + 1, 0), largest)
    return (sample(low), sample(high)) if low <= high else (sample(1), sample(0))


def reference(
    image: Array, threshold: float, invert: bool, connectivity: int
) -> Callable[[Region], Array]:
    from scipy import ndimage

    foreground = image <= np.float64(threshold) if invert else image > np.float64(threshold)
    neighbours = ndimage.generate_binary_structure(2, connectivity // 4)
    labels, _ = ndimage.label(foreground, neighbours, np.int32)
    return lambda region: labels[region]


def first_pixels(labels: Array) -> Array:
    """Canonicalise labels: replace each by 1 + the index of its first pixel."""
    flat = labels.ravel()
    if flat.min() < 0 or flat.max() > flat.size:
        flat = np.where(flat == 0, 0, np.unique(flat, return_inverse=True)[1] + 1)
    changes = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))[::-1]
    first = np.zeros(int(flat.max()) + 1, np.int32)
    first[flat[changes]] = changes + 1  # Reversed, since the last write to an index wins.
    first[0] = 0
    return first.take(flat).reshape(labels.shape)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun} is" if count == 1 else f"{count:,} {noun}s are"


def _spanning(groups: Array, members: Array) -> int:
    """How many groups have more than one kind of member."""
    one = np.zeros(int(groups.max(initial=0)) + 1, members.dtype)
    one[groups] = members
    return len(np.unique(groups[one[groups] != members]))


def compare(output: Array, expected: Array, _inputs: Sequence[Array]) -> Verdict:
    if np.array_equal(output, expected):
        return Verdict(True, "exact")
    ours, right = first_pixels(output), first_pixels(expected)
    if np.array_equal(ours, right):
        return Verdict(True, "exact but for the numbering")
    both, stray = (ours != 0) & (right != 0), (ours != 0) != (right != 0)
    faults = (
        (_spanning(right[both], ours[both]), "component", "split"),
        (_spanning(ours[both], right[both]), "label", "shared by separate components"),
        (int(np.count_nonzero(stray)), "pixel", "on the wrong side of the threshold"),
    )
    message = "; ".join(f"{_counted(n, noun)} {fault}" for n, noun, fault in faults if n)
    # A stray pixel can renumber a whole component, so such pixels are pointed out first.
    wrong = stray if stray.any() else ours != right
    first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    return Verdict(False, message, Damage(wrong, first, None))


def _starts(first: Array) -> Array:
    """The flat index of each component's first pixel, given the result of `first_pixels`."""
    return np.flatnonzero(first.ravel() == np.arange(1, first.size + 1, dtype=np.int32))


def count(labels: Array) -> dict[str, int | float]:
    return {"components": len(_starts(first_pixels(labels)))}


def scanning_work(image: Array) -> float:
    """The work of scanning until nothing changes, for a component about as long as the image."""
    return 8.0 * image.size * math.sqrt(image.size)


def _palette() -> Array:
    """Black, then bright hues that stand a golden angle apart."""
    index = np.arange(251)[:, np.newaxis]
    wave = np.cos(2 * np.pi * (index * 0.381966 + np.arange(3) / 3))
    return np.vstack([(0, 0, 0), 160 + wave * (60 + 17 * (index % 3))]).astype(np.uint8)


def colours(labels: Array, corner: tuple[int, int] = (0, 0)) -> Array:
    """Colour each component by its first pixel's position, so that it matches in every pane."""
    first, palette = first_pixels(labels), _palette()
    starts = _starts(first)
    rows, cols = np.divmod(starts, labels.shape[1])
    mixed = ((rows + corner[0]) * 0x9E3779B1 + (cols + corner[1]) * 0x85EBCA77) >> 11
    hues = np.zeros(first.size + 1, np.uint8)
    hues[starts + 1] = mixed % (len(palette) - 1) + 1
    return palette.take(hues.take(first), axis=0)


FILTER = Filter(
    name="label",
    title="Connected components",
    summary="Numbers each connected part of the foreground. Easy to get nearly right in parallel.",
    sample="blobs",
    generated=(
        Generated("blobs", "Blobs", partial(patterns.blobs, 429, 581, 28)),
        Generated(
            "large-blobs", "Blobs, 15.75 megapixels", partial(patterns.blobs, 3240, 4860, 120)
        ),
        Generated("serpentine", "Serpentine", partial(patterns.serpentine, 150, 198)),
    ),
    parameters=PARAMETERS,
    options=(SCANS,),
    arrange=lambda images: [as_grey(images[0].first_page())],
    choose_auto=choose_auto,
    layout=lambda image: Layout(image.shape, np.dtype(np.int32)),
    reference=reference,
    by_tiles=False,
    compare=compare,
    work=lambda image, **_values: Work(8 * image.size, image.nbytes + 4 * image.size),
    values=count,
    colours=colours,
    mismatches=lambda output, expected: first_pixels(output) != first_pixels(expected),
)
