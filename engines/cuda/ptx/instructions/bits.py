"""Logic, shifts and bit fields."""

import functools
import operator

from kernelscope.engines.cuda.ptx.codegen import Value, intrinsic, minimum, where
from kernelscope.engines.cuda.ptx.handler import Operation, integer_instruction
from kernelscope.engines.cuda.ptx.types import S32, U32, U64

LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


@integer_instruction(*LOGIC)
def logic(op: Operation) -> None:
    op.write(0, LOGIC[op.name](op.read(1), op.read(2)))


@integer_instruction("not", "cnot")
def complement(op: Operation) -> None:
    op.write(0, ~op.read(1) if op.name == "not" else (op.read(1) == 0).to(op.type))


@integer_instruction("lop3")
def truth_table(op: Operation) -> None:
    inputs, table = [op.read(index) for index in (3, 2, 1)], op.read(4)
    terms = []
    for row in range(8):
        matching = (each if row >> place & 1 else ~each for place, each in enumerate(inputs))
        terms.append(functools.reduce(operator.and_, matching, -(table >> row & 1)))
    op.write(0, functools.reduce(operator.or_, terms))


def _shifted_left(value: Value, count: Value) -> Value:
    """Unlike the CPU's, a shift by the whole width or more moves every bit out."""
    return where(count < value.type.bits, value << count.to(value.type), 0)


def _shifted_right(value: Value, count: Value) -> Value:
    shifted = value >> minimum(count, value.type.bits - 1).to(value.type)
    return shifted if value.type.is_signed else where(count < value.type.bits, shifted, 0)


@integer_instruction("shl", "shr")
def shift(op: Operation) -> None:
    op.write(
        0, (_shifted_left if op.name == "shl" else _shifted_right)(op.read(1), op.read(2, U32))
    )


def _count(op: Operation, index: int) -> Value:
    count = op.read(index, U32)
    return minimum(count, 32) if op.one_of("clamp", "wrap") == "clamp" else count & 31


def _joined(op: Operation) -> Value:
    return op.read(2).to(U64) << 32 | op.read(1).to(U64)


@integer_instruction("shf")
def funnel_shift(op: Operation) -> None:
    both, count = _joined(op), _count(op, 3).to(U64)
    op.write(0, (both << count >> 32 if op.one_of("l", "r") == "l" else both >> count).to(U32))


@integer_instruction("prmt")
def permute_bytes(op: Operation) -> None:
    both, selectors = _joined(op), op.read(3)
    parts = []
    for place in range(4):
        selector = selectors >> 4 * place
        byte = (both >> ((selector & 7) * 8).to(U64)).to(U32) & 0xFF
        parts.append(where(selector & 8 != 0, (byte >> 7) * 0xFF, byte) << 8 * place)
    op.write(0, functools.reduce(operator.or_, parts))


@integer_instruction("popc", "clz")
def count_bits(op: Operation) -> None:
    op.write(0, intrinsic("ctpop" if op.name == "popc" else "ctlz", op.read(1)).to(U32))


@integer_instruction("brev")
def reverse_bits(op: Operation) -> None:
    op.write(0, intrinsic("bitreverse", op.read(1)))


@integer_instruction("bfind")
def find_highest_bit(op: Operation) -> None:
    value = op.read(1)
    value = where(value < 0, ~value, value)
    zeros = intrinsic("ctlz", value).to(U32)
    op.write(0, where(value == 0, -1, zeros if op.has("shiftamt") else -zeros + (op.type.bits - 1)))


def _low_bits(like: Value, count: Value) -> Value:
    return ~_shifted_left(like.like(-1), count)


def _extended(value: Value, length: Value) -> Value:
    """Extend the low `length` bits as the value's type does."""
    spare = -minimum(length, value.type.bits) + value.type.bits
    return _shifted_right(_shifted_left(value, spare), spare)


@integer_instruction("bfe")
def extract_field(op: Operation) -> None:
    start, length = op.read(2, U32) & 0xFF, op.read(3, U32) & 0xFF
    op.write(0, _extended(_shifted_right(op.read(1), start), length))


@integer_instruction("szext")
def extend_field(op: Operation) -> None:
    op.write(0, _extended(op.read(1), _count(op, 2)))


@integer_instruction("bfi")
def insert_field(op: Operation) -> None:
    field, start, length = op.read(1), op.read(3, U32) & 0xFF, op.read(4, U32) & 0xFF
    kept = ~_shifted_left(_low_bits(field, length), start)
    op.write(0, op.read(2) & kept | _shifted_left(field, start) & ~kept)


@integer_instruction("bmsk")
def bit_mask(op: Operation) -> None:
    start, length = _count(op, 1), _count(op, 2)
    op.write(0, _shifted_left(_low_bits(start, length), start).view(S32))
