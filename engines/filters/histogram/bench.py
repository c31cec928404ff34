"""`histogram` against OpenCV and kornia-rs."""

from collections.abc import Callable
from functools import partial

import cv2

from kernelscope.engines.core.benchmark import Benchmark, Peer, kornia_peer
from kernelscope.engines.core.image import Array
from kernelscope.engines.filters.histogram.definition import BINS


def _opencv(image: Array, _out: Array, _threads: int) -> Callable[[], object]:
    return partial(cv2.calcHist, [image], [0], None, [BINS], [0, BINS])


BENCHMARKS = (
    Benchmark(
        title="1920×1080 grey",
        inputs=lambda sample: (cv2.resize(sample, (1920, 1080)),),
        peers=(Peer("cv2.calcHist", _opencv, 1.1), kornia_peer("compute_histogram", BINS)),
        gpu_inputs=lambda sample: (cv2.resize(sample, (8192, 8192)),),
    ),
)
