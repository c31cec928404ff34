"""The most that a machine can do. Rates are bytes or operations in a second."""

from typing import Any, NamedTuple, Self


class Rate(NamedTuple):
    one_thread: float
    all_cores: float


class Level(NamedTuple):
    name: str
    size: int | None
    """Main memory has none."""
    is_shared: bool
    """Otherwise each core has its own."""
    bandwidth: Rate
    """Read and written together: the better of a sum and a copy."""


class CpuCeilings(NamedTuple):
    cores: int
    levels: tuple[Level, ...]
    float32: Rate
    float64: Rate
    region_seconds: float
    """To start and join all the threads, from Python."""

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        cores, levels, float32, float64, region = stored
        read = tuple(Level(name, size, shared, Rate(*rate)) for name, size, shared, rate in levels)
        return cls(cores, read, Rate(*float32), Rate(*float64), region)

    def at(self, rate: Rate, threads: int) -> float:
        """Each thread adds as much as the first, until the cores together can do no more."""
        if threads == 1:
            return rate.one_thread
        return min(rate.one_thread * min(threads, self.cores), rate.all_cores)

    def level_for(self, size: float, threads: int) -> Level:
        """The first that holds so many bytes."""
        busy = min(threads, self.cores)
        return next(
            each
            for each in self.levels
            if each.size is None or size <= each.size * (1 if each.is_shared else busy)
        )


class GpuCeilings(NamedTuple):
    memory: float
    """Read and written together, in a copy within the device."""
    upload: float
    download: float
    """Both with ordinary, pageable memory, as a variant's arrays are."""
    float32: float
    float64: float
    launch_seconds: float
    """From Python."""
