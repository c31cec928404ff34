"""Microbenchmarks for the CPU's peak arithmetic rate and memory bandwidth.

Threads take small pieces of work from a shared counter, so fast and slow cores finish together, and
lost CPU time can only mean other load.
"""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelscope.engines.core.ceilings import REGION, CpuCeilings, Level, Rate
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CORES
from kernelscope.engines.cpu.decorators import inline, kernel
from kernelscope.engines.cpu.intrinsics import fetch_add
from kernelscope.engines.cpu.parallel_for import ALONE, Team
from kernelscope.engines.cpu.simd import (
    REGISTER_FLOATS,
    copy_bytes,
    finish_streaming,
    load,
    multiply_add,
    store,
)

ROUNDS, TELLING_ROUNDS = 5, 3
"""The best round gives the figure, and the best three must agree."""
ROUND_SECONDS = 0.025
"""Several scheduler time slices, so that competing load shows in every round."""
AGREEMENT = 1.15
LEAST_CPU_SHARE = 0.85
"""The least CPU time per thread over wall time. A coarse CPU clock can lose 12% in all."""
PIECE_BYTES, PIECE_LINKS = 2**23, 100_000
"""The size of a piece of work: well under a millisecond, which is short beside a round."""
LEAST_PIECES = 8
"""Pieces per thread in the trial run that sets the length of a round."""
RETRIES = 4
"""The total retries of disturbed figures: enough for a brief spike, and cheap on a busy machine."""
LEAST_SCALING = 0.9
"""A rate on all cores below this fraction of one thread's counts as disturbed."""
REGIONS, REGION_SPREAD = 300, 3
"""How many parallel regions are timed, and how far apart their quartiles may lie."""
MEMORY_BYTES = 2**28, 2**30
"""The smallest and largest buffer for measuring main memory."""
USUAL_CACHES = {"L1": 2**15, "L2": 2**19, "L3": 2**23}
"""Typical cache sizes, for a system that reports none."""
WORD_LANES = 4 * REGISTER_FLOATS
FLOAT_LANES, DOUBLE_LANES = 4 * REGISTER_FLOATS, 2 * REGISTER_FLOATS


class Round(NamedTuple):
    """The wall time and the CPU time, in seconds, of one run of a benchmark."""

    wall: float
    cpu: float


class Reading(NamedTuple):
    """A measured figure, and whether other work may have spoiled it."""

    value: float
    is_disturbed: bool


def timed(work: Callable[[], object]) -> Round:
    cpu_start, start = time.process_time(), time.perf_counter()
    work()
    return Round(time.perf_counter() - start, time.process_time() - cpu_start)


def _cpu_share(rounds: Sequence[Round], threads: int) -> float:
    return sum(each.cpu for each in rounds) / sum(threads * each.wall for each in rounds)


def best_of(rounds: Sequence[Round], threads: int) -> Reading:
    """The seconds of the quickest round, since other work can only slow one down.

    A steady competitor slows every round alike, so it shows only in the CPU time.
    """
    best = sorted(rounds)[:TELLING_ROUNDS]
    agree = best[-1].wall <= AGREEMENT * best[0].wall
    had_cores = any(_cpu_share(each, threads) >= LEAST_CPU_SHARE for each in (best, rounds))
    return Reading(best[0].wall, not (agree and had_cores))


def pieces_per_second(run: Callable[[int], object], threads: int, least_pieces: int) -> Reading:
    """The rate of `run(pieces)`, in rounds of about ROUND_SECONDS and at least `least_pieces`."""
    trial = min(timed(lambda: run(least_pieces)).wall for _ in range(2))
    pieces = max(least_pieces, round(least_pieces * ROUND_SECONDS / trial))
    best = best_of([timed(lambda: run(pieces)) for _ in range(ROUNDS)], threads)
    return Reading(pieces / best.value, best.is_disturbed)


def cache_sizes() -> dict[str, int]:
    """Cache sizes in bytes by level, or empty if the system reports none."""
    sizes = {}
    for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        with suppress(OSError, ValueError):
            files = folder / "level", folder / "type", folder / "size"
            level, kind, size = (each.read_text().strip() for each in files)
            if kind != "Instruction":
                sizes[f"L{level}"] = 1024 * int(size.removesuffix("K"))
    if not sizes:  # macOS
        for name, key in ("L1", "l1d"), ("L2", "l2"), ("L3", "l3"):
            with suppress(OSError, ValueError):
                asked = subprocess.run(["sysctl", "-n", f"hw.{key}cachesize"], capture_output=True)
                sizes[name] = int(asked.stdout)
    return {name: size for name, size in sizes.items() if size}


@inline
def _take_piece(left: Array) -> bool:
    return bool(fetch_add(left, 0, -1) > 0)


@kernel
def _read(start: int, stop: int, left: Array, repeats: int, lines: Array) -> None:
    """Sum `lines`, which is [thread, segment, byte]. A piece is `repeats` sums of a segment."""
    for thread in range(start, stop):
        segment = 0
        while _take_piece(left):
            words = lines[thread, segment].view(np.uint32)
            total = load(words, 0, WORD_LANES)
            for _ in range(repeats):
                for at in range(0, len(words), WORD_LANES):
                    total += load(words, at, WORD_LANES)
                store(words, 0, total)  # Or the compiler could do one pass and multiply.
            segment = (segment + 1) % lines.shape[1]


@kernel
def _copy(start: int, stop: int, left: Array, repeats: int, lines: Array) -> None:
    half, streaming = lines.shape[2] // 2, lines.nbytes >= MEMORY_BYTES[0] // 2
    for thread in range(start, stop):
        segment = 0
        while _take_piece(left):
            line = lines[thread, segment]
            for repeat in range(repeats):
                source, target = repeat % 2 * half, (1 - repeat % 2) * half
                copy_bytes(line[source:], line[target : target + half], streaming)
            segment = (segment + 1) % lines.shape[1]
    finish_streaming()


def _arithmetic_kernel(lanes: int) -> Any:
    """Build a kernel of twelve independent multiply-add chains, enough to hide their latency."""

    @kernel
    def chains(start: int, stop: int, left: Array, links: int, values: Array) -> None:
        for thread in range(start, stop):
            while _take_piece(left):
                first, factor = load(values, (thread, 0), lanes), values[thread, -1]
                second, third = first + 1, first + 2  # Each vector fills four registers.
                for _ in range(links):
                    first = multiply_add(first, factor, factor)
                    second = multiply_add(second, factor, factor)
                    third = multiply_add(third, factor, factor)
                store(values, (thread, 0), first + second + third)

    return chains


_floats, _doubles = _arithmetic_kernel(FLOAT_LANES), _arithmetic_kernel(DOUBLE_LANES)


def _runner(each_thread: Any, repeats: int, data: Array) -> Callable[[int], None]:
    """Make a function that runs a given number of pieces, with a thread per row of `data`."""
    team, left = Team(len(data)) if len(data) > 1 else ALONE, np.zeros(1, np.int64)

    def run(pieces: int) -> None:
        left[0] = pieces
        team.parallel_for(each_thread, len(data), left, repeats, data)

    return run


def _bandwidth(size: int, is_shared: bool, threads: int) -> Reading:
    own = size // threads if is_shared else size
    segments = -(-own // PIECE_BYTES)
    length = max(4096, own // segments // 4096 * 4096)
    memory = np.ones(threads * segments * length + 64, np.uint8)
    lines = memory[-memory.ctypes.data % 64 :][: len(memory) - 64].reshape(threads, segments, -1)
    repeats = PIECE_BYTES // length if segments == 1 else 1
    # A round covers all the segments, or the first ones would still be in a cache for the next.
    least = threads * max(LEAST_PIECES, segments)
    rates = [pieces_per_second(_runner(k, repeats, lines), threads, least) for k in (_read, _copy)]
    best = max(each.value for each in rates)
    return Reading(best * repeats * length, any(each.is_disturbed for each in rates))


def _peak(each_thread: Any, dtype: type, lanes: int, threads: int) -> Reading:
    run = _runner(each_thread, PIECE_LINKS, np.full((threads, 4 * lanes), 0.5, dtype))
    rate = pieces_per_second(run, threads, threads * LEAST_PIECES)
    return Reading(rate.value * 2 * 3 * lanes * PIECE_LINKS, rate.is_disturbed)


def _region_seconds() -> Reading:
    empty = partial(_runner(_read, 0, np.zeros((max(2, CORES), 1, 4096), np.uint8)), 0)
    low, median, high = statistics.quantiles(timed(empty).wall for _ in range(REGIONS))
    return Reading(median, high > REGION_SPREAD * low)


class BusyMachineError(Exception):
    """Other load disturbed a measurement that was asked to give up in that case."""


class _Survey:
    """Takes the readings of one measurement, and notes which of them stay disturbed."""

    def __init__(self, give_up: bool) -> None:
        self.disturbed: dict[str, None] = {}
        self._give_up, self._retries = give_up, RETRIES

    def take(self, name: str, measure: Callable[[], Reading], least: float = 0) -> float:
        """Take a reading, retrying if it is disturbed. One under `least` counts as disturbed."""
        while True:
            value, is_disturbed = measure()
            if not is_disturbed and value >= least:
                return value
            if not self._retries:
                break
            self._retries -= 1
        if self._give_up:
            raise BusyMachineError
        self.disturbed[name] = None
        return value

    def rate(self, name: str, measure: Callable[[int], Reading]) -> Rate:
        one = self.take(name, partial(measure, 1))
        return Rate(one, self.take(name, partial(measure, CORES), LEAST_SCALING * one))


def load_kernels() -> None:
    for threads in 1, 2:
        for each_thread in _read, _copy:
            _runner(each_thread, 0, np.zeros((threads, 1, 4096), np.uint8))(0)
        for each_thread, dtype in (_floats, np.float32), (_doubles, np.float64):
            _runner(each_thread, 0, np.zeros((threads, 4096), dtype))(0)


def measure_cpu(give_up: bool = False) -> CpuCeilings:
    """Measure every ceiling, in about three seconds.

    With `give_up`, the first figure that stays disturbed raises BusyMachineError.
    """
    known, survey, levels = cache_sizes(), _Survey(give_up), []
    sizes = known or USUAL_CACHES
    float32 = survey.rate("float32", partial(_peak, _floats, np.float32, FLOAT_LANES))
    float64 = survey.rate("float64", partial(_peak, _doubles, np.float64, DOUBLE_LANES))
    for number, (name, size) in enumerate(sizes.items(), 1):
        is_last = number == len(sizes)
        # A virtual machine may have only a part of the last cache, so less of that is filled.
        rate = survey.rate(name, partial(_bandwidth, size // (8 if is_last else 2), is_last))
        levels.append(Level(name, size, is_last, rate))
    beyond = min(max(MEMORY_BYTES[0], 8 * max(sizes.values())), MEMORY_BYTES[1])
    memory = survey.rate("memory", partial(_bandwidth, beyond, True))
    levels.append(Level("memory", None, True, memory))
    region = survey.take(REGION, _region_seconds)
    return CpuCeilings(
        CORES, tuple(levels), float32, float64, region, not known, tuple(survey.disturbed)
    )
