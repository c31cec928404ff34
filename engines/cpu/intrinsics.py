"""Scalar intrinsics that numba lacks: atomics on a 1-D integer array, and a population count."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _element(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


@intrinsic
def atomic_load(_typing: Any, array: Any, _index: Any) -> Any:
    """Load array[index] atomically. A plain load would be hoisted out of its loop."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pointer = _element(context, builder, array, *arguments)
        size, element = array.dtype.bitwidth // 8, context.get_value_type(array.dtype)
        return builder.load_atomic(pointer, "monotonic", size, typ=element)

    return array.dtype(array, types.intp), generate


@intrinsic
def fetch_add(_typing: Any, array: Any, _index: Any, _amount: Any) -> Any:
    """Add to array[index] atomically, and return its previous value."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pointer = _element(context, builder, array, *arguments[:2])
        return builder.atomic_rmw("add", pointer, arguments[2], "monotonic")

    return array.dtype(array, types.intp, array.dtype), generate


@intrinsic
def count_ones(_typing: Any, _word: Any) -> Any:
    """Count the set bits of a `uint64`."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), generate
