"""Loads, stores and atomics. Their first two operands are an address register and an offset.

All the state spaces share one set of addresses, so a generic address needs no conversion.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kernelscope.engines.cuda.limits import ALL_LANES, WARP_SIZE
from kernelscope.engines.cuda.ptx import codegen
from kernelscope.engines.cuda.ptx.codegen import (
    Cell,
    Record,
    Value,
    each_lane,
    either,
    variable,
    when,
    where,
)
from kernelscope.engines.cuda.ptx.handler import Operation, instruction
from kernelscope.engines.cuda.ptx.instructions import reals
from kernelscope.engines.cuda.ptx.instructions.bits import LOGIC
from kernelscope.engines.cuda.ptx.machine import (
    DYNAMIC_REGION,
    FIRST_FAR_REGION,
    LOCAL_REGION,
    NEAR_SHIFT,
    Status,
)
from kernelscope.engines.cuda.ptx.syntax import Unsupported
from kernelscope.engines.cuda.ptx.types import F32, S32, U32, U64

_FIRST_VALUE = 2


def _address_register(op: Operation) -> tuple[Cell, Value]:
    type = U32 if op.has("short") else U64
    return op.register(0, type), op.literal(1).view(S32).to(type)


@instruction("address")
def effective_address(op: Operation) -> None:
    register, offset = _address_register(op)
    op.write(2, (register.value + offset).to(U64))


def _end(region: Record, size: int) -> Value:
    """The first offset at which this many bytes no longer fit."""
    return codegen.intrinsic("usub.sat", region["size"], size - 1)


@contextmanager
def _if_regular(op: Operation, size: int, stride: int) -> Iterator[Value]:
    """The quick way, for a whole warp whose valid accesses are `stride` bytes apart.

    The body gets the first lane's address in this process, and the instruction ends with it.
    """
    register, offset = _address_register(op)
    first, span = register[0].value, stride * (WARP_SIZE - 1)
    with when((op.mask == ALL_LANES) & (register[WARP_SIZE - 1].value - first == span)):
        region = op.region(op.region_number(first + offset))
        start = (first + offset).to(U64) - region["start"]
        strays = codegen.reduce(
            "or", register.value - codegen.lane_numbers(first.type) * stride ^ first
        )
        is_plain = strays.to(U64) | start & size - 1 | region["thread_stride"] == 0
        with when(is_plain & (start < _end(region, size + span)), is_likely=True):
            yield region["host"] + start
            op.go_on()


def _each_access(op: Operation, size: int) -> Iterator[tuple[Value, Value, Record]]:
    """Each lane, with its address in this process and its region. It stops at a fault."""
    register, offset = _address_register(op)
    left = variable(op.mask)
    with codegen.repeat_while(lambda: left.value != 0):
        # The lanes usually share a region. Any that do not go round again.
        lanes, first = left.value, codegen.first_lane(left.value)
        address = register[first].value + offset
        region = op.region(op.region_number(address))
        start, end, stride = region["start"], _end(region, size), region["thread_stride"]
        host = region["host"] + op.warp["first_thread"].to(U64) * stride
        left.value = 0
        for lane in each_lane(lanes):
            at = (register[lane].value + offset).to(U64) - start
            with either((at < end) & (at & size - 1 == 0)) as (is_valid, is_not):
                with is_valid:
                    yield lane, host + lane.to(U64) * stride + at, region
                with is_not:
                    left.value |= lanes.like(1) << lane
        with when(codegen.has_lane(left.value, first), is_likely=False):
            op.machine["stopped_address"] = address.to(U64)
            op.stop(Status.BAD_ACCESS, left.value)


def _value_registers(op: Operation, is_written: bool) -> list[Cell]:
    indices = range(_FIRST_VALUE, op.form.operands)
    return [op.register(each, op.type, is_written) for each in indices]


@instruction("ld")
def load(op: Operation) -> None:
    registers, type = _value_registers(op, is_written=True), op.type
    size = type.size * len(registers)
    if len(registers) == 1:
        with _if_regular(op, size, stride=size) as host:
            registers[0].value = Cell(host, type, is_vector=True).value
    with _if_regular(op, size, stride=0) as host:
        for number, register in enumerate(registers):
            register.value = Cell(host, type)[number].value
    for lane, host, _ in _each_access(op, size):
        for number, register in enumerate(registers):
            register[lane].value = Cell(host, type)[number].value


@instruction("st")
def store(op: Operation) -> None:
    registers, type = _value_registers(op, is_written=False), op.type
    if len(registers) == 1:
        with _if_regular(op, type.size, stride=type.size) as host:
            Cell(host, type, is_vector=True).value = registers[0].value
    for lane, host, _ in _each_access(op, type.size * len(registers)):
        for number, register in enumerate(registers):
            Cell(host, type)[number].value = register[lane].value


_UPDATES: dict[str, Callable[..., Value]] = {
    **LOGIC,
    "add": lambda old, value: old + value,
    "min": codegen.minimum,
    "max": codegen.maximum,
    "inc": lambda old, limit: where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: where((old == 0) | (old > limit), limit, old - 1),
    "exch": lambda _old, value: value,
    "cas": lambda old, expected, value: where(old == expected, value, old),
}


def _added_floats(op: Operation, region: Record, old: Value, value: Value) -> Value:
    def total(flushes: bool) -> Value:
        pairs = zip(reals.unpack(old, flushes), reals.unpack(value, flushes), strict=True)
        return reals.pack([first + second for first, second in pairs], op.type, flushes)

    op.choice("noftz")
    if op.type != F32:
        return total(False)
    is_shared = region["start"] >> NEAR_SHIFT < FIRST_FAR_REGION
    return where(is_shared, total(False), total(True))


@instruction("atom")
def atomic(op: Operation) -> None:
    """The lanes take turns, the lowest first."""
    name, result = op.one_of(*_UPDATES), op.register(_FIRST_VALUE, op.type, is_written=True)
    if op.type.is_real and name != "add":
        raise Unsupported
    sources = [op.register(_FIRST_VALUE + 1 + n, op.type) for n in range(2 if name == "cas" else 1)]
    for lane, host, region in _each_access(op, op.type.size):
        cell = Cell(host, op.type)
        old, values = cell.value, [each[lane].value for each in sources]
        if op.type.is_real:
            cell.value = _added_floats(op, region, old, *values)
        else:
            cell.value = _UPDATES[name](old, *values)
        result[lane].value = old


@instruction("isspacep")
def is_in_space(op: Operation) -> None:
    number = op.read(1, U64) >> NEAR_SHIFT
    spaces = {
        "local": number == LOCAL_REGION,
        "shared": (number >= DYNAMIC_REGION) & (number < FIRST_FAR_REGION),
        "global": number >= FIRST_FAR_REGION,
    }
    op.write(0, spaces[op.one_of(*spaces)])
