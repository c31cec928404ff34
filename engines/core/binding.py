"""A variant joined to its arrays and values, ready to run on its engine."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from kernelscope.engines.core.backend import NUMBA_CUDA
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.variant import Implementation, Variant


class Transfers(NamedTuple):
    """The seconds that one GPU run spends outside its kernels."""

    allocate: float
    upload: float
    download: float
    host: float = 0.0
    """The host function's own computing and launching, which may overlap the kernels."""


class TimingSample(NamedTuple):
    """The seconds that one run took. On a GPU, `wall` is the kernels alone."""

    wall: float
    cpu: float | None
    transfers: Transfers | None = None
    includes_host: bool = False
    """On a GPU: the host's work between launches could not be kept out of `wall`."""


def time_calls(
    loops: int, function: Callable[..., Any], /, *arguments: object, **keywords: object
) -> tuple[TimingSample, Any]:
    """The mean time of `loops` calls in a row on the CPU, and what the last one returned."""
    cpu_start, start = time.process_time(), time.perf_counter()
    for _ in range(loops - 1):
        function(*arguments, **keywords)
    returned = function(*arguments, **keywords)
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    return TimingSample(wall / loops, cpu / loops), returned


class Binding(Protocol):
    """A kernel with its arrays and values.

    Both methods leave the output in `out`, and may raise KernelError or `cancellation.Stopped`.
    """

    emulated: bool

    def run(self, inspected: bool = False) -> None:
        """When `inspected`, a GPU also gets what `out` holds and gives back the inputs."""

    def time(self, loops: int) -> TimingSample:
        """The mean of `loops` runs in a row. An emulated binding cannot be timed."""


def implementation_for(variant: Variant, inputs: Sequence[Array]) -> Implementation:
    """The variant's own, or a plain copy where the filter leaves these inputs as they are."""
    own, unchanged = registry.implementation(variant), registry.filters[variant.filter].unchanged
    if unchanged is None or not unchanged(*inputs):
        return own
    if variant.uses_gpu:
        return Implementation(lambda image, out: out.copy_to_device(image), (), backend=NUMBA_CUDA)
    return Implementation(lambda image, out: np.copyto(out, image), (), built_in=True)


def bind(
    variant: Variant, inputs: Sequence[Array], out: Array, values: Mapping[str, object]
) -> Binding:
    """`values` has every parameter and knob by keyword. All the arrays are C-contiguous."""
    implementation = implementation_for(variant, inputs)
    return implementation.backend.load().bind(implementation, inputs, out, values)
