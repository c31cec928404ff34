"""Comparisons and selections."""

import functools
import operator

from kernelscope.engines.cuda.ptx.codegen import Value, constant, where
from kernelscope.engines.cuda.ptx.handler import Operation, instruction
from kernelscope.engines.cuda.ptx.instructions import reals
from kernelscope.engines.cuda.ptx.instructions.bits import LOGIC
from kernelscope.engines.cuda.ptx.types import F64, PRED, integer

_ORDERS = "eq", "ne", "lt", "le", "gt", "ge"
_UNSIGNED_ORDERS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


def _numbers(op: Operation, index: int) -> list[Value]:
    value = op.read(index)
    return reals.unpack(value, op.has("ftz")) if op.type.is_real else [value]


def _compare(op: Operation, first: Value, second: Value) -> Value:
    if not op.type.is_real:
        name = op.one_of(*_ORDERS, *_UNSIGNED_ORDERS)
        holds: Value = getattr(operator, _UNSIGNED_ORDERS.get(name, name))(first, second)
        return holds
    name = op.one_of(*_ORDERS, *(f"{each}u" for each in _ORDERS), "num", "nan")
    is_unordered = reals.is_nan(first) | reals.is_nan(second)
    if name in ("num", "nan"):
        return is_unordered if name == "nan" else ~is_unordered
    ordered: Value = getattr(operator, name[:2])(first, second)
    return ordered | is_unordered if name.endswith("u") else ordered & ~is_unordered


def _outcomes(op: Operation, first_source: int) -> list[Value]:
    pairs = zip(_numbers(op, first_source), _numbers(op, first_source + 1), strict=True)
    return [_compare(op, *each) for each in pairs]


def _combined(op: Operation, outcomes: list[Value]) -> list[Value]:
    if name := op.choice(*LOGIC):
        return [LOGIC[name](each, op.read(-1, PRED)) for each in outcomes]
    return outcomes


@instruction("setp")
def set_predicate(op: Operation) -> None:
    """A second destination gets the complement, or for a pair of halves the upper one's outcome."""
    destinations = 2 if op.has("pair") else 1
    outcomes = _outcomes(op, destinations)
    for index, each in enumerate(_combined(op, [*outcomes, ~outcomes[0]][:destinations])):
        op.write(index, each)


@instruction("set")
def set_value(op: Operation) -> None:
    target, outcomes = op.types[0], _combined(op, _outcomes(op, 1))
    if target.is_real:
        op.write(0, reals.pack([each.to(F64) for each in outcomes], target))
        return
    bits = target.bits // len(outcomes)
    masks = (
        where(each, constant(integer(target.bits), (1 << bits) - 1 << bits * number), 0)
        for number, each in enumerate(outcomes)
    )
    op.write(0, functools.reduce(operator.or_, masks))


@instruction("selp")
def select(op: Operation) -> None:
    op.write(0, where(op.read(3, PRED), op.read(1), op.read(2)))


@instruction("slct")
def select_by_sign(op: Operation) -> None:
    (sign,), type = _numbers(op, 3), op.types[0]
    op.write(0, where(sign >= 0, op.read(1, type), op.read(2, type)))
