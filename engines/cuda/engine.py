"""Runs a CUDA variant: on the GPU where there is one, and otherwise in the emulator."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kernelscope.engines.binding import Binding
from kernelscope.engines.cuda import adapter
from kernelscope.engines.cuda.emulator.device import EmulatedBinding, trace_launches
from kernelscope.engines.cuda.gpu import GpuBinding
from kernelscope.engines.cuda.launch import covering
from kernelscope.engines.image import Array
from kernelscope.engines.variant import Implementation

COPY = Implementation(lambda image, out: out.copy_to_device(image), ())


def host_function(implementation: Implementation, values: Mapping[str, Any]) -> Callable[..., None]:
    """A function of the device arrays alone. A bare kernel gets a grid that covers `out`, or
    the `grid` that it names."""
    function = implementation.function
    named = {name: values[name] for name in implementation.keywords}
    if not adapter.is_kernel(function):
        return lambda *arrays: function(*arrays, **named)

    def launch(*arrays: Any) -> None:
        grid = named.get("grid") or covering(arrays[-1].shape, values["block"])
        function[grid, values["block"]](*arrays, *named.values())  # type: ignore[index]

    return launch


def bind_cuda(
    implementation: Implementation, inputs: Sequence[Array], out: Array, values: Mapping[str, Any]
) -> Binding:
    on_gpu = isinstance(adapter.find_gpu(), adapter.Gpu)
    binding = GpuBinding if on_gpu else EmulatedBinding
    return binding(host_function(implementation, values), inputs, out)


def compile_for(
    compute_capabilities: Sequence[str],
    implementation: Implementation,
    arrays: Sequence[Array],
    values: Mapping[str, Any],
) -> dict[tuple[str, str], bytes]:
    """The cubin of every kernel that a variant launches, by kernel name and compute capability."""
    launches = trace_launches(host_function(implementation, {"figures": {}, **values}), arrays)
    return {
        (kernel.__name__, target): adapter.build_cubin(kernel, arguments, target)
        for kernel, arguments in launches.items()
        for target in compute_capabilities
    }
