"""Integer and bit instructions, against NumPy and Python's exact integers."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ptx_support import assert_same, dtype_of, execute, values, wrapped

SEEDS = st.integers(0, 2**31)
INTEGERS = ["s16", "u16", "s32", "u32", "s64", "u64"]


def operands(type, seed, count):
    return [values(dtype_of(type), [seed, number]) for number in range(count)]


def holds(body, result, expected, *sources):
    exact = map(expected, *(each.tolist() for each in sources))
    assert_same(execute(body, dtype_of(result), *sources), wrapped(exact, dtype_of(result)))


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("type", INTEGERS)
@given(seed=SEEDS)
def test_arithmetic_wraps(type, seed):
    a, b, c = operands(type, seed, 3)
    for name, expected in {
        "add": a + b,
        "sub": a - b,
        "mul.lo": a * b,
        "min": np.minimum(a, b),
        "max": np.maximum(a, b),
    }.items():
        assert_same(execute(f"{name}.{type} d, a, b", a.dtype, a, b), expected)
    bits = int(type[1:])
    holds(f"mul.hi.{type} d, a, b", type, lambda a, b: a * b >> bits, a, b)
    holds(f"mad.hi.{type} d, a, b, c", type, lambda a, b, c: (a * b >> bits) + c, a, b, c)
    holds(f"sad.{type} d, a, b, c", type, lambda a, b, c: abs(a - b) + c, a, b, c)
    holds(f"div.{type} d, a, b", type, lambda a, b: quotient(a, b) if b else -1, a, b)
    holds(f"rem.{type} d, a, b", type, lambda a, b: a - b * quotient(a, b) if b else -1, a, b)
    if bits < 64:
        holds(f"mul.wide.{type} d, a, b", f"{type[0]}{2 * bits}", operator.mul, a, b)
    if type[0] == "s":
        assert_same(execute(f"abs.{type} d, a; neg.{type} d, d", a.dtype, a), -abs(a))


@given(SEEDS)
def test_saturation_and_carries(seed):
    a, b = operands("s32", seed, 2)
    holds("add.sat.s32 d, a, b", "s32", lambda a, b: min(max(a + b, -(2**31)), 2**31 - 1), a, b)
    a, b = operands("u64", seed, 2)
    for name, expected in ("add", a + b), ("sub", a - b):
        halves = f"{name}.cc.u32 r0, r0, r2; {name}c.u32 r1, r1, r3"
        body = f"mov.b64 {{r0, r1}}, a; mov.b64 {{r2, r3}}, b; {halves}; mov.b64 d, {{r0, r1}};"
        assert_same(execute(body, a.dtype, a, b), expected)


@pytest.mark.parametrize("type", INTEGERS)
@given(seed=SEEDS)
def test_comparisons_and_selection(type, seed):
    a, b = operands(type, seed, 2)
    for name in "eq", "ne", "lt", "le", "gt", "ge":
        body = f"setp.{name}.{type} p|q, a, b; selp.u32 d, 7, 0, p; @q add.u32 d, d, 2"
        expected = np.where(getattr(operator, name)(a, b), 7, 2).astype("u4")
        assert_same(execute(body, "u4", a, b), expected)


@pytest.mark.parametrize("bits", [32, 64])
@given(seed=SEEDS)
def test_bits(bits, seed):
    (a, b), (count, length) = operands(f"u{bits}", seed, 2), operands("u32", seed + 1, 2)
    signed, type = a.view(dtype_of(f"s{bits}")), f"u{bits}"
    for name, expected in ("and", a & b), ("or", a | b), ("xor", a ^ b):
        assert_same(execute(f"{name}.b{bits} d, a, b", a.dtype, a, b), expected)
    assert_same(execute(f"popc.b{bits} d, a", "u4", a), np.bitwise_count(a).astype("u4"))
    holds(f"clz.b{bits} d, a", "u32", lambda a: bits - a.bit_length(), a)
    holds(f"bfind.{type} d, a", "u32", lambda a: a.bit_length() - 1, a)
    holds(f"brev.b{bits} d, a", type, lambda a: int(f"{a:0{bits}b}"[::-1], 2), a)
    holds(f"shl.b{bits} d, a, b", type, lambda a, n: a << min(n, bits), a, count)
    holds(f"shr.{type} d, a, b", type, operator.rshift, a, count)
    holds(f"shr.s{bits} d, a, b", type, operator.rshift, signed, count)

    def field(a, start, length):
        return a >> start % 256 & 2 ** (length % 256) - 1

    def signed_field(a, start, length):
        value, length = field(a, start, length), length % 256
        return value - (value >> length - 1 << length) if length else 0

    def inserted(a, b, start, length):
        return b ^ (field(b, start, length) ^ field(a, 0, length)) << start % 256

    holds(f"bfe.{type} d, a, b, c", type, field, a, count, length)
    holds(f"bfe.s{bits} d, a, b, c", type, signed_field, signed, count, length)
    holds(f"bfi.b{bits} d, a, b, c, e", type, inserted, a, b, count, length)


@given(SEEDS)
def test_bytes_within_words(seed):
    a, b, c = operands("u32", seed, 3)
    left, right = (each.view("u1").reshape(-1, 4).astype("i8") for each in (a, b))
    words = lambda bytes: bytes.astype("u1").view("u4")[:, 0]  # noqa: E731
    for body, expected in {
        "vabsdiff4.u32.u32.u32.add d, a, b, c": c + abs(left - right).sum(axis=1).astype("u4"),
        "vadd4.u32.u32.u32.sat d, a, b, c": words(np.minimum(left + right, 255)),
        "vavrg4.u32.u32.u32 d, a, b, c": words((left + right + 1) // 2),
        "dp4a.u32.s32 d, a, b, c": c + (left * right.astype("i1")).sum(axis=1).astype("u4"),
        "prmt.b32 d, a, b, 0x4703": words(np.hstack([left, right])[:, [3, 0, 7, 4]].copy()),
        "lop3.b32 d, a, b, c, 0xCA": a & b | ~a & c,
    }.items():
        assert_same(execute(body, "u4", a, b, c), expected)
    holds("shf.r.wrap.b32 d, a, b, c", "u32", lambda a, b, n: (b << 32 | a) >> n % 32, a, b, c)


@pytest.mark.parametrize("source", ["s8", "u8", "s32", "u32", "s64", "u64"])
@pytest.mark.parametrize("target", ["s8", "u16", "s32", "u64"])
@given(seed=SEEDS)
def test_conversions(source, target, seed):
    (a,), limits = operands(source, seed, 1), np.iinfo(dtype_of(target))
    assert_same(execute(f"cvt.{target}.{source} d, a", limits.dtype, a), a.astype(limits.dtype))
    holds(
        f"cvt.sat.{target}.{source} d, a", target, lambda a: min(max(a, limits.min), limits.max), a
    )
