"""Floating-point arithmetic.

Directed rounding is set by `set_rounding` steps round an instruction. An approximate instruction
gives a result within PTX's bound, but not the hardware's own last bits.
"""

import math
import operator
from collections.abc import Callable

from kernelscope.engines.cuda.ptx import codegen
from kernelscope.engines.cuda.ptx.codegen import Value, constant, intrinsic, per_lane, where
from kernelscope.engines.cuda.ptx.handler import Operation, float_instruction, instruction
from kernelscope.engines.cuda.ptx.instructions import reals
from kernelscope.engines.cuda.ptx.instructions.reals import is_nan, magnitude
from kernelscope.engines.cuda.ptx.syntax import Unsupported
from kernelscope.engines.cuda.ptx.types import F32, F64, S32, U64, Kind

ROUNDINGS = "rz", "rn", "rp", "rm"
"""In the order of LLVM's numbers for them."""


@instruction("set_rounding")
def set_rounding(op: Operation) -> None:
    mode = constant(S32, ROUNDINGS.index(op.one_of(*ROUNDINGS)))
    codegen.external("llvm.set.rounding", None, mode)


def _apply(op: Operation, compute: Callable[..., Value], operands: int) -> None:
    flushes = op.has("ftz")
    columns = (reals.unpack(op.read(1 + number), flushes) for number in range(operands))
    results = [reals.limited(op, compute(*each)) for each in zip(*columns, strict=True)]
    op.write(0, reals.pack(results, op.type, flushes))


def _accept_rounding(op: Operation, *approximations: str) -> str:
    return op.choice(*(ROUNDINGS if op.type.kind is Kind.FLOAT else ["rn"]), *approximations)


@float_instruction("add", "sub", "mul")
def arithmetic(op: Operation) -> None:
    _accept_rounding(op)
    _apply(op, getattr(operator, op.name), 2)


def _fused_in_float64(first: Value, second: Value, addend: Value) -> Value:
    """For narrow formats. An inexact sum is rounded to odd, so that rounding it again is safe."""
    product = first * second
    total = product + addend
    from_addend = total - product
    error = (product - (total - from_addend)) + (addend - from_addend)
    bits = total.bits - (reals.is_negative(error) ^ reals.is_negative(total)).to(U64)
    return where((error < 0) | (error > 0), (bits | 1).view(F64), total)


@float_instruction("fma", "mad")
def fused(op: Operation) -> None:
    _accept_rounding(op)
    is_narrow = op.type.kind is Kind.NARROW_FLOAT
    _apply(op, _fused_in_float64 if is_narrow else lambda *each: intrinsic("fma", *each), 3)


@float_instruction("div")
def divide(op: Operation) -> None:
    if _accept_rounding(op, "approx", "full") == "approx":
        # It multiplies by a reciprocal, which is flushed to zero for so large a divisor.
        _apply(op, lambda a, b: a / where(magnitude(b) > 2.0**126, b * math.inf, b), 2)
    else:
        _apply(op, operator.truediv, 2)


_ROOTS: dict[str, Callable[[Value], Value]] = {
    "rcp": lambda value: value.like(1) / value,
    "sqrt": lambda value: intrinsic("sqrt", value),
    "rsqrt": lambda value: value.like(1) / intrinsic("sqrt", value),
}


@float_instruction(*_ROOTS)
def root_or_reciprocal(op: Operation) -> None:
    _accept_rounding(op, "approx")
    _apply(op, _ROOTS[op.name], 1)


def _from_c_library(op: Operation, name: str, *vectors: Value) -> Value:
    def compute(*values: Value) -> Value:
        return codegen.external(name, F64, *(each.to(F64) for each in values)).to(values[0].type)

    return per_lane(op.mask, vectors[0].type, compute, *vectors)


def _exp2(value: Value) -> Value:
    """2 to the power of a float32, within one unit in the last place. Filters use it heavily."""
    value = where(value < -160, -160, where(value > 160, 160, value))
    whole = intrinsic("rint", value)
    fraction, power = value - whole, value.like(0)
    for degree in range(7, -1, -1):
        coefficient = math.log(2) ** degree / math.factorial(degree)
        power = intrinsic("fmuladd", power, fraction, coefficient)
    exponent = where(is_nan(whole), 0, whole).to(S32)
    # Two factors, since one could not reach the subnormal numbers or infinity.
    for half in exponent >> 1, exponent - (exponent >> 1):
        power *= (half + 127 << 23).view(F32)
    return power


_C_NAMES = {"ex2": "exp2", "lg2": "log2", "sin": "sin", "cos": "cos", "tanh": "tanh"}


@float_instruction(*_C_NAMES)
def transcendental(op: Operation) -> None:
    op.one_of("approx")
    if op.name == "ex2" and op.type == F32:
        _apply(op, _exp2, 1)
    else:
        _apply(op, lambda value: _from_c_library(op, _C_NAMES[op.name], value), 1)


C_FUNCTIONS = {
    **dict.fromkeys(("acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "cos", "cosh"), 1),
    **dict.fromkeys(("erf", "erfc", "exp", "exp2", "expm1", "lgamma", "log", "log10", "log1p"), 1),
    **dict.fromkeys(("log2", "round", "sin", "sinh", "tan", "tanh", "tgamma"), 1),
    **dict.fromkeys(("atan2", "fdim", "fmod", "hypot", "pow", "remainder"), 2),
}
"""The functions that `libm` offers, with the number of arguments that each takes."""


@float_instruction("libm")
def c_function(op: Operation) -> None:
    """Not PTX: it stands in for NVIDIA's maths library where that is not installed."""
    name = op.one_of(*C_FUNCTIONS)
    _apply(op, lambda *values: _from_c_library(op, name, *values), C_FUNCTIONS[name])


@float_instruction("abs", "neg")
def change_sign(op: Operation) -> None:
    _apply(op, magnitude if op.name == "abs" else operator.neg, 1)


@float_instruction("copysign")
def copy_sign(op: Operation) -> None:
    if op.type.kind is not Kind.FLOAT:
        raise Unsupported
    op.write(0, intrinsic("copysign", op.read(2), op.read(1)))


@float_instruction("min", "max")
def extreme(op: Operation) -> None:
    """A NaN loses to a number, unless `.NaN` is given, and −0 is less than +0."""

    def compute(first: Value, second: Value) -> Value:
        is_less = (first < second) | ((first == second) & reals.is_negative(first))
        result = where(is_less if op.name == "min" else ~is_less, first, second)
        if op.has("NaN"):
            return where(is_nan(first) | is_nan(second), math.nan, result)
        return where(is_nan(first), second, where(is_nan(second), first, result))

    _apply(op, compute, 2)


@float_instruction("testp")
def classify(op: Operation) -> None:
    value = op.read(1)
    is_finite, is_subnormal = magnitude(value) < math.inf, reals.flushed(value).bits != value.bits
    classes = {
        "finite": is_finite,
        "infinite": magnitude(value) == math.inf,
        "number": ~is_nan(value),
        "notanumber": is_nan(value),
        "normal": is_finite & ~is_subnormal,
        "subnormal": is_subnormal,
    }
    op.write(0, classes[op.one_of(*classes)])
