"""Counting the bits of a `uint64`, for compiled code."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def count_ones(_typing: Any, _word: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), generate
