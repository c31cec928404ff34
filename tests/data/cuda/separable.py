import numpy as np
from numba import cuda
from scipy import ndimage

import kernelscope as ks

WEIGHTS = np.array([1, 4, 6, 4, 1]) / 16
library = ks.compile("separable.cu", defines={"RADIUS": 2})


@ks.filter("binomial", grey=True, tolerance=0.001)
def binomial(image):
    return 2 * ndimage.convolve(np.float32(image), np.outer(WEIGHTS, WEIGHTS), mode="nearest")


@ks.variant("binomial", engine="cuda")
def two_passes(image, out):
    rows, cols = image.shape
    scratch, grid = cuda.device_array_like(out), (-(-cols // 64), rows)
    library.set_constant("weights", WEIGHTS)
    library.rows[grid, 64](image, scratch, cols)
    library["columns<float>"][grid, 64](scratch, out, cols, 2)
