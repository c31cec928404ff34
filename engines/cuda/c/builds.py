"""The builds of one `.cu` file, for the emulator and for GPUs, and the values of its variables."""

import functools
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kernelscope.engines.core.errors import CompileError, InputError, unknown_name
from kernelscope.engines.cuda import numba_cuda_compat as compat
from kernelscope.engines.cuda.c import nvrtc
from kernelscope.engines.cuda.c.device_code import DeviceCode
from kernelscope.engines.cuda.device import gpu_to_run_on
from kernelscope.engines.cuda.emulator.arrays import on_device
from kernelscope.engines.cuda.gpu_specs import Gpu
from kernelscope.engines.cuda.kernel import EMULATED_TARGET, Build
from kernelscope.engines.cuda.ptx.loading import LoadedModule
from kernelscope.engines.cuda.ptx.memory import initial_variables, source_name
from kernelscope.engines.cuda.ptx.syntax import Module, Place, Variable

_PROBE = "template <class T> __global__ void kernelscope_probe() {}"
_NUMPY_CODES = {
    **dict(zip("bcahstijlmxyfd", "?bbBhHiIlLqQfd", strict=True)),
    **dict(
        zip(
            ("char", "uchar", "short", "ushort", "int", "uint", "float", "double"),
            "bBhHiIfd",
            strict=True,
        )
    ),
}
"""For the letter of a type in a mangled name, and for the parts of a vector such as `float4`."""


@dataclass
class _Loaded:
    """A loaded build, in the emulator or on the GPU."""

    module: Any
    variable: Callable[[str], Any]
    """Gives a variable's bytes as a device array."""
    symbols: set[str]
    """Its variables that kernels may write."""
    instantiations: int
    applied: dict[str, object] = field(default_factory=dict)
    """The values from `set_variable` that it has been given."""


def _is_symbol_of(name: str, symbol: str) -> bool:
    """Whether a symbol is the function's own, or its mangled form within any namespaces."""
    return symbol == name or bool(re.match(rf"_Z(?:L?|N.*?){len(name)}{re.escape(name)}", symbol))


def _own_variables(module: Module) -> list[Variable]:
    """Those of the user's that hold no address, which would be wrong in another build."""
    return [
        each
        for each in module.variables
        if each.space != "shared" and not each.name.startswith(("$", "__"))
        if not re.search(r"\b[A-Za-z_$]", each.initialiser)
    ]


def _emulated_architecture() -> str:
    return f"--gpu-architecture=compute_{compat.nearest_target(EMULATED_TARGET).replace('.', '')}"


class Builds:
    """Naming a template's instantiation compiles the file again, and its variables carry over."""

    def __init__(self, code: DeviceCode, type_advice: str = "") -> None:
        self.code, self.type_advice = code, type_advice
        self._instantiated: dict[str, str] = {}
        self._values: dict[str, bytearray] = {}
        self._loaded: dict[Hashable, _Loaded] = {}
        self._element_types = functools.cache(self._element_type)
        self.unset_variables: list[tuple[Place, str]] = []
        """Where the compiler saw a variable being read before it has a value."""
        self.interface = self._for_emulator("--generate-line-info")
        """The module that says what kernels and variables there are."""

    def _for_emulator(self, *options: str, new: str = "") -> LoadedModule:
        names = [*self._instantiated, *filter(None, [new])]
        built, self._instantiated = self.code.compile(names, [_emulated_architecture(), *options])
        self.unset_variables = [(Place(f, int(n)), v) for f, n, v in nvrtc.UNSET.findall(built.log)]
        return LoadedModule(built.ptx, lambda path: Path(path) not in map(Path, self.code.texts))

    def _for_gpu(self, target: str, max_registers: int | None, *options: str) -> compat.Built:
        cap = [f"--maxrregcount={max_registers}"] if max_registers else []
        architecture = f"--gpu-architecture=sm_{target.replace('.', '')}"
        return self.code.compile(list(self._instantiated), [architecture, *cap, *options])[0]

    def symbols(self, name: str) -> list[str]:
        return [
            each.name for each in self.interface.module.kernels if _is_symbol_of(name, each.name)
        ]

    def symbol_of(self, name: str) -> str:
        if len(symbols := self.symbols(name)) == 1:
            return symbols[0]
        if name not in self._instantiated:
            self.interface = self._for_emulator("--generate-line-info", new=name)
        return self._instantiated[name]

    def alone(self, symbol: str, target: str, max_registers: int | None) -> compat.Built:
        """One kernel's machine code and PTX, without the others', and the assembler's log."""
        built = self._for_gpu(
            target, max_registers, "--ptxas-options=-v", f"--ptxas-options=--entry={symbol}"
        )
        others = rf"^(?:\.\w+ )*\.entry (?!{re.escape(symbol)}\().*?^}}$"
        return built._replace(ptx=re.sub(others, "", built.ptx, flags=re.MULTILINE | re.DOTALL))

    def _element_type(self, name: str) -> np.dtype[Any] | None:
        """Ask the compiler, since typedefs and macros hide it. A vector has that of its parts."""
        probe = f"kernelscope_probe<decltype({name})>"
        with suppress(CompileError):  # It may be in a namespace.
            _, symbols = self.code.compile([probe], [_emulated_architecture()], _PROBE)
            if found := re.fullmatch(
                r"_Z\d+\w+?I(?:A\d*_|K|V)*(?:(\w)|\d+([a-z]+)\d)Evv", symbols[probe]
            ):
                code = _NUMPY_CODES.get(found[1] or found[2])
                return np.dtype(code) if code else None
        return None

    def set_variable(self, name: str, values: Any) -> None:
        file, own = Path(self.code.path).name, _own_variables(self.interface.module)
        if name not in (variables := {source_name(each.name): each for each in own}):
            raise InputError(f"{file}: {unknown_name('variable', name, variables)}")
        array = np.asarray(values, dtype := self._element_types(name))
        if dtype is None and array.dtype in (np.float64, np.int64):
            raise InputError(
                f"{file}: {name} is of no plain type, so give a NumPy array of the same layout"
            )
        if array.nbytes > (size := variables[name].size):
            raise InputError(
                f"{file}: {name} holds {size:,} bytes, but it was given {array.nbytes:,}"
            )
        self._values[variables[name].name] = bytearray(array.tobytes())

    def variables_of(self, symbol: str, space: str) -> list[Variable]:
        """The user's own variables that a kernel names."""
        used = self.interface.linked(symbol).variables
        return [e for e in _own_variables(self.interface.module) if e in used and e.space == space]

    def is_set(self, variable: Variable) -> bool:
        return bool(variable.initialiser) or variable.name in self._values

    def reset(self, variable: Variable) -> None:
        content = initial_variables(self.interface.module)[variable.name].memory
        self._values[variable.name] = bytearray(content.data)

    def _ready(self, key: Hashable, load: Callable[[], tuple[Any, Callable[[str], Any]]]) -> Any:
        """A build with all the kernels named so far, and with the values that have been set."""
        loaded = old = self._loaded.get(key)
        if loaded is None or loaded.instantiations != len(self._instantiated):
            symbols = {each.name for each in _own_variables(self.interface.module)}
            loaded = self._loaded[key] = _Loaded(*load(), symbols, len(self._instantiated))
            if old:
                loaded.applied = old.applied
                for symbol in old.symbols & symbols:
                    loaded.variable(symbol).copy_to_device(old.variable(symbol))
        for symbol, content in self._values.items():
            if content and loaded.applied.get(symbol) is not content:
                loaded.variable(symbol)[: len(content)].copy_to_device(
                    np.frombuffer(content, np.uint8)
                )
                loaded.applied[symbol] = content
        return loaded.module

    def in_emulator(self, build: Build) -> LoadedModule:
        def load() -> tuple[Any, Callable[[str], Any]]:
            # A build for a debugger keeps local arrays in memory, and every access as written.
            module = (
                self._for_emulator("--device-debug") if build is Build.CHECKED else self.interface
            )
            return module, lambda symbol: on_device(module.variables[symbol].memory)

        module: LoadedModule = self._ready(build, load)
        return module

    def on_gpu(self, max_registers: int | None) -> compat.GpuModule:
        def load() -> tuple[Any, Callable[[str], Any]]:
            gpu = gpu_to_run_on()
            assert isinstance(gpu, Gpu)
            built = self._for_gpu(compat.nearest_target(gpu.card.architecture.cc), max_registers)
            module = compat.GpuModule(built.image)
            return module, module.variable

        module: compat.GpuModule = self._ready(max_registers, load)
        return module
