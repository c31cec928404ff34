"""`frame-sums` against OpenCV, which gives only the four totals."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from kernelscope.engines.core.benchmark import Benchmark, Peer
from kernelscope.engines.core.image import Array


def _totals(
    current: Array, first: Array, second: Array, _out: Array, _threads: int
) -> Callable[[], object]:
    pairs = (
        (current[:, :-1], current[:, 1:]),
        (current[:-1], current[1:]),
        (current, first),
        (current, second),
    )
    return lambda: ([cv2.norm(*pair, cv2.NORM_L1) for pair in pairs], cv2.sumElems(current))


def _frames(size: tuple[int, int], sample: Array) -> tuple[Array, ...]:
    return tuple(np.roll(cv2.resize(sample, size), shift, 1) for shift in range(3))


BENCHMARKS = (
    Benchmark(
        title="three 1920×1080 frames",
        inputs=partial(_frames, (1920, 1080)),
        peers=(Peer("cv2.norm and cv2.sumElems", _totals, 1.2),),
        gpu_inputs=partial(_frames, (8192, 8192)),
        required_in_parallel=1.8,
    ),
)
