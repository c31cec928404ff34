"""`smooth` against SciPy's recursive filter, which is always single-threaded."""

import math
from functools import partial

import numpy as np
from scipy.signal import lfilter

from kernelscope.engines.core.benchmark import Benchmark, Peer
from kernelscope.engines.core.image import Array
from kernelscope.engines.filters.smooth.definition import spheres

HORIZONTAL, VERTICAL = 10.0, 3.0


def _both_ways(volume: Array) -> Array:
    for axis, reach in enumerate((VERTICAL, HORIZONTAL, HORIZONTAL)):
        taps = np.ones(1, np.float32), np.array([1, -math.exp(-1 / reach)], np.float32)
        sums = lfilter(*taps, volume, axis)
        sums += np.flip(lfilter(*taps, np.flip(volume, axis), axis), axis)
        sums -= volume
        volume = sums
    return volume


BENCHMARKS = (
    Benchmark(
        title="60×401×501",
        inputs=lambda _sample: (spheres(60, 401, 501),),
        parameters={"horizontal": HORIZONTAL, "vertical": VERTICAL},
        peers=(Peer("scipy.signal.lfilter", lambda volume, *_: partial(_both_ways, volume), 30),),
    ),
)
