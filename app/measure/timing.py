"""Timing statistics: the median and its confidence interval, the stopping rule, and comparisons."""

import math
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from kernelscope.engines.core.binding import TimingSample, Transfers

SAMPLE_SECONDS = 0.04 if sys.platform == "win32" else 0.01
"""Short kernels are looped for this long, far above the wall clock's step and a thread's wake-up.
Windows counts CPU time in ticks of 15.6 ms, so a sample there spans more than two."""
INTERVAL_SAMPLES = 6
"""The fewest samples whose range is a 95% confidence interval of the median."""
NOISE_TARGET = 0.01
CPU_NOISE_TARGET = 0.05
"""A coarse CPU clock needs more samples than the wall clock does."""
SETTLED_SAMPLES = 15
"""The fewest samples for stopping early. Fewer can agree by luck, in one quiet moment."""
BUDGET_SECONDS = 1.0
SLOW_BUDGET_SECONDS = 4.0
"""The time budget for a case that cannot fit INTERVAL_SAMPLES into the usual budget."""
LEAST_DIFFERENCE = 0.03
"""Memory placement and clock speed shift a kernel by about this much from one run to the next."""
LEAST_ROUGH_DIFFERENCE = 0.15
"""The smallest difference that counts when there are too few samples for an interval."""
SIZEABLE_DIFFERENCE = 0.1
"""Two times count as the same only where their intervals rule out a larger difference."""
NOISY_SPREAD = 0.1
"""A time with at least this relative spread is too noisy for a fit or a finding."""
SHARED_CORE = 0.1, 0.8
"""The range of CPU time / wall time for a thread that shares its core. Below it, it sleeps."""


class Comparison(StrEnum):
    """The outcome of comparing two timings. Each value is the text to display."""

    DIFFERENT = "a difference"
    SAME = "no detectable difference"
    TOO_NOISY = "too noisy to tell"


NO_DIFFERENCE, TOO_NOISY = Comparison.SAME.value, Comparison.TOO_NOISY.value


@dataclass(frozen=True)
class Timing:
    """The median time of one run, in seconds, with its 95% confidence interval `low` to `high`."""

    median: float
    low: float
    high: float
    count: int
    cpu: float | None = None
    """The mean CPU time, of all threads together."""
    transfers: Transfers | None = None
    cpu_spread: float = 0.0
    """Two standard errors of `cpu`, as a share of it."""
    includes_host: bool = False
    """Whether a GPU time includes the host's work between launches."""

    @property
    def spread(self) -> float:
        """Half the interval, as a share of the median."""
        return (self.high - self.low) / 2 / self.median

    @property
    def is_noisy(self) -> bool:
        return self.spread >= NOISY_SPREAD

    @property
    def is_rough(self) -> bool:
        """Whether it has too few samples for a 95% interval."""
        return self.count < INTERVAL_SAMPLES

    @property
    def end_to_end(self) -> float:
        return self.median + sum(self.transfers or ())

    def scaled(self, factor: float) -> "Timing":
        transfers = self.transfers and Transfers(*(each * factor for each in self.transfers))
        median, low, high = (each * factor for each in (self.median, self.low, self.high))
        cpu = self.cpu and self.cpu * factor
        return replace(self, median=median, low=low, high=high, cpu=cpu, transfers=transfers)


def loops_for(seconds: float) -> int:
    """How many runs of this length make one sample."""
    return max(1, min(100_000, round(SAMPLE_SECONDS / max(seconds, 1e-9))))


def _outliers_each_side(count: int) -> int:
    """How many sorted samples may be dropped from each end, by the binomial distribution."""
    dropped, tail = 0, 1 + count
    while 40 * tail <= 2**count:
        dropped += 1
        tail += math.comb(count, dropped + 1)
    return dropped


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """The distribution-free 95% interval of the median."""
    ordered, dropped = sorted(values), _outliers_each_side(len(values))
    return ordered[dropped], ordered[-1 - dropped]


def _cpu_time(readings: Sequence[float]) -> tuple[float | None, float]:
    """The mean and its spread, or None where the CPU clock never advanced.

    A coarse clock gives each sample a whole number of ticks. Those errors cancel in a mean, while
    a median would be one of the rounded readings.
    """
    if not any(readings):
        return None, 0.0
    mean = statistics.fmean(readings)
    error = math.dist(readings, [mean] * len(readings)) / len(readings)
    return mean, 2 * error / mean


def summarise(samples: Sequence[TimingSample]) -> Timing:
    """Reduce timing samples to their median, its confidence interval and the mean CPU time."""
    walls = [sample.wall for sample in samples]
    low, high = median_interval(walls)
    cpu, cpu_spread = _cpu_time([sample.cpu for sample in samples if sample.cpu is not None])
    moves = [sample.transfers for sample in samples if sample.transfers]
    return Timing(
        median=statistics.median(walls),
        low=low,
        high=high,
        count=len(walls),
        cpu=cpu,
        transfers=Transfers(*map(statistics.median, zip(*moves, strict=True))) if moves else None,
        cpu_spread=cpu_spread,
        # Such samples are the longer ones, so a minority of them leaves the median alone.
        includes_host=2 * sum(sample.includes_host for sample in samples) >= len(samples),
    )


def is_settled(timing: Timing, spent: float) -> bool:
    """Whether to stop sampling, after `spent` seconds of it."""
    if timing.is_rough:
        return spent + timing.median > SLOW_BUDGET_SECONDS
    is_precise = timing.spread <= NOISE_TARGET and timing.cpu_spread <= CPU_NOISE_TARGET
    return (timing.count >= SETTLED_SAMPLES and is_precise) or spent >= BUDGET_SECONDS


def shared_its_core(one_thread: Timing) -> bool:
    """Whether a single thread was time-sliced with other work, which slows all samples alike."""
    if one_thread.cpu is None:
        return False
    least, most = SHARED_CORE
    return least < one_thread.cpu * (1 + one_thread.cpu_spread) / one_thread.median < most


def compare(first: Timing, second: Timing) -> Comparison:
    """Whether the intervals show a difference, rule out a sizeable one, or do neither."""
    fast, slow = sorted((first, second), key=lambda timing: timing.median)
    is_rough = fast.is_rough or slow.is_rough
    least = LEAST_ROUGH_DIFFERENCE if is_rough else LEAST_DIFFERENCE
    if fast.high < slow.low and slow.median > fast.median * (1 + least):
        return Comparison.DIFFERENT
    largest_ratio = max(slow.high / fast.low, fast.high / slow.low)
    if is_rough or largest_ratio > 1 + SIZEABLE_DIFFERENCE:
        return Comparison.TOO_NOISY
    return Comparison.SAME


def duration_text(seconds: float) -> str:
    """Format a duration to three significant figures, in a suitable unit."""
    units = ("µs", 1e-6, 999.5), ("ms", 1e-3, 999.5), ("s", 1, 120), ("min", 60, 120)
    for unit, size, limit in units:
        if seconds / size < limit:
            return f"{seconds / size:#.3g}".rstrip(".") + f" {unit}"
    return f"{seconds / 3600:,.1f} h"


def ratio_text(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.2f}×" if ratio >= 0.1 else f"{ratio:.2g}×"
