"""`sobel` against OpenCV. kornia-rs has it only for floats."""

from collections.abc import Callable

import cv2
import numpy as np

from kernelscope.engines.core.benchmark import Benchmark, Peer
from kernelscope.engines.core.image import Array


def _opencv(image: Array, out: Array, _threads: int) -> Callable[[], object]:
    gx, gy = np.empty_like(out), np.empty_like(out)

    def run() -> None:
        cv2.Sobel(image, cv2.CV_32F, 1, 0, gx, borderType=cv2.BORDER_REFLECT)
        cv2.Sobel(image, cv2.CV_32F, 0, 1, gy, borderType=cv2.BORDER_REFLECT)
        cv2.magnitude(gx, gy, out)

    return run


BENCHMARKS = (
    Benchmark(
        title="1920×1080 grey",
        inputs=lambda sample: (cv2.resize(sample, (1920, 1080)),),
        peers=(Peer("cv2.Sobel and cv2.magnitude", _opencv, 2.5),),
        gpu_inputs=lambda sample: (cv2.resize(sample, (8192, 8192)),),
    ),
)
