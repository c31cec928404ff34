"""Colour to grey on the CPU. Save this file, and its pane runs again."""

from numba import njit, prange

import kernelscope as ks


@ks.variant("grey", engine="multicore")
@njit(parallel=True)
def my_grey(image, out):
    """Rows are shared among the threads."""
    for row in prange(out.shape[0]):
        for col in range(out.shape[1]):
            red, green, blue = image[row, col, 0], image[row, col, 1], image[row, col, 2]
            out[row, col] = 0.3 * red + 0.59 * green + 0.11 * blue
