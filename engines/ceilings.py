"""The most that a machine can do. Rates are bytes or operations in a second."""

from typing import NamedTuple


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
