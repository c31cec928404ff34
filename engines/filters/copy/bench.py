"""`copy` against NumPy, which is always single-threaded."""

from functools import partial

import numpy as np

from kernelscope.engines.core.benchmark import Benchmark, Peer

BENCHMARKS = (
    Benchmark(
        title="256 MB",
        inputs=lambda sample: (np.resize(sample, (16384, 16384)),),
        peers=(Peer("numpy.copyto", lambda image, out, _: partial(np.copyto, out, image), 0.95),),
        cupy_peer=lambda cupy, image, out: cupy.copyto(out, image),
    ),
)
