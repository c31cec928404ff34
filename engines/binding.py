"""A variant joined to its arrays and values, ready to run on its engine."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from kernelscope.engines import catalogue
from kernelscope.engines.image import Array
from kernelscope.engines.variant import Variant


class Transfers(NamedTuple):
    """The seconds that one GPU run spends outside its kernels."""

    allocate: float
    upload: float
    download: float


class Sample(NamedTuple):
    """The seconds that one run took. On a GPU, `wall` is the kernels alone."""

    wall: float
    cpu: float | None
    transfers: Transfers | None = None


class Binding(Protocol):
    """Both methods leave the output in `out`, and may raise KernelError or control.Stopped."""

    emulated: bool

    def run(self, inspected: bool = False) -> None:
        """When `inspected`, a GPU also gets what `out` holds and gives back the inputs."""

    def time(self, loops: int) -> Sample:
        """The mean of `loops` runs in a row. An emulated binding cannot be timed."""


def bind(
    variant: Variant, inputs: Sequence[Array], out: Array, values: Mapping[str, object]
) -> Binding:
    """`values` has every parameter and knob by keyword. All the arrays are C-contiguous."""
    unchanged = catalogue.find_filter(variant.filter).unchanged
    is_copy = unchanged is not None and unchanged(*inputs)
    values = {"figures": {}, **values}
    implementation = catalogue.implementation(variant)
    # Each engine loads its compiler, which the other need not wait for.
    if variant.engine == "cuda":
        from kernelscope.engines.cuda.engine import COPY, bind_cuda

        return bind_cuda(COPY if is_copy else implementation, inputs, out, values)
    import kernelscope.engines.cpu.engine as cpu

    return cpu.CpuBinding(cpu.COPY if is_copy else implementation, inputs, out, values)
