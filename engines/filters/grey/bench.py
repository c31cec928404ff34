"""`grey` against Halide, and against libraries whose weights differ slightly but cost the same."""

from collections.abc import Callable
from functools import partial

import cv2

from kernelscope.engines.core.benchmark import Benchmark, Peer, kornia_peer
from kernelscope.engines.core.image import Array


def _opencv(image: Array, out: Array, _threads: int) -> Callable[[], object]:
    return partial(cv2.cvtColor, image, cv2.COLOR_RGB2GRAY, dst=out)


def _halide(image: Array, out: Array, threads: int) -> Callable[[], object]:
    """The same formula in 16-bit integers, 64 pixels to a vector, over bands of 32 rows."""
    import halide as hl

    source, grey, x, y = hl.ImageParam(hl.UInt(8), 3), hl.Func(), hl.Var(), hl.Var()
    source.dim(0).set_bounds(0, 3).dim(1).set_stride(3)
    red, green, blue = (hl.u16(source[channel, x, y]) for channel in range(3))
    grey[x, y] = hl.u8((red * 30 + green * 59 + blue * 11) // 100)
    grey.vectorize(x, 64)
    if threads > 1:
        grey.parallel(y, 32)
    return partial(grey.compile_to_callable([source]), hl.Buffer(image), hl.Buffer(out))


BENCHMARKS = (
    Benchmark(
        title="1920×1080 RGB",
        inputs=lambda sample: (cv2.resize(sample, (1920, 1080)),),
        peers=(
            Peer("cv2.cvtColor", _opencv, 1.5),
            Peer("Halide", _halide, 0.95, "halide"),
            kornia_peer("gray_from_rgb"),
        ),
        gpu_inputs=lambda sample: (cv2.resize(sample, (8192, 8192)),),
    ),
)
