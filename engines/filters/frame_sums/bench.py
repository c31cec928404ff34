"""`frame-sums` against OpenCV, which gives only the four totals."""

import cv2
import numpy as np

from kernelscope.engines.benchmark import Benchmark
from kernelscope.engines.image import Array


def _totals(current: Array, first: Array, second: Array, _out: Array) -> object:
    pairs = (
        (current[:, :-1], current[:, 1:]),
        (current[:-1], current[1:]),
        (current, first),
        (current, second),
    )
    return [cv2.norm(*pair, cv2.NORM_L1) for pair in pairs], cv2.sumElems(current)


BENCHMARKS = (
    Benchmark(
        title="three 1920×1080 frames",
        inputs=lambda sample: tuple(
            np.roll(cv2.resize(sample, (1920, 1080)), n, 1) for n in range(3)
        ),
        peer_name="cv2.norm and cv2.sumElems",
        peer=_totals,
        required=1.2,
    ),
)
