"""What a filter's `bench` module declares: inputs on which `tuned` races other libraries."""

import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelscope.engines.core.image import Array


class Peer(NamedTuple):
    """Another library's way to do the same work."""

    name: str
    prepare: Callable[..., Callable[[], object]]
    """(*inputs, out, threads): the call to time. Plans and buffers are made here, untimed."""
    required: float = 1.0
    """The minimum speed-up: the peer's time divided by ours."""
    package: str | None = None
    """The optional package that it needs."""

    @property
    def is_installed(self) -> bool:
        return not self.package or importlib.util.find_spec(self.package) is not None


def kornia_peer(function: str, *arguments: object, takes_out: bool = False) -> Peer:
    """A function of `kornia_rs.imgproc`, whose images always have a channel axis."""

    def prepare(image: Array, out: Array, _threads: int) -> Callable[[], object]:
        run = getattr(importlib.import_module("kornia_rs").imgproc, function)
        image = image.reshape(*image.shape[:2], -1)
        given = (*arguments, out.reshape(image.shape)) if takes_out else arguments
        return lambda: run(image, *given)

    return Peer(f"kornia_rs.imgproc.{function}", prepare, package="kornia_rs")


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """One input on which `tuned` is timed against its peers."""

    title: str
    inputs: Callable[[Array], tuple[Array, ...]]
    """Makes the inputs from the filter's sample image."""
    parameters: Mapping[str, float] = field(default_factory=dict)
    peers: tuple[Peer, ...]
    """The first is always installed."""
    required_in_parallel: float | None = None
    """Replaces the first peer's required speed-up on more than one thread."""
    required_mean: float | None = None
    """The first peer's, for the geometric mean over the filter's benchmarks."""
    cupy_peer: Callable[..., object] | None = None
    """(the cupy module, *inputs, out), where CuPy has the operation."""
    gpu_inputs: Callable[[Array], tuple[Array, ...]] | None = None
    """Makes larger inputs, where `inputs` would fit in a GPU's cache."""
    memory_factor: int = 2
    """How many times its input and output a variant may allocate, beyond a fixed allowance."""
