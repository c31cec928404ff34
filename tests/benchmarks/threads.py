"""Measures what a second thread costs and gains. Run it with `uv run python`.

It is a benchmark, not a test. It needs a machine that is otherwise idle.
"""

import statistics
import time
from functools import partial

import numpy as np

import kernelscope as ks
from kernelscope.engines.cpu.thread_pool import pool_name
from kernelscope.kit.cpu import Team, kernel

ROUNDS, CALLS = 200, 100


@kernel
def nothing(start, stop):
    pass


def median_time(call):
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


if __name__ == "__main__":
    image = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
    grey = partial(ks.apply, "grey", image, out=np.zeros(image.shape[:2], np.uint8))
    calls = (
        partial(Team(2).parallel_for, nothing, 2),
        partial(grey, engine="serial"),
        partial(grey, threads=2),
    )
    rounds = 1e6 * np.array([[median_time(call) for call in calls] for _ in range(ROUNDS)])
    empty, one, two = np.median(rounds, axis=0)
    low, gain, high = np.quantile(rounds[:, 1] / rounds[:, 2], [0.25, 0.5, 0.75])
    print(f"An empty loop on two threads ({pool_name()}): {empty:.1f} µs")
    print(f"grey at 1920×1080: {one:.0f} µs on one thread, and {two:.0f} µs on two")
    print(f"Speed-up: median {gain:.2f}, quartiles {low:.2f} and {high:.2f}")
