"""The builds of one `.cu` file, for the emulator and for GPUs, and the values of its variables."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kernelscope.engines.core.errors import InputError, unknown_name
from kernelscope.engines.cuda import numba_cuda_compat as compat
from kernelscope.engines.cuda.c.device_code import DeviceCode
from kernelscope.engines.cuda.device import gpu_to_run_on
from kernelscope.engines.cuda.emulator.arrays import on_device
from kernelscope.engines.cuda.gpu_specs import Gpu
from kernelscope.engines.cuda.kernel import EMULATED_TARGET, Build
from kernelscope.engines.cuda.ptx.loading import LoadedModule
from kernelscope.engines.cuda.ptx.memory import source_name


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


class Builds:
    """Naming a template's instantiation compiles the file again, and its variables carry over."""

    def __init__(self, code: DeviceCode, type_advice: str) -> None:
        self.code, self.type_advice = code, type_advice
        self._instantiated: dict[str, str] = {}
        self._values: dict[str, bytearray] = {}
        self._loaded: dict[Hashable, _Loaded] = {}
        self.interface = self._for_emulator("--generate-line-info")
        """The module that says what kernels and variables there are."""

    def _for_emulator(self, *options: str, new: str = "") -> LoadedModule:
        architecture = (
            f"--gpu-architecture=compute_{compat.nearest_target(EMULATED_TARGET).replace('.', '')}"
        )
        names = [*self._instantiated, *filter(None, [new])]
        built, self._instantiated = self.code.compile(names, [architecture, *options])
        return LoadedModule(built.ptx, lambda path: Path(path) not in map(Path, self.code.texts))

    def _for_gpu(self, target: str, max_registers: int | None, *options: str) -> compat.Built:
        cap = [f"--maxrregcount={max_registers}"] if max_registers else []
        architecture = f"--gpu-architecture=sm_{target.replace('.', '')}"
        return self.code.compile(list(self._instantiated), [architecture, *cap, *options])[0]

    def _symbols(self, name: str) -> list[str]:
        return [
            each.name for each in self.interface.module.kernels if _is_symbol_of(name, each.name)
        ]

    def has_kernel(self, name: str) -> bool:
        return bool(self._symbols(name))

    def symbol_of(self, name: str) -> str:
        if len(symbols := self._symbols(name)) == 1:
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

    def set_variable(self, name: str, content: bytes) -> None:
        file, module = Path(self.code.path).name, self.interface.module
        listed = (each for each in module.variables if each.space != "shared")
        variables = {
            source_name(each.name): each
            for each in listed
            if each.name[0] not in "$_" or each.name[:2] == "_Z"
        }
        if name not in variables:
            raise InputError(f"{file}: {unknown_name('variable', name, variables)}")
        if len(content) > (size := variables[name].size):
            raise InputError(
                f"{file}: {name} holds {size:,} bytes, but it was given {len(content):,}"
            )
        self._values[variables[name].name] = bytearray(content)

    def _ready(self, key: Hashable, load: Callable[[], tuple[Any, Callable[[str], Any]]]) -> Any:
        """A build with all the kernels named so far, and with the values that have been set."""
        loaded = old = self._loaded.get(key)
        if loaded is None or loaded.instantiations != len(self._instantiated):
            variables = self.interface.module.variables
            # An initial value that is an address would be wrong in another build.
            plain = (
                e
                for e in variables
                if e.space != "shared" and not re.search(r"\b[A-Za-z_$]", e.initialiser)
            )
            symbols = {each.name for each in plain if not each.name.startswith(("$", "__"))}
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
