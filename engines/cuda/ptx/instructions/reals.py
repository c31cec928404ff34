"""Reads and writes floating-point operands, with flushing, saturation and the narrow formats.

A narrow format, such as half precision, is computed in float64 and rounded once.
"""

import functools
import math
import operator
from typing import NamedTuple

from kernelscope.engines.cuda.ptx.codegen import Value, intrinsic, maximum, where
from kernelscope.engines.cuda.ptx.handler import Operation
from kernelscope.engines.cuda.ptx.types import F32, F64, U64, Kind, Type

_F64_FRACTION, _F64_BIAS = 52, 1023
_EXPONENT_MASKS = {F32: 0xFF << 23, F64: 0x7FF << _F64_FRACTION}
_CANONICAL_NAN = 0x7FFFFFFF


class Format(NamedTuple):
    """A narrow floating-point format, by its bits."""

    exponent: int
    fraction: int
    has_infinity: bool = True

    @property
    def bits(self) -> int:
        return 1 + self.exponent + self.fraction

    @property
    def bias(self) -> int:
        return (1 << self.exponent - 1) - 1

    @property
    def nan(self) -> int:
        return (1 << self.bits - 1) - 1

    @property
    def first_special(self) -> int:
        """The lowest code that is not a finite number."""
        return self.nan >> self.fraction << self.fraction if self.has_infinity else self.nan


_FORMATS = {
    "f16": Format(5, 10),
    "bf16": Format(8, 7),
    "e4m3": Format(4, 3, has_infinity=False),
    "e5m2": Format(5, 2),
}


def format_of(type: Type) -> Format:
    return _FORMATS[type.name.removesuffix("x2")]


def is_nan(value: Value) -> Value:
    return value != value


def magnitude(value: Value) -> Value:
    return intrinsic("fabs", value)


def is_negative(value: Value) -> Value:
    """Whether the sign bit is set, as it is for −0."""
    return value.bits >> value.type.bits - 1 != 0


def flushed(value: Value) -> Value:
    """A subnormal number becomes a zero of the same sign."""
    bits, sign = value.bits, 1 << value.type.bits - 1
    return where(bits & _EXPONENT_MASKS[value.type] == 0, bits & sign, bits).view(value.type)


def _flushed_code(code: Value, form: Format) -> Value:
    return where(code & form.nan < 1 << form.fraction, code & form.nan + 1, code)


def _decoded(code: Value, form: Format) -> Value:
    unsigned = code & form.nan
    # With the fields in a float64's places, only the bias is wrong, for subnormals too.
    value = (unsigned << _F64_FRACTION - form.fraction).view(F64) * 2.0 ** (_F64_BIAS - form.bias)
    if form.has_infinity:
        value = where(unsigned == form.first_special, math.inf, value)
    value = where(unsigned >= form.first_special + form.has_infinity, math.nan, value)
    return where(code & form.nan + 1 != 0, -value, value)


def _encoded(value: Value, form: Format, stays_finite: Value | None) -> Value:
    """Round a float64 in the current rounding mode. Where it overflows, it may stay finite."""
    exponent = maximum(value.bits >> _F64_FRACTION & 0x7FF, _F64_BIAS + 1 - form.bias)
    step = (exponent - form.fraction << _F64_FRACTION).view(F64)
    rounded = magnitude(intrinsic("rint", value / step) * step)
    code = (rounded * 2.0 ** (form.bias - _F64_BIAS)).bits >> _F64_FRACTION - form.fraction
    overflow = code.like(form.first_special)
    if stays_finite is not None:
        overflow -= stays_finite.to(U64)
    code = where(code < form.first_special, code, overflow)
    return where(is_nan(value), form.nan, code | is_negative(value).to(U64) << form.bits - 1)


def unpack(word: Value, flushes: bool = False) -> list[Value]:
    """The numbers in a register, the low one first. Those of a narrow format come as float64."""
    if word.type.kind is Kind.FLOAT:
        return [flushed(word) if flushes else word]
    form = format_of(word.type)
    codes = [word.to(U64) >> shift for shift in range(0, word.type.bits, form.bits)]
    return [_decoded(_flushed_code(each, form) if flushes else each, form) for each in codes]


def pack(
    parts: list[Value], type: Type, flushes: bool = False, stays_finite: list[Value] | None = None
) -> Value:
    """The register that holds these numbers. As on a GPU, a NaN under 64 bits is all ones."""
    if type.kind is Kind.FLOAT:
        (value,) = (flushed(each.to(type)) if flushes else each.to(type) for each in parts)
        return where(is_nan(value), _CANONICAL_NAN, value.bits).view(F32) if type == F32 else value
    form = format_of(type)
    codes = [
        _encoded(each.to(F64), form, stays_finite[number] if stays_finite else None)
        for number, each in enumerate(parts)
    ]
    codes = [_flushed_code(each, form) if flushes else each for each in codes]
    return functools.reduce(operator.or_, (c << form.bits * n for n, c in enumerate(codes))).to(
        type
    )


def limited(op: Operation, value: Value) -> Value:
    """Apply `.sat`, which clamps to 0…1 and makes NaN 0, or `.relu`, which keeps NaN."""
    if op.has("sat"):
        return where(value > 0, where(value < 1, value, 1), 0)
    return where(value <= 0, 0, value) if op.has("relu") else value
