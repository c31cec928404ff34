"""Integer arithmetic."""

import functools
import operator
from collections.abc import Callable

from kernelscope.engines.cuda.ptx.codegen import (
    Value,
    clamp,
    intrinsic,
    maximum,
    minimum,
    per_lane,
    where,
)
from kernelscope.engines.cuda.ptx.handler import Operation, instruction, integer_instruction
from kernelscope.engines.cuda.ptx.syntax import Unsupported
from kernelscope.engines.cuda.ptx.types import S32, U32, Type, integer


def _write_sum(op: Operation, first: Value, second: Value) -> None:
    """Add or subtract. An instruction that uses the carry flag has it as its last two operands."""
    subtracts, takes_carry = op.name.startswith("sub"), op.name.endswith("c")
    if op.has("sat"):
        op.write(0, intrinsic("ssub.sat" if subtracts else "sadd.sat", first, second))
    elif (sets_carry := op.has("cc")) or takes_carry:
        # As in the hardware, a - b is a + ~b + 1, and a carry out of that means no borrow.
        first, second, carry = (
            first.bits,
            ~second.bits if subtracts else second.bits,
            op.read(-2, U32),
        )
        partial = first + second
        total = partial + (carry.to(first.type) if takes_carry else int(subtracts))
        op.write(0, total)
        op.write(-1, ((partial < first) | (total < partial)).to(U32) if sets_carry else carry)
    else:
        op.write(0, first - second if subtracts else first + second)


@integer_instruction("add", "sub", "addc", "subc")
def add(op: Operation) -> None:
    _write_sum(op, op.read(1), op.read(2))


def _product(op: Operation) -> Value:
    type, first, second = op.type, op.read(1), op.read(2)
    wide, part, shift = type.resized(2 * type.bits), op.one_of("lo", "hi", "wide"), type.bits
    if op.name.endswith("24"):
        first, second, shift = first << 8 >> 8, second << 8 >> 8, 16

    def high_half(first: Value, second: Value) -> Value:
        return (first.to(wide) * second.to(wide) >> shift).to(type)

    if part == "lo":
        return first * second
    if part == "wide":
        return first.to(wide) * second.to(wide)
    return (
        high_half(first, second)
        if type.bits < 64
        else per_lane(op.mask, type, high_half, first, second)
    )


@integer_instruction("mul", "mul24")
def multiply(op: Operation) -> None:
    op.write(0, _product(op))


@integer_instruction("mad", "mad24", "madc")
def multiply_and_add(op: Operation) -> None:
    product = _product(op)
    _write_sum(op, product, op.read(3, product.type))


@integer_instruction("div", "rem")
def divide(op: Operation) -> None:
    """Dividing by zero is no error on a GPU, and PTX leaves the result open. It is all ones."""

    def compute(whole: Value, part: Value) -> Value:
        # The most negative number over -1 would trap on the CPU too.
        negates = (part == -1) & op.type.is_signed
        whole, safe = where(negates, -whole, whole), where(negates | (part == 0), 1, part)
        return where(part == 0, -1, whole // safe if op.name == "div" else whole % safe)

    op.write(0, per_lane(op.mask, op.type, compute, op.read(1), op.read(2)))


@integer_instruction("abs", "neg")
def change_sign(op: Operation) -> None:
    op.write(0, intrinsic("abs", op.read(1)) if op.name == "abs" else -op.read(1))


@integer_instruction("min", "max")
def extreme(op: Operation) -> None:
    result = (minimum if op.name == "min" else maximum)(op.read(1), op.read(2))
    op.write(0, maximum(result, 0) if op.has("relu") else result)


def _absolute_difference(first: Value, second: Value) -> Value:
    return maximum(first, second) - minimum(first, second)


@integer_instruction("sad")
def sum_of_absolute_differences(op: Operation) -> None:
    op.write(0, _absolute_difference(op.read(1), op.read(2)) + op.read(3))


def _fields(op: Operation, index: int, type: Type, count: int) -> list[Value]:
    """The bytes or halves of a 32-bit operand, each extended as `type` is."""
    word, bits = op.read(index, type), 32 // count
    return [(word << 32 - bits * (n + 1) >> 32 - bits).view(S32) for n in range(count)]


@instruction("dp4a", "dp2a")
def dot_product(op: Operation) -> None:
    left = _fields(op, 1, op.types[0], int(op.name[2]))
    right = _fields(op, 2, op.types[1], 4)
    if op.name == "dp2a":
        right = right[2:] if op.one_of("lo", "hi") == "hi" else right[:2]
    products = (first * second for first, second in zip(left, right, strict=True))
    op.write(0, functools.reduce(operator.add, products, op.read(3, S32)))


_VIDEO: dict[str, Callable[[Value, Value], Value]] = {
    "vadd": operator.add,
    "vsub": operator.sub,
    "vavrg": lambda a, b: a + b + (a + b >= 0).to(S32) >> 1,
    "vabsdiff": _absolute_difference,
    "vmin": minimum,
    "vmax": maximum,
}


@instruction(*(f"{name}{count}" for name in _VIDEO for count in (2, 4)))
def packed(op: Operation) -> None:
    """The SIMD instructions on the bytes or halves of a word."""
    if len(op.types) != 3:
        raise Unsupported
    count, addend = int(op.name[-1]), op.read(3, S32)
    left, right = (_fields(op, index, op.types[index], count) for index in (1, 2))
    results = list(map(_VIDEO[op.name[:-1]], left, right))
    if op.has("add"):
        op.write(0, functools.reduce(operator.add, results, addend))
        return
    field = op.types[0].resized(bits := 32 // count)
    results = [clamp(each, field) if op.has("sat") else each for each in results]
    shifted = (each.to(integer(bits)).to(U32) << bits * n for n, each in enumerate(results))
    op.write(0, functools.reduce(operator.or_, shifted))
