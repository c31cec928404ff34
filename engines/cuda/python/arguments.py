"""Turns the arguments of a launch into the parameters of numba's compiled kernel."""

import inspect
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numba import types

from kernelscope.engines.core.errors import KernelError
from kernelscope.engines.cuda import numba_cuda_compat as compat
from kernelscope.engines.cuda.emulator.arrays import DeviceArray, host_view, pointer_to
from kernelscope.engines.cuda.numba_cuda_compat import Kernel
from kernelscope.engines.cuda.ptx.execution import Argument


def _typed_value(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_typed_value, value))
    return host_view(value)


def signature_of(kernel: Kernel, arguments: Sequence[Any]) -> tuple[Any, ...]:
    """The types that the kernel is compiled for: those it declares, or else the arguments' own."""
    given = tuple(compat.typeof(_typed_value(each)) for each in arguments)
    if (chosen := compat.compiled_signature(kernel, given)) is None:
        listed = ", ".join(map(str, given))
        raise KernelError(f"{kernel.__name__} declares no signature that takes ({listed})")
    return chosen


def _flattened(type: Any, value: Any, name: str) -> Iterator[Argument]:
    if isinstance(value, compat.cuda.In | compat.cuda.Out | compat.cuda.InOut):
        value = value.value.copy() if isinstance(value, compat.cuda.In) else value.value
    if isinstance(type, types.Array):
        # The first two are numba's own records of an array, which a kernel does not have.
        yield from (struct.pack("q", each) for each in (0, 0, value.size, value.dtype.itemsize))
        yield pointer_to(value, name)
        yield from (struct.pack("q", each) for each in (*value.shape, *value.strides))
    elif isinstance(type, types.BaseTuple):
        for number, (part_type, part) in enumerate(zip(type, value, strict=True)):
            yield from _flattened(part_type, part, f"{name}[{number}]")
    elif isinstance(type, types.Record):
        yield pointer_to(value if isinstance(value, DeviceArray) else value[...], name)
    elif isinstance(type, types.EnumMember):
        yield from _flattened(type.dtype, value.value, name)
    elif isinstance(type, types.Complex):
        for part in value.real, value.imag:
            yield from _flattened(type.underlying_float, part, name)
    elif isinstance(type, types.Number | types.Boolean):
        yield np.asarray(value).astype(str(type)).tobytes()
    elif isinstance(value, np.datetime64 | np.timedelta64):
        yield value.tobytes()
    else:
        raise KernelError(f"a kernel cannot take {type} as its argument {name}")


def parameters_of(kernel: Kernel, arguments: Sequence[Any]) -> list[Argument]:
    names = [*inspect.getargs(kernel.py_func.__code__).args, *[""] * len(arguments)]
    parameters: list[Argument] = []
    for type, value, name in zip(signature_of(kernel, arguments), arguments, names, strict=False):
        for extension in reversed(kernel.extensions):
            type, value = extension.prepare_args(type, value, stream=0, retr=[])
        parameters += _flattened(type, value, name)
    return parameters
