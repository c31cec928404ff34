import numpy as np
from scipy import ndimage

import kernelscope as ks


@ks.filter("box", grey=True)
def box(image):
    return (ndimage.convolve(np.int32(image), np.ones((3, 3)), mode="nearest") // 9).astype("u1")
