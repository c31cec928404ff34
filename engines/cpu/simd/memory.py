"""Loads, stores and prefetches of vectors."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from kernelscope.engines.core.image import Array
from kernelscope.engines.cpu.decorators import inline
from kernelscope.engines.cpu.simd.vector import INDEX, Vector, are_constants, call_llvm

LINE = 64
"""The bytes in a cache line."""
STREAMING_BYTES = 16 * 2**20
"""The output size above which non-temporal stores pay."""


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Vector) -> Any:
    """A pointer to the vector at array[index]. The index is an integer, or one per axis."""
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        given = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    else:
        given = zip([values[1]], [index_type], strict=True)
    indices = [context.cast(builder, *pair, types.intp) for pair in given]
    array = context.make_array(array_type)(context, builder, values[0])
    if len(indices) == 1:
        first = builder.gep(array.data, indices)
    else:
        first = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(first, context.get_value_type(vector).as_pointer())


@intrinsic(prefer_literal=True)
def load(_typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Load `lanes` consecutive elements from array[index] on. A single index is a flat one."""
    if not are_constants(lanes) or array.layout != "C":
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, vector), align=1)

    return vector(array, index, lanes), generate


@intrinsic
def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store a vector at array[index], indexed as in `load`."""
    if vector.element != array.dtype or array.layout != "C" or not array.mutable:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector), align=1)

    return types.none(array, index, vector), generate


@intrinsic
def stream(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """A non-temporal `store`, to a 64-byte-aligned address. End with `finish_streaming`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, vector)
        stored = builder.store(values[2], address, align=64)
        stored.set_metadata("nontemporal", builder.module.add_metadata([INDEX(1)]))

    return types.none(array, index, vector), generate


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of array[index], indexed as in `load`. It may be out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, Vector(array.dtype, 1))
        for_reading, every_level, as_data = INDEX(0), INDEX(3), INDEX(1)
        line = builder.bitcast(address, cgutils.voidptr_t)
        call_llvm(
            builder, "llvm.prefetch.p0", ir.VoidType(), [line, for_reading, every_level, as_data]
        )

    return types.none(array, index), generate


@intrinsic
def finish_streaming(_typing: Any) -> Any:
    """Make streamed stores visible to other threads."""

    def generate(_context: Any, builder: Any, _signature: Any, _values: Any) -> None:
        builder.fence("seq_cst")

    return types.none(), generate


@inline
def copy_bytes(source: Array, target: Array, streaming: bool) -> None:
    """Copy `source` to `target`. After streaming, the kernel must call `finish_streaming`."""
    aligned: int = min(-int(np.intp(target.ctypes.data)) % LINE, len(target))
    rest = len(target) - (len(target) - aligned) % LINE
    for at in range(aligned):
        target[at] = source[at]
    if streaming:
        for at in range(aligned, rest, LINE):
            stream(target, at, load(source, at, LINE))
    else:
        for at in range(aligned, rest, LINE):
            store(target, at, load(source, at, LINE))
    for at in range(rest, len(target)):
        target[at] = source[at]


@register_jitable
def aligned_empty(count: int, dtype: Any) -> Array:
    """A 1-D array that starts on a cache line, so that no whole vector in it straddles two."""
    memory = np.empty(count + LINE, dtype)
    first = -np.intp(memory.ctypes.data) % LINE // memory.itemsize
    return memory[first : first + count]
