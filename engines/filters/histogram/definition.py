"""256 `int32` counts of the grey input's values. They must be exact.

The bin is the value for `uint8`, its high byte for `uint16`, and ⌊256·v⌋ clipped to 0…255 for
floats. NaN is not counted.
"""

from collections.abc import Callable

import numpy as np

from kernelscope.engines.core.filter import Filter, Layout, Region, Work
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.tolerance import compare_pictures
from kernelscope.engines.filters.grey.definition import as_grey

BINS = 256


def bins_per_level(dtype: np.dtype[np.generic]) -> np.float32:
    """The factor from a value to its bin. It is a power of two, so the product is exact."""
    return np.float32(BINS if dtype.kind == "f" else BINS / 256**dtype.itemsize)


def reference(image: Array) -> Callable[[Region], Array]:
    values = image[image == image] * np.float64(bins_per_level(image.dtype))
    bins = np.clip(values, 0, BINS - 1).astype(np.uint8)
    return np.bincount(bins, minlength=BINS).astype(np.int32).__getitem__


FILTER = Filter(
    name="histogram",
    title="Histogram",
    summary="Counts the pixels of each grey level. Every thread wants the same 256 counters.",
    sample="camera",
    yields_name=True,
    arrange=lambda images: [as_grey(images[0].first_page())],
    layout=lambda _image: Layout((BINS,), np.dtype(np.int32)),
    reference=reference,
    by_tiles=False,
    compare=lambda output, expected, _inputs: compare_pictures(output, expected, 0, 1, "bins"),
    work=lambda image: Work(image.size, image.nbytes),
    values=lambda counts: {"counted": int(counts.sum(dtype=np.int64))},
    rescales=True,
)
