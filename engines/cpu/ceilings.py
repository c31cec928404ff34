"""Measures the most that this machine's processor and memory can do."""

import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kernelscope.engines.ceilings import CpuCeilings, Level, Rate
from kernelscope.engines.cpu.jit import kernel, step
from kernelscope.engines.cpu.streaming import copy_bytes
from kernelscope.engines.cpu.team import ALONE, Team
from kernelscope.engines.cpu.vectors import (
    REGISTER_FLOATS,
    finish_streaming,
    load,
    multiply_add,
    store,
)
from kernelscope.engines.image import Array
from kernelscope.engines.knobs import CORES

ROUNDS = 5
"""The best is kept, since whatever else the machine does can only lower a rate."""
MOVED_BYTES = 2**27
"""By each thread in a round, so that a round outlasts the start of its threads many times."""
LINKS = 400_000
MEMORY_BYTES = 2**28, 2**30
"""The least and the most that stands for main memory."""
USUAL_CACHES = {"L1": 2**15, "L2": 2**19, "L3": 2**23}
"""Where the system does not say."""
WORD_LANES = 4 * REGISTER_FLOATS
FLOAT_LANES, DOUBLE_LANES = 4 * REGISTER_FLOATS, 2 * REGISTER_FLOATS


def cache_sizes() -> dict[str, int]:
    sizes = {}
    for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        with suppress(OSError, ValueError):
            level, kind, size = (
                (folder / n).read_text().strip() for n in ("level", "type", "size")
            )
            if kind != "Instruction":
                sizes[f"L{level}"] = 1024 * int(size.removesuffix("K"))
    if not sizes:  # macOS
        for name, key in ("L1", "l1d"), ("L2", "l2"), ("L3", "l3"):
            with suppress(OSError, ValueError):
                asked = subprocess.run(["sysctl", "-n", f"hw.{key}cachesize"], capture_output=True)
                sizes[name] = int(asked.stdout)
    return {name: size for name, size in sizes.items() if size} or USUAL_CACHES


@kernel
def _read(start: int, stop: int, repeats: int, lines: Array) -> None:
    for thread in range(start, stop):
        words = lines[thread].view(np.uint32)
        total = load(words, 0, WORD_LANES)
        for _ in range(repeats):
            for at in range(0, len(words), WORD_LANES):
                total += load(words, at, WORD_LANES)
            store(words, 0, total)  # Or the compiler could do one pass and multiply.


@kernel
def _copy(start: int, stop: int, repeats: int, lines: Array) -> None:
    half, streaming = lines.shape[1] // 2, lines.nbytes >= MEMORY_BYTES[0] // 2
    for thread in range(start, stop):
        for repeat in range(repeats):
            source, target = repeat % 2 * half, (1 - repeat % 2) * half
            copy_bytes(lines[thread, source:], lines[thread, target : target + half], streaming)
    finish_streaming()


@step
def _chains(first: Any, second: Any, third: Any, factor: Any, links: int) -> Any:
    """Twelve registers, which is enough to hide a multiply-add's latency."""
    for _ in range(links):
        first = multiply_add(first, factor, factor)
        second = multiply_add(second, factor, factor)
        third = multiply_add(third, factor, factor)
    return first + second + third


@kernel
def _floats(start: int, stop: int, links: int, values: Array) -> None:
    for thread in range(start, stop):
        own = load(values, (thread, 0), FLOAT_LANES)
        store(values, (thread, 0), _chains(own, own + 1, own + 2, values[thread, -1], links))


@kernel
def _doubles(start: int, stop: int, links: int, values: Array) -> None:
    for thread in range(start, stop):
        own = load(values, (thread, 0), DOUBLE_LANES)
        store(values, (thread, 0), _chains(own, own + 1, own + 2, values[thread, -1], links))


def _seconds(work: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times


def _run(each_thread: Any, threads: int, *arguments: object) -> None:
    (Team(threads) if threads > 1 else ALONE).deal(each_thread, threads, *arguments)


def _bandwidth(size: int, is_shared: bool, threads: int) -> float:
    own = max(4096, size // (threads if is_shared else 1) // 4096 * 4096)
    memory = np.ones(threads * own + 64, np.uint8)
    lines = memory[-memory.ctypes.data % 64 :][: threads * own].reshape(threads, own)
    repeats = max(1, MOVED_BYTES // own)
    best = min(min(_seconds(partial(_run, k, threads, repeats, lines))) for k in (_read, _copy))
    return lines.nbytes * repeats / best


def _peak(each_thread: Any, dtype: type, lanes: int, threads: int) -> float:
    values: Array = np.full((threads, 4 * lanes), 0.5, dtype)
    best = min(_seconds(partial(_run, each_thread, threads, LINKS, values)))
    return threads * 2 * 3 * lanes * LINKS / best


def _rate(measure: Callable[[int], float]) -> Rate:
    one = measure(1)
    return Rate(one, max(one, measure(CORES)))


def load_kernels() -> None:
    for threads in 1, 2:
        for each_thread, dtype in (_read, "u1"), (_copy, "u1"), (_floats, "f4"), (_doubles, "f8"):
            _run(each_thread, threads, 0, np.zeros((threads, 4096), dtype))


def measure_cpu() -> CpuCeilings:
    """It takes about two seconds, on a machine that is otherwise idle."""
    sizes, levels = cache_sizes(), []
    for number, (name, size) in enumerate(sizes.items(), 1):
        is_last = number == len(sizes)
        # A virtual machine may have only a part of the last cache, so less of that is filled.
        rate = _rate(partial(_bandwidth, size // (8 if is_last else 2), is_last))
        levels.append(Level(name, size, is_last, rate))
    beyond = min(max(MEMORY_BYTES[0], 8 * max(sizes.values())), MEMORY_BYTES[1])
    levels.append(Level("memory", None, True, _rate(partial(_bandwidth, beyond, True))))
    threads = max(2, CORES)
    empty = partial(_run, _read, threads, 0, np.zeros((threads, 4096), np.uint8))
    return CpuCeilings(
        CORES,
        tuple(levels),
        _rate(partial(_peak, _floats, np.float32, FLOAT_LANES)),
        _rate(partial(_peak, _doubles, np.float64, DOUBLE_LANES)),
        statistics.median(_seconds(empty, 300)),
    )
