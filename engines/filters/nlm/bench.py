"""`nlm` against OpenCV, with the same window and patch."""

import math
from collections.abc import Callable
from functools import partial

import cv2

from kernelscope.engines.core.benchmark import Benchmark, Peer
from kernelscope.engines.core.image import Array

SIGMA = 0.3


def _benchmark(side: int, window: int, patch: int, required: float) -> Benchmark:
    # OpenCV's weight is exp(−mean squared difference / h²), in levels.
    strength = 255 * SIGMA * math.sqrt(2) / patch

    def opencv(image: Array, out: Array, _threads: int) -> Callable[[], object]:
        return partial(cv2.fastNlMeansDenoising, image, out, strength, patch, window)

    return Benchmark(
        title=f"{side}×{side} grey, {window}/{patch}",
        inputs=lambda sample: (sample[:side, :side].copy(),),
        parameters={"window": window, "patch": patch, "sigma": SIGMA},
        peers=(Peer("cv2.fastNlMeansDenoising", opencv, required),),
    )


BENCHMARKS = (_benchmark(512, 21, 7, required=7), _benchmark(256, 7, 3, required=9))
