"""`matmul` against NumPy's BLAS."""

from functools import partial

import numpy as np

from kernelscope.engines.core.benchmark import Benchmark, Peer

BENCHMARKS = (
    Benchmark(
        title="1024×1024",
        inputs=lambda _sample: tuple(np.random.default_rng(0).random((2, 1024, 1024), np.float32)),
        peers=(Peer("numpy.matmul", lambda a, b, out, _: partial(np.matmul, a, b, out), 0.85),),
        cupy_peer=lambda cupy, left, right, out: cupy.matmul(left, right, out=out),
    ),
)
