"""The median filter on the CPU, from naive to tuned."""

import numpy as np

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import kernel
from kernelscope.engines.cpu.parallel_for import Team, rows_per_call
from kernelscope.engines.cpu.thread_limits import opencv_on
from kernelscope.engines.filters.blur.borders import as_lines
from kernelscope.engines.filters.median import selection
from kernelscope.engines.filters.nlm.tiles import mirror

BAND_ROWS = 64
"""The least rows for a call of `tuned`, since each call starts by reading a whole window."""


@kernel
def _sorting_rows(start: int, stop: int, image: Array, window: int, out: Array) -> None:
    (rows, cols, channels), radius = image.shape, window // 2
    for row in range(start, stop):
        for col in range(cols):
            for channel in range(channels):
                values = np.empty(window * window, image.dtype)
                for at in range(len(values)):
                    y, x = row + at // window - radius, col + at % window - radius
                    values[at] = image[mirror(y, rows), mirror(x, cols), channel]
                out[row, col, channel] = np.sort(values)[len(values) // 2]


@variant("median", engine=CPU_ENGINES)
def sort(image: Array, out: Array, window: int, team: Team) -> None:
    """Allocates an array for each pixel's window, and sorts a copy of it."""
    image, out = np.atleast_3d(image, out)
    band = rows_per_call(8 * out[0].size * window**2)
    team.parallel_for(_sorting_rows, len(out), image, window, out, max_rows=band)


@kernel
def _inserting_rows(start: int, stop: int, image: Array, window: int, out: Array) -> None:
    (rows, cols, channels), radius = image.shape, window // 2
    values = np.empty(window * window, image.dtype)
    for row in range(start, stop):
        for col in range(cols):
            for channel in range(channels):
                count = 0
                for y in range(row - radius, row + radius + 1):
                    for x in range(col - radius, col + radius + 1):
                        value, at = image[mirror(y, rows), mirror(x, cols), channel], count
                        while at > 0 and values[at - 1] > value:
                            values[at] = values[at - 1]
                            at -= 1
                        values[at] = value
                        count += 1
                out[row, col, channel] = values[count // 2]


@variant("median", engine=CPU_ENGINES)
def insertion(image: Array, out: Array, window: int, team: Team) -> None:
    """An insertion sort into one reused array, whose branches the processor cannot predict."""
    image, out = np.atleast_3d(image, out)
    band = rows_per_call(out[0].size * window**3)
    team.parallel_for(_inserting_rows, len(out), image, window, out, max_rows=band)


@variant("median", engine=CPU_ENGINES)
def library(image: Array, out: Array, window: int, threads: int) -> None:
    """OpenCV's `medianBlur`, or SciPy's `median_filter` for the wide windows that it lacks."""
    if window > 5 and image.dtype != np.uint8:
        from scipy.ndimage import median_filter

        median_filter(image, window, output=out, axes=(0, 1))
        return
    radius = window // 2
    with opencv_on(threads) as cv2:
        # OpenCV's own border repeats the edge pixel without mirroring.
        padded = cv2.copyMakeBorder(image, *[radius] * 4, cv2.BORDER_REFLECT)
        out[...] = cv2.medianBlur(padded, window)[radius:-radius, radius:-radius]


@variant("median", engine=CPU_ENGINES)
def tuned(image: Array, out: Array, window: int, team: Team) -> None:
    """A sorting network in vectors for 3 and 5. Above, a sliding histogram or a radix select."""
    lines, medians = as_lines(image), as_lines(out)
    rows, width = lines.shape
    channels, band = width // image.shape[1], max(BAND_ROWS, rows_per_call(width * window // 3))
    if window <= 5:
        network = selection.network_kernel(window, image.itemsize)
        # Threads balance better on small chunks. Alone, each chunk is a slow call from Python.
        band = max(BAND_ROWS, band // 4) if team.threads else 4 * band
        team.parallel_for(network, rows, lines, channels, medians, max_rows=band)
    elif image.dtype == np.uint8:
        sliding = selection.sliding_histograms
        team.parallel_for(sliding, rows, lines, channels, window, medians, max_rows=band)
    else:  # A histogram would need 65,536 bins or more.
        bits, band = f"u{image.itemsize}", rows_per_call(width * window**2 // 16)
        given = lines.view(bits), channels, window, image.dtype.kind == "f", medians.view(bits)
        team.parallel_for(selection.radix_select, rows, *given, max_rows=band)
