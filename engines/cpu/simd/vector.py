"""The vector type and its operators, and what the processor offers."""

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from kernelscope.engines.cpu.numba_compat import cpu_and_features

INDEX = ir.IntType(32)

TARGET, _features = cpu_and_features()
TARGET_FEATURES: list[str] = _features.split(",")
"""What numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can narrow."""
REGISTER_FLOATS = 16 if "+avx512f" in TARGET_FEATURES else 8
PERMUTES_BYTES = "+avx512vbmi" in TARGET_FEATURES
"""Whether one instruction can pick any bytes from two registers."""
_X86_REGISTERS = (
    ("+avx512bw", 512, "llvm.x86.avx512.{}.512"),
    ("+avx2", 256, "llvm.x86.avx2.{}"),
    ("+sse2", 128, "llvm.x86.sse2.{}"),
)


class Vector(types.Type):  # type: ignore[misc]
    """The numba type of a SIMD vector: an element type and a number of lanes."""

    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"{element}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    """Represents a `Vector` as an LLVM vector."""

    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def is_float(vector: Vector) -> bool:
    return isinstance(vector.element, types.Float)


def are_constants(*arguments: Any) -> bool:
    return all(isinstance(each, types.IntegerLiteral) for each in arguments)


def pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(INDEX, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, mask)


def call_llvm(builder: Any, name: str, result: Any, values: Any) -> Any:
    function_type = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def on_x86(builder: Any, instruction: str, values: Any, element: Any) -> Any:
    """Apply an x86 integer instruction a register at a time. None where no register size fits."""
    lanes, lane_bits = values[0].type.count, values[0].type.element.width
    for feature, bits, name in _X86_REGISTERS:
        count, rest = divmod(lanes * lane_bits, bits)
        if feature in TARGET_FEATURES and not rest and count.bit_count() == 1:
            result, parts = ir.VectorType(element, bits // element.width), []
            for first in range(0, lanes, lanes // count):
                own = [pick(builder, v, v, range(first, first + lanes // count)) for v in values]
                parts.append(call_llvm(builder, name.format(instruction), result, own))
            while len(parts) > 1:
                both = range(2 * parts[0].type.count)
                parts = [
                    pick(builder, parts[at], parts[at + 1], both) for at in range(0, len(parts), 2)
                ]
            return parts[0]
    return None


def broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, given, vector.element)
    first_lane = builder.insert_element(blank, scalar, INDEX(0))
    return pick(builder, first_lane, blank, [0] * vector.lanes)


def operands_of(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    pairs = zip(values, signature.args, strict=True)
    return [broadcast(context, builder, *pair, signature.return_type) for pair in pairs]


def common_vector(*operands: Any) -> Vector | None:
    vectors = {each for each in operands if isinstance(each, Vector)}
    numeric = all(isinstance(each, Vector | types.Number) for each in operands)
    return vectors.pop() if numeric and len(vectors) == 1 else None


def _define_operator(
    name: str, floating: str | None, signed: str | None, unsigned: str | None
) -> None:
    def instruction(vector: Vector) -> str | None:
        return floating if is_float(vector) else signed if vector.element.signed else unsigned

    def generic(_template: Any, operands: Any, _keywords: Any) -> Any:
        vector = common_vector(*operands)
        return vector(*operands) if vector and instruction(vector) else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit = getattr(builder, str(instruction(signature.return_type)))
        return emit(*operands_of(context, builder, signature, values))

    for function in getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__"):
        infer_global(function)(type("VectorOperator", (AbstractTemplate,), {"generic": generic}))
        for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(function, *pair)(generate)


_define_operator("add", "fadd", "add", "add")
_define_operator("sub", "fsub", "sub", "sub")
_define_operator("mul", "fmul", "mul", "mul")
_define_operator("truediv", "fdiv", None, None)
_define_operator("floordiv", None, None, "udiv")
_define_operator("lshift", None, "shl", "shl")
_define_operator("rshift", None, "ashr", "lshr")
_define_operator("and", None, "and_", "and_")
