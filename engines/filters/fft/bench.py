"""`fft` against SciPy and FFTW."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.fft import rfft2

from kernelscope.engines.core.benchmark import Benchmark, Peer
from kernelscope.engines.core.image import Array


def _scipy(image: Array, _out: Array, threads: int) -> Callable[[], object]:
    return partial(rfft2, image, workers=threads)


def _fftw(image: Array, out: Array, threads: int) -> Callable[[], object]:
    """A plan chosen by measurement, on aligned arrays."""
    import pyfftw

    given, spectrum = (pyfftw.empty_aligned(each.shape, each.dtype) for each in (image, out))
    axes = (0, 1) if len(image) > 1 else (1,)
    plan = pyfftw.FFTW(given, spectrum, axes, flags=["FFTW_MEASURE"], threads=threads)
    given[...] = image  # Planning overwrites it.
    return partial(plan.execute)


def _benchmark(title: str, shape: tuple[int, int]) -> Benchmark:
    return Benchmark(
        title=title,
        inputs=lambda _sample: (np.random.default_rng(0).standard_normal(shape, np.float32),),
        peers=(Peer("scipy.fft.rfft2", _scipy, 0.95), Peer("pyFFTW", _fftw, 0.95, "pyfftw")),
        cupy_peer=lambda cupy, image, _out: cupy.fft.rfft2(image),
        memory_factor=4,
    )


BENCHMARKS = (_benchmark("1024×1024", (1024, 1024)), _benchmark("1×2²⁰", (1, 2**20)))
