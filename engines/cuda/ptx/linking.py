"""What a kernel's functions share: addresses of variables, preset registers and the call graph."""

import functools
import re
from contextlib import suppress
from typing import NamedTuple

from kernelscope.engines.cuda.ptx import machine
from kernelscope.engines.cuda.ptx.frames import laid_out
from kernelscope.engines.cuda.ptx.syntax import (
    Function,
    Instruction,
    Label,
    Module,
    Operand,
    Register,
    Unsupported,
    Variable,
)

_FIRST_FUNCTION_ADDRESS = 0x1000
"""It lies in no region, so a function's address can be compared and called but not read."""


class Call(NamedTuple):
    """The parts of a call instruction. The target is a name, or a register."""

    results: list[Operand]
    target: Operand
    arguments: list[Operand]

    @classmethod
    def of(cls, operands: list[Operand]) -> "Call":
        results, target, *rest = operands if isinstance(operands[0], list) else [[], *operands]
        assert isinstance(results, list)
        return cls(results, target, rest[0] if rest and isinstance(rest[0], list) else [])


def module_addresses(module: Module) -> dict[str, int]:
    """The addresses of the functions, and of the global and constant variables, by name."""
    far = (each for each in module.variables if each.space != "shared")
    return {name: _FIRST_FUNCTION_ADDRESS + n for n, name in enumerate(module.functions)} | {
        each.name: machine.start_of(machine.FIRST_FAR_REGION + n) for n, each in enumerate(far)
    }


class Linker:
    """Collects what the functions of one kernel refer to."""

    def __init__(self, module: Module) -> None:
        self.module, self._addresses = module, module_addresses(module)
        self.shared: list[Variable] = []
        """The static shared variables that are used, in the order of their regions."""
        self.uses_dynamic_shared = False
        self.variables: set[Variable | Function] = set()
        """All that the code takes the address of."""
        self.presets: dict[str, Register] = {}
        """The registers that the launch or the scheduler sets, by name."""
        self.parameter_registers: dict[tuple[int, int], Register] = {}
        """Those that hold kernel parameters, by offset and bits."""
        self.entries = {each: Label(each.name) for each in module.functions.values()}
        self.calls = functools.cache(self._calls)

    @property
    def static_shared_bytes(self) -> int:
        return laid_out(self.shared)[1]

    def preset(self, name: str, bits: int = 32) -> Register:
        return self.presets.setdefault(name, Register(name, bits))

    def parameter(self, offset: int, bits: int) -> Register:
        return self.parameter_registers.setdefault((offset, bits), Register("parameter", bits))

    def address_of(self, named: Variable | Function) -> int:
        self.variables.add(named)
        if isinstance(named, Function) or named.space != "shared":
            return self._addresses[named.name]
        if not named.size:
            self.uses_dynamic_shared = True
            return machine.start_of(machine.DYNAMIC_REGION)
        if named not in self.shared:
            self.shared.append(named)
        if (
            region := machine.FIRST_STATIC_REGION + self.shared.index(named)
        ) >= machine.FIRST_FAR_REGION:
            raise Unsupported("so many shared variables")
        return machine.start_of(region)

    def _calls(self, function: Function) -> list[Call]:
        calls = []
        for each in function.body:
            if isinstance(each, Instruction) and each.opcode.split(".")[0] == "call":
                with suppress(Unsupported):  # It is refused when it is lowered.
                    calls.append(Call.of(each.resolve(each.operand_text)))
        return calls

    @functools.cached_property
    def _pointed_to(self) -> list[Function]:
        """The device functions whose address is taken anywhere."""
        lines = (line for each in self.module.functions.values() for line in each.body)
        texts = [e.operand_text for e in lines if isinstance(e, Instruction) and "mov" in e.opcode]
        texts += (each.initialiser for each in self.module.variables)
        names = set(re.findall(r"[\w$]+", " ".join(texts)))
        defined = (each for each in self.module.functions.values() if each.body)
        return [each for each in defined if each.name in names and not each.is_kernel]

    def targets(self, call: Call) -> list[Function]:
        """The functions of this module that a call may reach."""
        if isinstance(call.target, str):
            function = self.module.functions.get(call.target)
            return [function] if function and function.body else []
        shape = len(call.results), len(call.arguments)
        return [f for f in self._pointed_to if (len(f.results), len(f.parameters)) == shape]

    def callees(self, function: Function) -> list[Function]:
        """All that a function calls, directly or not. Each comes before those that call it."""
        order: list[Function] = []
        seen: set[Function] = set()

        def visit(caller: Function) -> None:
            for callee in (each for call in self.calls(caller) for each in self.targets(call)):
                if callee not in seen:
                    seen.add(callee)
                    visit(callee)
                    order.append(callee)

        visit(function)
        return order
