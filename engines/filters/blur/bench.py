"""`blur` against OpenCV and kornia-rs, with the same radius."""

from collections.abc import Callable
from functools import partial

import cv2

from kernelscope.engines.core.benchmark import Benchmark, Peer, kornia_peer
from kernelscope.engines.core.image import Array
from kernelscope.engines.filters.blur.definition import radius_of


def _grey(size: tuple[int, int], sample: Array) -> tuple[Array]:
    return (cv2.resize(cv2.cvtColor(sample, cv2.COLOR_RGB2GRAY), size),)


def _benchmark(sigma: float) -> Benchmark:
    square = (2 * radius_of(sigma) + 1,) * 2

    def opencv(image: Array, out: Array, _threads: int) -> Callable[[], object]:
        return partial(cv2.GaussianBlur, image, square, sigma, out, sigma, cv2.BORDER_REFLECT)

    return Benchmark(
        title=f"1920×1080 grey, σ {sigma:g}",
        inputs=partial(_grey, (1920, 1080)),
        parameters={"sigma": sigma},
        peers=(
            Peer("cv2.GaussianBlur", opencv, 1.2),
            kornia_peer("gaussian_blur", square, (sigma, sigma)),
        ),
    )


BENCHMARKS = (_benchmark(1), _benchmark(3))
