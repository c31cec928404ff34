"""Measures how the tuned kernels scale to ten times the work.

It is a benchmark, not a test. It needs 4 GB of memory, and a machine that is otherwise idle.
"""

import statistics
import time

import numpy as np

import kernelscope as ks
from kernelscope.engines.core.knobs import CORES
from kernelscope.engines.core.registry import registry
from kernelscope.engines.filters.label.patterns import blobs
from kernelscope.io.samples import load_sample

ROUNDS = 7


def tiled(tile, shape):
    repeats = [-(-size // side) for size, side in zip(shape, tile.shape, strict=False)]
    whole = np.tile(tile, (*repeats, *[1] * (tile.ndim - len(shape))))
    return whole[tuple(map(slice, shape))].copy()


def problems():
    """A filter, a tile, the count of inputs, two shapes that are both out of cache, and values."""
    camera, coffee = (load_sample(name).pixels for name in ("noisy-camera", "coffee"))
    noise = np.random.default_rng(0).random((8, 256, 256), np.float32)
    yield "grey", coffee, 1, (3240, 4860), (10246, 15369), {}
    for name in "blur", "sobel", "median", "histogram":
        yield name, camera, 1, (5000, 8000), (15811, 25298), {}
    yield "nlm", camera, 1, (1024, 1536), (3238, 4857), {}
    yield "label", blobs(1080, 1620, 28), 1, (3240, 4860), (10246, 15369), {"threshold": 127}
    yield "frame-sums", camera, 3, (4320, 7680), (13661, 24286), {}
    yield "smooth", noise, 1, (60, 401, 501), (129, 864, 1081), {}
    yield "copy", camera, 1, (10000, 10000), (31623, 31623), {}
    yield "matmul", noise[0], 2, (2048, 2048), (4412, 4412), {}
    yield "fft", noise[0], 1, (4096, 4096), (8192, 16384), {}


def measure(name, tile, count, small, large, values):
    definition = registry.find_filter(name)
    inputs = [[tiled(tile, shape) for _ in range(count)] for shape in (small, large)]
    outputs = [np.ones(*definition.layout(*each)) for each in inputs]
    parameters = {each.keyword: each.default for each in definition.parameters} | values
    less, more = (definition.work(*each, **parameters).operations for each in inputs)
    for threads in 1, CORES:

        def seconds(size, threads=threads):
            start = time.perf_counter()
            ks.apply(name, *inputs[size], out=outputs[size], threads=threads, **values)
            return time.perf_counter() - start

        seconds(0)
        growth = statistics.median(seconds(1) / seconds(0) for _ in range(ROUNDS))
        print(
            f"{name:<11} threads {threads}   work {more / less:4.1f}×   time {growth:4.1f}×   "
            f"at ten times the work {10 * growth * less / more:4.1f}×",
            flush=True,
        )


if __name__ == "__main__":
    for problem in problems():
        measure(*problem)
