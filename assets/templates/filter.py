"""A filter of your own, with a variant. Save this file, and its panes run again."""

import numpy as np
from numba import njit, prange

import kernelscope as ks


@ks.filter("posterise", parameters={"levels": range(2, 17)}, grey=True)
def posterise(image, levels=4):
    """Keeps only a few grey levels."""
    step = 256 // levels
    return (image // step * step).astype(image.dtype)


@ks.variant("posterise", engine="multicore")
@njit(parallel=True)
def by_rows(image, out, levels):
    """Rows are shared among the threads."""
    step = np.uint16(256 // levels)
    for row in prange(out.shape[0]):
        for col in range(out.shape[1]):
            out[row, col] = image[row, col] // step * step
