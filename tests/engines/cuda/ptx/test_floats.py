"""Floating-point instructions, against NumPy and exact fractions."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ptx_support import assert_same, dtype_of, execute, values, wrapped

SEEDS = st.integers(0, 2**31)
FLOATS = ["f16", "f32", "f64"]
TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def operands(type, seed, count):
    return [values(dtype_of(type), [seed, number]) for number in range(count)]


def rounded(exact, dtype, mode):
    """A fraction as the nearest float, or the next one in a direction."""
    guess = dtype.type(float(exact))
    near = [np.nextafter(guess, dtype.type(end)) for end in (-np.inf, guess, np.inf)]
    error = lambda each: Fraction(float(each)) - exact  # noqa: E731
    if mode == "rn":
        return min(near, key=lambda each: (abs(error(each)), each.view(f"u{dtype.itemsize}") % 2))
    if mode == "rm" or (mode == "rz" and exact > 0):
        return max(each for each in near if error(each) <= 0)
    return min(each for each in near if error(each) >= 0)


@pytest.mark.parametrize("type", FLOATS)
@given(seed=SEEDS)
def test_arithmetic(type, seed):
    a, b = operands(type, seed, 2)
    results = {"add": a + b, "sub": a - b, "mul": a * b} | ({} if type == "f16" else {"div": a / b})
    for name, expected in results.items():
        assert_same(execute(f"{name}.rn.{type} d, a, b", a.dtype, a, b), expected)
    assert_same(execute(f"abs.{type} d, a; neg.{type} d, d", a.dtype, a), -abs(a))
    for name, choose in ("min", min), ("max", max):
        pairs = ([each for each in pair if each == each] for pair in zip(a, b, strict=True))
        chosen = [choose(e, key=lambda x: (x, math.copysign(1, x)), default=np.nan) for e in pairs]
        assert_same(execute(f"{name}.{type} d, a, b", a.dtype, a, b), np.array(chosen, a.dtype))
    if type != "f16":
        assert_same(execute(f"sqrt.rn.{type} d, a", a.dtype, a), np.sqrt(a))
        assert_same(execute(f"copysign.{type} d, a, b", a.dtype, a, b), np.copysign(b, a))


@pytest.mark.parametrize(
    ("type", "mode"),
    [("f16", "rn"), *((t, m) for t in FLOATS[1:] for m in ("rn", "rz", "rm", "rp"))],
)
@settings(max_examples=5)
@given(seed=SEEDS)
def test_one_rounding_in_each_direction(type, mode, seed):
    a, b, c = np.random.default_rng(seed).normal(0, 9, (3, 70)).astype(dtype := dtype_of(type))
    for body, compute in {
        f"fma.{mode}.{type} d, a, b, c": lambda a, b, c: a * b + c,
        f"mul.{mode}.{type} d, a, b": lambda a, b, c: a * b,
        f"add.{mode}.{type} d, a, b": lambda a, b, c: a + b,
    }.items():
        exact = map(compute, *(map(Fraction, each.tolist()) for each in (a, b, c)))
        assert execute(body, dtype, a, b, c).tolist() == [rounded(e, dtype, mode) for e in exact]
    assert np.float64(1) + 2.0**-60 == 1 == np.float64(1) - 2.0**-60  # The mode is put back.


@pytest.mark.parametrize("mode", ["rn", "rz", "rm", "rp"])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("f64", "f32"),
        ("f32", "f16"),
        ("f64", "f16"),
        ("s32", "f32"),
        ("u64", "f32"),
        ("u64", "f64"),
    ],
)
@settings(max_examples=5)
@given(seed=SEEDS)
def test_conversions_to_floats_round(mode, source, target, seed):
    (a,), dtype = operands(source, seed, 1), dtype_of(target)
    a = a[abs(a.astype("f8")) < float(np.finfo(dtype).max) / 2]
    expected = [rounded(Fraction(each), dtype, mode) for each in a.tolist()]
    assert execute(f"cvt.{mode}.{target}.{source} d, a", dtype, a).tolist() == expected


@given(SEEDS)
def test_half_precision_and_bfloat16(seed):
    (a,), (pairs, others) = operands("f32", seed, 1), operands("f16", seed, 2)
    assert_same(execute("cvt.rn.f16.f32 d, a", "f2", a), a.astype("f2"))
    assert_same(execute("cvt.f32.f16 d, a", "f4", pairs), pairs.astype("f4"))
    both = execute("mul.f16x2 d, a, b", "u4", pairs.view("u4"), others.view("u4"))
    assert_same(both.view("f2"), pairs * others)
    bits = a[a == a].view("u4")
    nearest = (bits + 0x7FFF + (bits >> 16 & 1) >> 16).astype("u2")
    assert_same(execute("cvt.rn.bf16.f32 d, a", "u2", bits), nearest)


def test_a_fused_bfloat16_is_not_rounded_twice():
    # 1.5 × (1 + 2⁻⁷) lies half-way between two values, so the tiny addend decides.
    a, b, c = np.uint16([[0x3FC0] * 2, [0x3F81] * 2, [0x0080, 0x8080]])
    assert execute("fma.rn.bf16 d, a, b, c", "u2", a, b, c).tolist() == [0x3FC2, 0x3FC1]


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize("target", ["u16", "s32", "u32", "s64", "u64"])
@settings(max_examples=5)
@given(seed=SEEDS)
def test_conversions_to_integers_saturate(source, target, seed):
    (a,), limits = operands(source, seed, 1), np.iinfo(dtype_of(target))
    for_nan = 2 ** (limits.bits - 1) if "64" in source + target else 0
    for mode, whole in TO_WHOLE.items():
        exact = [
            min(max(e, limits.min), limits.max) if e == e else for_nan for e in whole(a).tolist()
        ]
        found = execute(f"cvt.{mode}.{target}.{source} d, a", limits.dtype, a)
        assert_same(found, wrapped(exact, limits.dtype))


@given(SEEDS)
def test_flushing_saturation_and_the_canonical_nan(seed):
    a, b = operands("f32", seed, 2)
    flushed = lambda x: np.where(abs(x) < np.finfo("f4").tiny, np.copysign(0, x), x)  # noqa: E731
    assert_same(execute("mul.ftz.f32 d, a, b", "f4", a, b), flushed(flushed(a) * flushed(b)))
    assert (execute("add.sat.f32 d, a, b", "f4", a, b) == np.nan_to_num(a + b).clip(0, 1)).all()
    assert (execute("add.f32 d, a, b", "u4", a, b)[np.isnan(a + b)] == 0x7FFFFFFF).all()


@pytest.mark.parametrize("type", FLOATS)
@given(seed=SEEDS)
def test_comparisons_with_nan(type, seed):
    a, b = operands(type, seed, 2)
    unordered = np.isnan(a) | np.isnan(b)
    results = {"nan": unordered, "num": ~unordered}
    for name in "eq", "ne", "lt", "le", "gt", "ge":
        outcome = getattr(operator, name)(a, b)
        results |= {name: outcome & ~unordered, f"{name}u": outcome | unordered}
    for name, expected in results.items():
        found = execute(f"setp.{name}.{type} p, a, b; selp.u32 d, 1, 0, p", "u4", a, b)
        assert_same(found, expected.astype("u4"))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        *(("ex2", np.exp2), ("lg2", np.log2), ("sin", np.sin), ("cos", np.cos), ("tanh", np.tanh)),
        *(("rcp", np.reciprocal), ("rsqrt", lambda x: 1 / np.sqrt(x))),
    ],
)
@given(seed=SEEDS)
def test_approximations_are_within_two_units(name, function, seed):
    (a,) = operands("f32", seed, 1)
    expected = function(a.astype("f8")).astype("f4")
    np.testing.assert_array_max_ulp(execute(f"{name}.approx.f32 d, a", "f4", a), expected, 2)
