"""Moves, and conversions between types."""

import functools
import math
import operator

from kernelscope.engines.cuda.ptx.codegen import Value, clamp, constant, intrinsic, where
from kernelscope.engines.cuda.ptx.handler import Operation, instruction
from kernelscope.engines.cuda.ptx.instructions import reals
from kernelscope.engines.cuda.ptx.instructions.floats import ROUNDINGS
from kernelscope.engines.cuda.ptx.syntax import Unsupported
from kernelscope.engines.cuda.ptx.types import F32, F64, PRED, U32, Kind, Type, integer

_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@instruction("mov")
def move(op: Operation) -> None:
    op.write(0, op.read(1))


@instruction("pack")
def pack(op: Operation) -> None:
    """`mov` from a vector of registers to one wide register."""
    part, whole = integer(op.type.bits // (op.form.operands - 1)), integer(op.type.bits)
    shifted = (op.read(1 + n, part).to(whole) << part.bits * n for n in range(op.form.operands - 1))
    op.write(0, functools.reduce(operator.or_, shifted))


@instruction("unpack")
def unpack(op: Operation) -> None:
    """`mov` from one wide register to a vector of registers."""
    part, whole = integer(op.type.bits // (op.form.operands - 1)), op.read(-1).bits
    for number in range(op.form.operands - 1):
        op.write(number, (whole >> part.bits * number).to(part))


def _to_integer(value: Value, source: Type, target: Type) -> Value:
    """Convert a whole float. Unlike the CPU's conversion, it saturates."""
    result = where(value <= target.least, target.least, value.to(target))
    result = where(value >= target.most + 1, target.most, result)
    for_nan = 1 << target.bits - 1 if 64 in (source.bits, target.bits) else 0
    return where(reals.is_nan(value), for_nan, result)


def _stays_finite(op: Operation, value: Value) -> Value:
    """Whether a value that is too large for a narrow format becomes its largest number."""
    if op.has("satfinite"):
        return constant(PRED, 1, True)
    toward_zero = {"rz": value != 0, "rm": value > 0, "rp": value < 0}
    return toward_zero.get(op.choice(*ROUNDINGS), value == 0) & (reals.magnitude(value) < math.inf)


def _pack_integers(op: Operation) -> None:
    target, source = op.types[:2]
    high, low = (clamp(op.read(index, source), target).bits.to(U32) for index in (1, 2))
    packed = high << target.bits | low
    op.one_of("sat")
    op.write(0, packed | op.read(3, U32) << 2 * target.bits if target.bits < 16 else packed)


@instruction("cvt")
def convert(op: Operation) -> None:
    if len(op.types) < 2:
        raise Unsupported
    if op.has("pack"):
        return _pack_integers(op)
    target, source = op.types
    if not (source.is_real or target.is_real):
        op.write(0, clamp(op.read(1), target) if op.has("sat") else op.read(1).to(target))
        return None
    flushes = op.has("ftz")
    # Of two sources, the first goes to the high half.
    words = [op.read(index) for index in range(op.form.operands - 1, 0, -1)]
    if source.is_real:
        parts = [part for each in words for part in reals.unpack(each, flushes and source == F32)]
    else:
        # Rounding down must not make 0 negative, as the CPU's way of converting can.
        real = target if target.kind is Kind.FLOAT else F64
        parts = [where(each == 0, 0, each.to(real)) for each in words]
    if rounding := op.choice(*_TO_WHOLE):
        parts = [intrinsic(_TO_WHOLE[rounding], each) for each in parts]
    if not target.is_real:
        op.choice("sat")
        op.write(0, _to_integer(parts[0], source, target))
        return None
    op.choice(*ROUNDINGS)
    parts = [reals.limited(op, each) for each in parts]
    finite = [_stays_finite(op, each) for each in parts] if target.kind is not Kind.FLOAT else None
    op.write(0, reals.pack(parts, target, flushes and target == F32, finite))
    return None
