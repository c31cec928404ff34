"""Each channel's median over a square, with the borders mirrored and the edge pixel repeated.

The output has the input's type, and must be exact. NaN has no place in an order, so it is refused.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kernelscope.engines.core.cancellation import checkpoint
from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.filter import Filter, Region, Work
from kernelscope.engines.core.image import Array, Image, mirrored_part
from kernelscope.engines.core.settings import Integer
from kernelscope.engines.core.tolerance import compare_pictures

WIDEST = 15
WINDOW = Integer(
    name="window",
    short="w",
    help="Side of the square whose median is taken. Odd.",
    default=3,
    low=3,
    high=WIDEST,
    odd=True,
    stops=range(3, WIDEST + 1, 2),
)


def arrange(images: Sequence[Image]) -> Sequence[Image]:
    image = images[0].first_page()
    if image.pixels.dtype.kind == "f" and np.isnan(image.pixels.max()):
        count = np.count_nonzero(np.isnan(image.pixels))
        raise InputError(
            f"{image.name} has {count:,} NaN sample{'s' if count > 1 else ''}, which median "
            "cannot put in order"
        )
    return [image]


def reference(image: Array, window: int) -> Callable[[Region], Array]:
    def part(region: Region) -> Array:
        padded, middle = mirrored_part(image, region, window // 2), window**2 // 2
        medians = []
        for row in sliding_window_view(padded, (window, window), (0, 1)):
            checkpoint()
            medians.append(np.partition(row.reshape(*row.shape[:-2], -1), middle)[..., middle])
        return np.array(medians)

    return part


FILTER = Filter(
    name="median",
    title="Median",
    summary="The middle value of each pixel's surroundings. It removes specks and keeps edges.",
    sample="noisy-camera",
    parameters=(WINDOW,),
    yields_name=True,
    arrange=arrange,
    reference=reference,
    compare=lambda output, expected, _inputs: compare_pictures(output, expected, 0),
    # A sliding histogram takes in a line of the window, and gives up another.
    work=lambda image, window: Work(4 * window * image.size, 2 * image.nbytes),
)
