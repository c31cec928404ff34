"""From samples to a median with an interval, when to stop sampling, and what counts as faster."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from kernelscope.engines.binding import Sample, Transfers

SAMPLE_SECONDS = 0.01
"""Short kernels are looped for this long, far above the clock's step and a thread's wake-up."""
INTERVAL_SAMPLES = 6
"""The fewest for which the least and the greatest enclose the median 95 times in 100."""
NOISE_TARGET = 0.01
SETTLED_SAMPLES = 15
"""Fewer can agree by luck, within one quiet moment."""
BUDGET_SECONDS = 1.0
SLOW_BUDGET_SECONDS = 4.0
"""For a case that cannot fit INTERVAL_SAMPLES into the usual budget."""
LEAST_DIFFERENCE = 0.03
"""Memory placement and clock speed shift a kernel by about this much from one run to the next."""
LEAST_ROUGH_DIFFERENCE = 0.15
"""The same, where there are too few samples for an interval."""


@dataclass(frozen=True)
class Timing:
    """Seconds for one run. The true median lies between `low` and `high`, 95 times in 100."""

    median: float
    low: float
    high: float
    count: int
    cpu: float | None = None
    transfers: Transfers | None = None

    @property
    def spread(self) -> float:
        """Half the interval, as a share of the median."""
        return (self.high - self.low) / 2 / self.median

    @property
    def end_to_end(self) -> float:
        return self.median + sum(self.transfers or ())

    def scaled(self, factor: float) -> "Timing":
        transfers = self.transfers and Transfers(*(each * factor for each in self.transfers))
        median, low, high = (each * factor for each in (self.median, self.low, self.high))
        return Timing(median, low, high, self.count, self.cpu and self.cpu * factor, transfers)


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


def summarise(samples: Sequence[Sample]) -> Timing:
    walls = sorted(sample.wall for sample in samples)
    dropped = _outliers_each_side(len(walls))
    cpus = [sample.cpu for sample in samples if sample.cpu is not None]
    moves = [sample.transfers for sample in samples if sample.transfers]
    return Timing(
        statistics.median(walls),
        walls[dropped],
        walls[-1 - dropped],
        len(walls),
        statistics.median(cpus) if cpus else None,
        Transfers(*map(statistics.median, zip(*moves, strict=True))) if moves else None,
    )


def is_settled(timing: Timing, spent: float) -> bool:
    """Whether to stop sampling, after `spent` seconds of it."""
    if timing.count < INTERVAL_SAMPLES:
        return spent + timing.median > SLOW_BUDGET_SECONDS
    quiet = timing.count >= SETTLED_SAMPLES and timing.spread <= NOISE_TARGET
    return quiet or spent >= BUDGET_SECONDS


def differ(first: Timing, second: Timing) -> bool:
    """Whether one is faster by more than the noise could explain."""
    fast, slow = sorted((first, second), key=lambda timing: timing.median)
    rough = min(fast.count, slow.count) < INTERVAL_SAMPLES
    least = LEAST_ROUGH_DIFFERENCE if rough else LEAST_DIFFERENCE
    return fast.high < slow.low and slow.median > fast.median * (1 + least)


def duration_text(seconds: float) -> str:
    """Three significant figures, in a fitting unit."""
    units = ("µs", 1e-6, 999.5), ("ms", 1e-3, 999.5), ("s", 1, 120), ("min", 60, 120)
    for unit, size, limit in units:
        if seconds / size < limit:
            return f"{seconds / size:#.3g}".rstrip(".") + f" {unit}"
    return f"{seconds / 3600:,.1f} h"
