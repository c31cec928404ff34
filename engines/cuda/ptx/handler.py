"""What an instruction's handler is written against, and the table of instructions.

A record in a program is a handler's address, then a 32-bit field for each operand. A handler takes
the record, the warp's register file, the mask of running lanes and the machine. It ends by jumping
to the next record's handler, or by returning a status.
"""

from collections.abc import Callable
from typing import NamedTuple

from kernelscope.engines.cuda.limits import ALL_LANES
from kernelscope.engines.cuda.ptx import codegen
from kernelscope.engines.cuda.ptx.codegen import Cell, Record, Value, either, when, where
from kernelscope.engines.cuda.ptx.machine import (
    FAR_SHIFT,
    MACHINE,
    NEAR_SHIFT,
    REGION,
    WARP,
    Status,
)
from kernelscope.engines.cuda.ptx.syntax import Unsupported
from kernelscope.engines.cuda.ptx.types import PRED, TYPES, U32, U64, Type

ADDRESS_BYTES, FIELD_BYTES = 8, 4
LITERAL = "literal"


class Form(NamedTuple):
    """What a handler is compiled for: an opcode with its modifiers, and a number of operands."""

    opcode: str
    operands: int

    @property
    def record_bytes(self) -> int:
        return ADDRESS_BYTES + 2 * FIELD_BYTES * -(-self.operands // 2)


class Role(NamedTuple):
    """How a handler uses an operand: as a register of some type, or as a number in the record."""

    type_name: str
    is_written: bool


def enter(record: Value, warp: Record, mask: Value, machine: Record, is_tail: bool = True) -> Value:
    handler = Cell(record, U64).value
    arguments = record, warp.address, mask, machine.address
    return codegen.call_address(handler, *arguments, is_tail=is_tail)


class Operation:
    """One form of instruction, as its handler is being emitted.

    It notes the modifiers and operands that the handler asks about. Any that are left over mean
    that the handler does not know this form, which is then refused.
    """

    def __init__(self, form: Form, record: Value, warp: Value, mask: Value, machine: Value) -> None:
        self.name, *modifiers = form.opcode.split(".")
        self.types = [TYPES[each] for each in modifiers if each in TYPES]
        self.form, self.mask, self._record = form, mask, record
        self.warp, self.machine = Record(warp, WARP), Record(machine, MACHINE)
        self.modifiers = [each for each in modifiers if each not in TYPES]
        self._unasked = set(self.modifiers)
        self._roles: dict[int, Role] = {}

    @property
    def type(self) -> Type:
        """The type that the opcode ends with."""
        if not self.types:
            raise Unsupported
        return self.types[-1]

    def choice(self, *modifiers: str) -> str:
        """Which of these modifiers the instruction has, or "" for none."""
        self._unasked -= set(modifiers)
        return next((each for each in self.modifiers if each in modifiers), "")

    def one_of(self, *modifiers: str) -> str:
        if not (chosen := self.choice(*modifiers)):
            raise Unsupported
        return chosen

    def has(self, modifier: str) -> bool:
        return bool(self.choice(modifier))

    def roles(self) -> list[Role]:
        if self._unasked or sorted(self._roles) != list(range(self.form.operands)):
            raise Unsupported
        return [role for _, role in sorted(self._roles.items())]

    def _field(self, index: int, role: Role) -> Value:
        self._roles[index if index >= 0 else self.form.operands + index] = role
        return Cell(self._record + ADDRESS_BYTES, U32)[index % self.form.operands].value

    def literal(self, index: int) -> Value:
        return self._field(index, Role(LITERAL, False))

    def register(self, index: int, type: Type, is_written: bool = False) -> Cell:
        """An operand's place in the register file. A predicate is stored as a mask."""
        address = self.warp.address + self._field(index, Role(type.name, is_written)).to(U64)
        return Cell(address, U32) if type == PRED else Cell(address, type, is_vector=True)

    def read(self, index: int, type: Type | None = None) -> Value:
        value = self.register(index, type := type or self.type).value
        return value.lanes if type == PRED else value

    def write(self, index: int, value: Value, mask: Value | None = None) -> None:
        """Set the running lanes of an operand, or those in `mask`."""
        cell = self.register(index, value.type, is_written=True)
        mask, value = self.mask if mask is None else mask, value.broadcast()
        if value.type == PRED:
            cell.value = cell.value & ~mask | value.mask & mask
            return
        with either(mask == ALL_LANES) as (whole, part):
            with whole:
                cell.value = value
            with part:
                cell.set_lanes(mask, value)

    @property
    def pc(self) -> Value:
        return (self._record - self.machine["code"]).to(U32)

    @property
    def next_pc(self) -> Value:
        return self.pc + self.form.record_bytes

    def go_on(self) -> None:
        enter(self._record + self.form.record_bytes, self.warp, self.mask, self.machine)

    def park(self, pc: Value, state: str = "ready", mask: Value | None = None) -> None:
        """Have lanes wait at `pc`, in one of the warp's states."""
        mask = self.mask if mask is None else mask
        self.warp.cell("pcs").set_lanes(mask, pc)
        self.warp[state] |= mask

    def jump(self, pc: Value) -> None:
        """Go to `pc`, unless other lanes wait there or before it."""
        with when(pc < self.warp["next_pc"], is_likely=True):
            enter(self.machine["code"] + pc.to(U64), self.warp, self.mask, self.machine)
        self.park(pc)
        codegen.finish(Status.RESCHEDULE)

    def stop(self, status: Status, lanes: Value | None = None) -> None:
        """Return to Python, which can find this instruction and its lanes."""
        self.machine["stopped_pc"] = self.pc
        self.machine["stopped_lanes"] = self.mask if lanes is None else lanes
        codegen.finish(status)

    def region_number(self, address: Value) -> Value:
        """The number of the region that a scalar address is in or near. The last is empty."""
        address = address.to(U64)
        number = where(address >> 32 != 0, address >> FAR_SHIFT, address >> NEAR_SHIFT)
        return codegen.minimum(number, self.machine["last_region"])

    def region(self, number: Value) -> Record:
        return Record(self.machine["regions"], REGION, number)


Emitter = Callable[[Operation], None]
_TABLE: dict[tuple[str, bool], Emitter] = {}
"""By the instruction's name, and whether its type is a floating-point one."""


def _register(names: tuple[str, ...], *are_real: bool) -> Callable[[Emitter], Emitter]:
    def add(emit: Emitter) -> Emitter:
        _TABLE.update({(name, is_real): emit for name in names for is_real in are_real})
        return emit

    return add


def instruction(*names: str) -> Callable[[Emitter], Emitter]:
    """Make a function the handler of these instructions, for every type."""
    return _register(names, False, True)


def integer_instruction(*names: str) -> Callable[[Emitter], Emitter]:
    return _register(names, False)


def float_instruction(*names: str) -> Callable[[Emitter], Emitter]:
    return _register(names, True)


def emit(operation: Operation) -> list[Role]:
    """Emit a handler's body, and say how it uses each operand. Raises Unsupported."""
    key = operation.name, bool(operation.types) and operation.type.is_real
    if key not in _TABLE:
        raise Unsupported
    _TABLE[key](operation)
    if not codegen.is_finished():
        operation.go_on()
    return operation.roles()
