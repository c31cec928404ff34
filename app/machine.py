"""What this machine has, and whether work fits in its memory."""

import importlib.metadata
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.host import CGROUP
from kernelscope.engines.core.knobs import CORES
from kernelscope.engines.cuda.device import current_gpu
from kernelscope.engines.cuda.gpu_specs import NoGpu

_PACKAGES = (
    "kernelscope",
    "numpy",
    "numba",
    "numba-cuda",
    "opencv-python-headless",
    "PySide6-Essentials",
)
_VECTOR_SETS = {"avx512f": "AVX-512", "avx2": "AVX2", "sse2": "SSE2", "neon": "NEON"}
ALWAYS_FITS = 2**28


def version_of(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _processor_name() -> str:
    details = Path("/proc/cpuinfo")
    for line in details.read_text().splitlines() if details.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _describe_gpu() -> dict[str, Any] | None:
    if isinstance(gpu := current_gpu(), NoGpu):
        return None
    return {
        "name": gpu.card.name,
        "compute_capability": gpu.card.architecture.cc,
        "multiprocessors": gpu.card.multiprocessors,
        "driver": gpu.driver,
    }


def describe_machine() -> dict[str, Any]:
    from kernelscope.engines.cpu.simd import TARGET, TARGET_FEATURES

    vectors = (name for flag, name in _VECTOR_SETS.items() if f"+{flag}" in TARGET_FEATURES)
    return {
        "system": platform.platform(terse=True),
        "cpu": _processor_name(),
        "cpu_target": TARGET,
        "vectors": next(vectors, None),
        "cores": CORES,
        "memory_gb": round(psutil.virtual_memory().total / 2**30, 1),
        "gpu": _describe_gpu(),
        "python": platform.python_version(),
        "packages": {name: version_of(name) for name in _PACKAGES},
    }


def available_bytes() -> int:
    """The available memory, capped by the container's cgroup limit if there is one."""
    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError, KeyError):
        used = dict(map(str.split, (CGROUP / "memory.stat").read_text().splitlines()))
        limit = int((CGROUP / "memory.max").read_text())
        return min(free, limit - int(used["anon"]) - int(used["shmem"]))
    return free


def check_fits(what: str, needed: float) -> None:
    if needed > ALWAYS_FITS and needed > (free := available_bytes()):
        raise InputError(
            f"{what} needs about {needed / 2**30:,.1f} GB of memory, and {free / 2**30:.1f} GB is "
            "free: use a smaller input"
        )
