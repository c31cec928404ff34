"""Operations that move or reinterpret lanes, and change no bits."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from kernelscope.engines.cpu.simd.vector import (
    INDEX,
    REGISTER_FLOATS,
    TARGET_FEATURES,
    Vector,
    are_constants,
    broadcast,
    call_llvm,
    pick,
)


def _transposing_rounds(side: int) -> list[tuple[int, list[int], list[int]]]:
    """For each round: how far apart two rows are, the lanes for the first, and for the second."""
    rounds = []
    for apart in (8, 4) if side == 16 else (4,):  # These swap blocks of 128 bits or more.
        first = [lane + side - apart if lane & apart else lane for lane in range(side)]
        rounds.append((apart, first, [lane + apart for lane in first]))
    first = [start + lane for start in range(0, side, 4) for lane in (0, side, 1, side + 1)]
    return [*rounds, *((apart, first, [lane + 2 for lane in first]) for apart in (2, 1))]


def _transposer(side: int, source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        pointer = context.get_value_type(Vector(source.dtype, side)).as_pointer()

        def addresses(array: Any, value: Any, first: Any, pitch: Any) -> list[Any]:
            data = context.make_array(array)(context, builder, value).data
            offsets = (builder.mul(pitch, pitch.type(row)) for row in range(side))
            places = (builder.add(first, offset) for offset in offsets)
            return [builder.bitcast(builder.gep(data, [place]), pointer) for place in places]

        rows = [builder.load(each, align=1) for each in addresses(source, *values[:3])]
        for apart, *halves in _transposing_rounds(side):
            for row in (row for row in range(side) if not row & apart):
                pair = rows[row], rows[row + apart]
                rows[row], rows[row + apart] = (pick(builder, *pair, lanes) for lanes in halves)
        for row, address in zip(rows, addresses(target, *values[3:]), strict=True):
            builder.store(row, address, align=1)

    return types.none(source, types.intp, types.intp, target, types.intp, types.intp), generate


@intrinsic
def transpose_tile(
    _typing: Any, source: Any, _first: Any, _pitch: Any, target: Any, _to: Any, _to_pitch: Any
) -> Any:
    """Transpose an 8×8 tile from one array to another. Offsets are flat indices."""
    return _transposer(8, source, target)


@intrinsic
def transpose_square(
    _typing: Any, source: Any, _first: Any, _pitch: Any, target: Any, _to: Any, _to_pitch: Any
) -> Any:
    """`transpose_tile` for a square that is REGISTER_FLOATS on each side."""
    return _transposer(REGISTER_FLOATS, source, target)


@intrinsic(prefer_literal=True)
def splat(_typing: Any, scalar: Any, lanes: Any) -> Any:
    """Broadcast a scalar to every lane."""
    if not are_constants(lanes):
        return None
    vector = Vector(types.unliteral(scalar), lanes.literal_value)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return broadcast(context, builder, values[0], scalar, vector)

    return vector(scalar, lanes), generate


@intrinsic(prefer_literal=True)
def every(_typing: Any, vector: Any, first: Any, stride: Any) -> Any:
    """vector[first::stride], such as one channel of interleaved pixels."""
    if not are_constants(first, stride):
        return None
    lanes = range(first.literal_value, vector.lanes, stride.literal_value)

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return pick(builder, values[0], values[0], lanes)

    return Vector(vector.element, len(lanes))(vector, first, stride), generate


@intrinsic
def permuted(_typing: Any, vector: Any, places: Any) -> Any:
    """Shuffle: vector[places], for a vector of lane indices that are all in range."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        if "+avx2" in TARGET_FEATURES and vector == Vector(types.int32, 8):  # LLVM misses this.
            return call_llvm(builder, "llvm.x86.avx2.permd", values[0].type, values)
        if REGISTER_FLOATS == 16 and vector == Vector(types.int32, 16):
            return call_llvm(builder, "llvm.x86.avx512.permvar.si.512", values[0].type, values)
        result = values[0]
        for lane in map(INDEX, range(vector.lanes)):
            picked = builder.extract_element(values[0], builder.extract_element(values[1], lane))
            result = builder.insert_element(result, picked, lane)
        return result

    return vector(vector, places), generate


def _same_bits(vector: Vector, element: Any) -> tuple[Vector, Callable[..., Any]]:
    result = Vector(element, vector.lanes * vector.element.bitwidth // element.bitwidth)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result, generate


@intrinsic
def paired(_typing: Any, vector: Any) -> Any:
    """Reinterpret each pair of adjacent integer lanes as one of twice the width."""
    wider = types.Integer.from_bitwidth(2 * vector.element.bitwidth, vector.element.signed)
    result, generate = _same_bits(vector, wider)
    return result(vector), generate


@intrinsic
def reinterpret(_typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    result, generate = _same_bits(vector, dtype.dtype)
    return result(vector, dtype), generate


@intrinsic
def backwards(_typing: Any, vector: Any) -> Any:
    """vector[::-1]"""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return pick(builder, values[0], values[0], range(vector.lanes)[::-1])

    return vector(vector), generate


@intrinsic
def interleave(_typing: Any, first: Any, second: Any) -> Any:
    """A lane from each vector in turn, such as the two parts of complex numbers."""
    lanes = [lane + half for lane in range(first.lanes) for half in (0, first.lanes)]

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return pick(builder, values[0], values[1], lanes)

    return (Vector(first.element, len(lanes))(first, second), generate) if first == second else None
