"""`label` against OpenCV and kornia-rs, on binary masks, so that they need not threshold."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from kernelscope.engines.core.benchmark import Benchmark, Peer, kornia_peer
from kernelscope.engines.core.image import Array
from kernelscope.engines.filters.label import patterns


def _opencv(image: Array, out: Array, _threads: int) -> Callable[[], object]:
    return partial(cv2.connectedComponents, image, out)


def _cupy_label(_cupy: object, image: Array, out: Array) -> None:
    from cupyx.scipy import ndimage

    ndimage.label(image, np.ones((3, 3), bool), out)


def _benchmark(title: str, make: Callable[[], Array], on_gpu: bool = False) -> Benchmark:
    return Benchmark(
        title=title,
        inputs=lambda _sample: ((make() > 127) * np.uint8(255),),
        parameters={"threshold": 0},
        peers=(Peer("cv2.connectedComponents", _opencv, 1.5), kornia_peer("connected_components")),
        cupy_peer=_cupy_label if on_gpu else None,
        required_mean=3,
        memory_factor=4,
    )


BENCHMARKS = (
    _benchmark("581×429 blobs", lambda: patterns.blobs(429, 581, 28)),
    _benchmark("4860×3240 blobs", lambda: patterns.blobs(3240, 4860, 120), on_gpu=True),
    _benchmark("4860×3240 texture", lambda: patterns.blobs(3240, 4860, 5)),
    _benchmark("2048×2048 noise", lambda: patterns.noise(2048, 2048)),
)
