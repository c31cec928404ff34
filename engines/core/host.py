"""The processors that this process may use, and the care of its environment variables."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
"""Where cgroups v2 and v1 give a quota and its period."""


def visible_cores() -> int:
    """The cores that this process's affinity allows."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_cores(cgroup: Path = CGROUP) -> int:
    """The visible cores, limited by a container's CPU quota."""
    # loky's cpu_count does this too, but importing it patches multiprocessing.
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # An unlimited quota is "max" in v2, and -1 in v1.
            quota, period = map(int, "\n".join((cgroup / n).read_text() for n in names).split())
            if quota > 0:
                return min(visible_cores(), math.ceil(quota / period))
    return visible_cores()


@contextmanager
def environment_kept(*names: str) -> Iterator[None]:
    """Restore these variables after the block, for a library that sets them as it is imported."""
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
