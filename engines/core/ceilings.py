"""A machine's peak rates, in bytes or operations per second."""

from typing import NamedTuple

REGION = "region"
"""The name of `region_seconds` in `CpuCeilings.disturbed`."""


class Rate(NamedTuple):
    """A rate measured on one thread and on all cores. Either may be the larger."""

    one_thread: float
    all_cores: float


class Level(NamedTuple):
    """A cache level, or main memory."""

    name: str
    size: int | None
    """In bytes, or None for main memory."""
    is_shared: bool
    """Whether all cores share it."""
    bandwidth: Rate
    """Bytes read plus written per second: the better of a sum and a copy."""


class CpuCeilings(NamedTuple):
    """The measured limits of a machine's processor and memory."""

    cores: int
    levels: tuple[Level, ...]
    float32: Rate
    float64: Rate
    region_seconds: float
    """The fork-join overhead of a parallel region, from Python."""
    cache_sizes_assumed: bool = False
    """Whether typical cache sizes are used, because the system reported none."""
    disturbed: tuple[str, ...] = ()
    """The figures that other load disturbed: a level's name, a float type, or REGION."""

    def is_measured_at(self, threads: int) -> bool:
        """Whether this thread count was measured. More threads than cores count as all cores."""
        return threads == 1 or threads >= self.cores

    def at(self, rate: Rate, threads: int) -> float:
        """The measured figure, or an estimate for a thread count between the two measured ones.

        In the estimate each thread adds as much as the first, up to the rate of all cores.
        """
        if self.is_measured_at(threads):
            return rate.one_thread if threads == 1 else rate.all_cores
        return min(rate.one_thread * threads, rate.all_cores)

    def level_for(self, size: float, threads: int) -> Level:
        """The smallest level that holds this many bytes."""
        busy = min(threads, self.cores)
        return next(
            each
            for each in self.levels
            if each.size is None or size <= each.size * (1 if each.is_shared else busy)
        )


class GpuCeilings(NamedTuple):
    """The measured limits of a GPU and of its link to the host."""

    memory: float
    """Bytes read plus written per second, in a device-to-device copy."""
    upload: float
    download: float
    """Upload and download use pageable host memory, as a variant's arrays do."""
    float32: float
    float64: float
    launch_seconds: float
    """The overhead of a launch from Python."""
