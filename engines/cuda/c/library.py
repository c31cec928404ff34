"""A compiled `.cu` file, whose kernels host code launches as it does numba's."""

import functools
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kernelscope.engines.core.code import Cubin
from kernelscope.engines.core.errors import InputError, KernelError, unknown_name
from kernelscope.engines.core.sources import LOOP_ITERATIONS
from kernelscope.engines.core.variant import KernelFile
from kernelscope.engines.cuda import numba_cuda_compat as compat
from kernelscope.engines.cuda.c.builds import Builds
from kernelscope.engines.cuda.c.device_code import DeviceCode
from kernelscope.engines.cuda.c.signatures import (
    KernelSource,
    Parameter,
    kernels_in,
    variable_dtype,
)
from kernelscope.engines.cuda.cubin import read_cubin
from kernelscope.engines.cuda.device import gpu_to_run_on
from kernelscope.engines.cuda.emulator.arrays import pointer_to
from kernelscope.engines.cuda.emulator.host import emulating
from kernelscope.engines.cuda.gpu import on_gpu
from kernelscope.engines.cuda.gpu_specs import Gpu
from kernelscope.engines.cuda.kernel import Build, DeviceKernel, Launched, current_configure
from kernelscope.engines.cuda.launch import Launch
from kernelscope.engines.cuda.limits import MAX_SHARED_BYTES
from kernelscope.engines.cuda.numba_cuda_compat import cuda
from kernelscope.engines.cuda.ptx.execution import Argument
from kernelscope.engines.cuda.ptx.loading import LoadedModule
from kernelscope.engines.cuda.ptx.syntax import Variable
from kernelscope.engines.cuda.ptx.types import Kind

_NOT_IN_SOURCE = Parameter("", "", False)


def _is_array(value: object) -> bool:
    return bool(getattr(value, "ndim", 0))


class CKernel(DeviceKernel):
    """A `__global__` function. `kernel[grid, block](*arguments)` launches it."""

    has_checked_build, build_for_runs = True, Build.AS_LAUNCHED

    def __init__(self, builds: Builds, name: str, source: KernelSource | None) -> None:
        """There is no `source` for a kernel that a macro defines."""
        self.name, self._builds, self._source = name, builds, source
        self._symbol = builds.symbol_of(name)
        formals = builds.interface.module.functions[self._symbol].parameters
        self._formals = [each for each in formals if isinstance(each, Variable)]
        listed = source.instantiated(name).parameters if source else ()
        self.declared = listed if len(listed) == len(self._formals) else None
        self._cubin = functools.cache(self._read_cubin)

    def __getitem__(self, shape: tuple[Any, ...]) -> Callable[..., None]:
        if not isinstance(shape, tuple) or not 2 <= len(shape) <= 4:
            raise KernelError(f"launch {self.name} as in {self.name}[grid, block](…)")
        if configure := current_configure():
            return configure(self, *shape)
        if isinstance(gpu_to_run_on(), Gpu):
            return on_gpu(None, self, *shape)
        return emulating(Launched.emulate, self, *shape)

    def _mismatch(self, number: int, problem: str) -> KernelError:
        file = Path(self._builds.code.path).name
        return KernelError(f"{file}: argument {number} of {self.name} {problem}")

    def _value(self, number: int, formal: Variable, declared: Parameter, given: Any) -> Any:
        """An array as it is, or the bytes of anything else."""
        is_known, type = declared is not _NOT_IN_SOURCE, formal.element
        if _is_array(given):
            if (
                formal.size != 8
                or type.kind is Kind.FLOAT
                or (declared.dtype and not declared.is_pointer)
            ):
                raise self._mismatch(number, "is a number, but it was given an array")
            if (declared.dtype or given.dtype) != given.dtype:
                problem = f"points to {declared.type}, but that array holds {given.dtype.name}"
                raise self._mismatch(number, problem + self._builds.type_advice)
            return given
        if given is None and (declared.is_pointer or not is_known):
            return bytes(formal.size)
        if declared.is_pointer:
            raise self._mismatch(number, f"is a pointer, but it was given {given!r}")
        if (
            isinstance(given, np.void | np.float16)
            and given.nbytes == formal.size <= compat.LARGEST_VALUE
        ):
            return given.tobytes()
        if (
            not isinstance(given, int | float | np.integer | np.floating | np.bool)
            or formal.size != type.size
        ):
            wanted = "a number" if formal.size == type.size else f"a struct of {formal.size} bytes"
            raise self._mismatch(number, f"is {wanted}, but it was given {given!r}")
        if type.kind is Kind.FLOAT:
            return np.array(given, f"f{type.size}").tobytes()
        if not (float(given).is_integer() and -(2 ** (type.bits - 1)) <= int(given) < 2**type.bits):
            raise self._mismatch(
                number, f"is an integer of {type.bits} bits, but it was given {given}"
            )
        return (int(given) % 2**type.bits).to_bytes(type.size, "little")

    def check_count(self, count: int) -> None:
        if count != len(self._formals):
            file = Path(self._builds.code.path).name
            raise KernelError(
                f"{file}: {self.name} takes {len(self._formals)} arguments, not {count}"
            )

    def _values(self, arguments: Sequence[Any]) -> list[Any]:
        self.check_count(len(arguments))
        declared = self.declared or [_NOT_IN_SOURCE] * len(arguments)
        return list(
            map(self._value, range(1, len(arguments) + 1), self._formals, declared, arguments)
        )

    def loaded(self, arguments: Sequence[Any], build: Build) -> tuple[LoadedModule, str]:
        return self._builds.in_emulator(build), self._symbol

    def parameters(self, arguments: Sequence[Any]) -> list[Argument]:
        names = [each.name for each in self.declared or [_NOT_IN_SOURCE] * len(arguments)]
        pairs = zip(self._values(arguments), names, strict=True)
        return [each if isinstance(each, bytes) else pointer_to(each, name) for each, name in pairs]

    def on_gpu(
        self, launch: Launch, stream: object, max_registers: int | None
    ) -> Callable[..., None]:
        def start(*arguments: Any) -> None:
            given = self._values(arguments)
            values = [cuda.to_device(e) if isinstance(e, np.ndarray) else e for e in given]
            self._builds.on_gpu(max_registers).launch(self._symbol, launch, stream, values)
            for value, each in zip(values, given, strict=True):
                if isinstance(each, np.ndarray) and each.flags.writeable:
                    value.copy_to_host(each)

        return start

    def signature(self, arguments: Sequence[Any]) -> Hashable:
        self._values(arguments)
        return ()

    def _read_cubin(self, target: str, max_registers: int | None) -> Cubin:
        return read_cubin(
            self.name, target, *self._builds.alone(self._symbol, target, max_registers)
        )

    def cubin(self, arguments: Sequence[Any], target: str, max_registers: int | None) -> Cubin:
        return self._cubin(target, max_registers)

    def source(self) -> str:
        return self._builds.code.texts[self._builds.code.path]

    def effort(self) -> float:
        text = self._source.text if self._source else ""
        loops = min(len(re.findall(r"\b(?:for|while)\s*\(", text)), 3)
        return float((1 + len(re.findall(r"[-+*/\[]", text))) * LOOP_ITERATIONS**loops)

    def reads(self, register: str) -> bool:
        """Whether its code reads a special register, such as `%ctaid.y`."""
        return register in self._builds.interface.linked(self._symbol).presets

    @property
    def free_shared_bytes(self) -> int:
        """The most dynamic shared memory that it could have, or 0 if it uses none."""
        linked = self._builds.interface.linked(self._symbol)
        return MAX_SHARED_BYTES - linked.static_shared_bytes if linked.uses_dynamic_shared else 0


class Library:
    """The kernels of a `.cu` file: `library.name`, or for a template `library["name<float>"]`."""

    def __init__(self, builds: Builds) -> None:
        self._builds, self._kernels = builds, dict[str, CKernel]()
        self._sources = {k.name: k for text in builds.code.texts.values() for k in kernels_in(text)}

    def __getitem__(self, name: str) -> CKernel:
        if name not in self._kernels:
            plain = name.partition("<")[0].rpartition("::")[2].strip()
            source, file = self._sources.get(plain), Path(self._builds.code.path).name
            if source is None and not self._builds.has_kernel(plain):
                raise InputError(f"{file}: {unknown_name('kernel', plain, self._sources)}")
            if (
                source
                and source.template_parameters
                and "<" not in name
                and not self._builds.has_kernel(plain)
            ):
                listed = ", ".join(source.template_parameters)
                raise InputError(
                    f"{file}: {name} is a template: give its arguments, as in {name}<{listed}>"
                )
            self._kernels[name] = CKernel(self._builds, name, source)
        return self._kernels[name]

    def __getattr__(self, name: str) -> CKernel:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def set_constant(self, name: str, values: ArrayLike) -> None:
        """Fill the start of a `__constant__` or `__device__` variable, for later launches.

        The values are converted to its type. For a struct or a vector type, their bytes are used.
        """
        dtype = variable_dtype("\n".join(self._builds.code.texts.values()), name)
        on_host = values.copy_to_host() if hasattr(values, "copy_to_host") else values
        self._builds.set_variable(name, np.asarray(on_host, dtype).tobytes())


def compile_library(
    file: KernelFile, defines: Mapping[str, object], typedefs: Mapping[str, str] | None = None
) -> Library:
    """Raises CompileError. `typedefs` gives names to the types of a filter's arrays."""
    advice = ". sample_t and output_t are always the right types" if typedefs else ""
    return Library(Builds(DeviceCode(file.path, file.text, defines, typedefs or {}), advice))
