"""Arithmetic and comparisons on vectors, beyond the operators."""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from kernelscope.engines.cpu.simd.vector import (
    INDEX,
    PERMUTES_BYTES,
    Vector,
    are_constants,
    broadcast,
    call_llvm,
    common_vector,
    is_float,
    on_x86,
    operands_of,
    pick,
)


@intrinsic
def running_sums(_typing: Any, carried: Any, pair: Any) -> Any:
    """Extend a float prefix sum by the two halves, a and b, of `pair`.

    Returns the vector (carried + a, carried + a + b), and its second half to carry forward.
    """
    result = types.Tuple([pair, carried])

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        lanes, half = range(pair.lanes), carried.lanes
        a, b = (pick(builder, values[1], values[1], part) for part in (lanes[:half], lanes[half:]))
        # This order keeps the loop-carried dependency to one addition.
        first, second = builder.fadd(values[0], a), builder.fadd(values[0], builder.fadd(a, b))
        return context.make_tuple(builder, result, [pick(builder, first, second, lanes), second])

    return result(carried, pair), generate


def _compared(builder: Any, vector: Vector, comparison: str, left: Any, right: Any) -> Any:
    if is_float(vector):
        return builder.fcmp_ordered(comparison, left, right)
    compare = builder.icmp_signed if vector.element.signed else builder.icmp_unsigned
    return compare(comparison, left, right)


@intrinsic
def bits_within(_typing: Any, vector: Any, low: Any, high: Any) -> Any:
    """A `uint64` whose bit n says whether low ≤ lane n ≤ high."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        least = broadcast(context, builder, values[1], low, vector)
        greatest = broadcast(context, builder, values[2], high, vector)
        lanes = builder.and_(
            _compared(builder, vector, ">=", values[0], least),
            _compared(builder, vector, "<=", values[0], greatest),
        )
        return builder.zext(builder.bitcast(lanes, ir.IntType(vector.lanes)), ir.IntType(64))

    return types.uint64(vector, low, high), generate


def _selector(comparison: str, first: Any, second: Any) -> Any:
    vector = common_vector(first, second)
    if vector is None:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = operands_of(context, builder, signature, values)
        return builder.select(_compared(builder, vector, comparison, left, right), left, right)

    return vector(first, second), generate


@intrinsic
def minimum(_typing: Any, first: Any, second: Any) -> Any:
    """The lesser in each lane, and `second` where either is NaN."""
    return _selector("<", first, second)


@intrinsic
def maximum(_typing: Any, first: Any, second: Any) -> Any:
    """The greater in each lane, and `second` where either is NaN."""
    return _selector(">", first, second)


@intrinsic
def multiply_add(_typing: Any, first: Any, second: Any, addend: Any) -> Any:
    """first × second + addend, fused where the processor can."""
    vector = common_vector(first, second, addend)
    if vector is None or not is_float(vector):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lowered = context.get_value_type(vector)
        name = f"llvm.fmuladd.v{vector.lanes}f{vector.element.bitwidth}"
        return call_llvm(builder, name, lowered, operands_of(context, builder, signature, values))

    return vector(first, second, addend), generate


@intrinsic
def where_less(_typing: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    """`then` in each lane where first < second, and `otherwise` in the rest."""
    vector = common_vector(first, second, then, otherwise)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, *choices = operands_of(context, builder, signature, values)
        return builder.select(_compared(builder, signature.return_type, "<", left, right), *choices)

    return vector and (vector(first, second, then, otherwise), generate)


@intrinsic
def convert(_typing: Any, vector: Any, dtype: Any) -> Any:
    """Cast each lane to another type. A float is truncated, and must be in the type's range."""
    old, result = vector.element, Vector(dtype.dtype, vector.lanes)
    new, is_wider = result.element, result.element.bitwidth > vector.element.bitwidth

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        lowered, words = context.get_value_type(result), ir.VectorType(INDEX, vector.lanes)
        if old.bitwidth == new.bitwidth and is_float(vector) == is_float(result):
            return values[0]
        if is_float(vector) and is_float(result):
            return (builder.fpext if is_wider else builder.fptrunc)(values[0], lowered)
        if is_float(vector) and new.bitwidth < 32:  # Processors convert to 32 bits at least.
            return builder.trunc(builder.fptosi(values[0], words), lowered)
        if is_float(vector):
            return (builder.fptosi if new.signed else builder.fptoui)(values[0], lowered)
        if is_float(result):
            return (builder.sitofp if old.signed else builder.uitofp)(values[0], lowered)
        widen = builder.sext if old.signed else builder.zext
        return (widen if is_wider else builder.trunc)(values[0], lowered)

    return result(vector, dtype), generate


@intrinsic
def multiply_high(_typing: Any, first: Any, second: Any) -> Any:
    """(first × second) >> 16 for `uint16` lanes: the product with a fixed-point fraction."""
    vector = common_vector(first, second)
    if vector is None or vector.element != types.uint16:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = operands_of(context, builder, signature, values)
        # LLVM misses this instruction once it has hoisted a factor's widening out of a loop.
        if found := on_x86(builder, "pmulhu.w", operands, operands[0].type.element):
            return found
        wide = ir.VectorType(INDEX, vector.lanes)
        product = builder.mul(*(builder.zext(each, wide) for each in operands))
        return builder.trunc(builder.lshr(product, wide([16] * vector.lanes)), operands[0].type)

    return vector(first, second), generate


@intrinsic(prefer_literal=True)
def weigh_triples(_typing: Any, vector: Any, first: Any, second: Any, third: Any) -> Any:
    """The weighted sum of each three `uint8` lanes, as `uint16`. The weights add up to 127 at most.

    This is quick only where PERMUTES_BYTES.
    """
    if not are_constants(first, second, third) or vector.element != types.uint8:
        return None
    result = Vector(types.uint16, vector.lanes // 3)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        wide = context.get_value_type(result)

        def weigh_pairs(start: int, *weights: int) -> Any:
            lanes = [3 * at + start + step for at in range(result.lanes) for step in range(2)]
            pairs = pick(builder, values[0], values[0], lanes)
            if PERMUTES_BYTES and result.lanes % 32 == 0:
                factors = pairs.type(list(weights) * result.lanes)
                if found := on_x86(builder, "pmaddubs.w", [pairs, factors], wide.element):
                    return found
            halves = (pick(builder, pairs, pairs, range(at, len(lanes), 2)) for at in range(2))
            products = (
                builder.mul(builder.zext(half, wide), wide([weight] * result.lanes))
                for half, weight in zip(halves, weights, strict=True)
            )
            return builder.add(*products)

        a, b, c = (each.literal_value for each in (first, second, third))
        return builder.add(weigh_pairs(0, a, b), weigh_pairs(1, 0, c))

    return result(vector, first, second, third), generate


@intrinsic
def ones_in_lanes(_typing: Any, vector: Any) -> Any:
    """Count the set bits of each integer lane. This is quick only where PERMUTES_BYTES."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        name = f"llvm.ctpop.v{vector.lanes}i{vector.element.bitwidth}"
        return call_llvm(builder, name, values[0].type, values)

    return None if is_float(vector) else (vector(vector), generate)


@intrinsic
def square_root(_typing: Any, vector: Any) -> Any:
    """The square root of each lane of floats."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        name = f"llvm.sqrt.v{vector.lanes}f{vector.element.bitwidth}"
        return call_llvm(builder, name, values[0].type, values)

    return (vector(vector), generate) if is_float(vector) else None


@intrinsic
def sad(_typing: Any, first: Any, second: Any) -> Any:
    """Σ |first − second| over each eight of 32 or 64 `uint8` lanes, as `uint64`."""
    if first != second or first not in (Vector(types.uint8, 32), Vector(types.uint8, 64)):
        return None
    result = Vector(types.uint64, first.lanes // 8)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        wide = context.get_value_type(result)
        # LLVM finds this instruction only in a whole reduction.
        if found := on_x86(builder, "psad.bw", values, wide.element):
            return found
        is_less = builder.icmp_unsigned("<", *values)
        gaps = builder.select(is_less, builder.sub(*values[::-1]), builder.sub(*values))
        eighths = (pick(builder, gaps, gaps, range(lane, first.lanes, 8)) for lane in range(8))
        return functools.reduce(builder.add, (builder.zext(each, wide) for each in eighths))

    return result(first, second), generate
