"""Colour to grey in CUDA. Save this file, and its pane runs again."""

from numba import cuda

import kernelscope as ks


@ks.variant("grey", engine="cuda")
@cuda.jit
def my_gpu_grey(image, out):
    """One thread for each pixel."""
    col, row = cuda.grid(2)
    if row < out.shape[0] and col < out.shape[1]:
        red, green, blue = image[row, col]
        out[row, col] = 0.3 * red + 0.59 * green + 0.11 * blue
