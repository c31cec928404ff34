"""Medians by sorting networks: fixed sequences of minima and maxima, which have no branches.

The functions here run while a kernel is compiled, and lay the network out as vector instructions.
The compiler then removes each minimum or maximum that the medians do not depend on.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Order = Callable[[Any, Any], list[Any]]
"""Gives the lesser and the greater of two values."""


def merged(first: list[Any], second: list[Any], order: Order) -> list[Any]:
    """Batcher's odd-even merge of two sorted lists."""
    if not (first and second):
        return first + second
    if len(first) == len(second) == 1:
        return order(first[0], second[0])
    evens, odds = merged(first[::2], second[::2], order), merged(first[1::2], second[1::2], order)
    pairs = [order(odd, even) for odd, even in zip(odds, evens[1:], strict=False)]
    rest = odds[len(pairs) :] + evens[len(pairs) + 1 :]
    return [evens[0], *(value for pair in pairs for value in pair), *rest]


def merge_sorted(lists: list[list[Any]], order: Order) -> list[Any]:
    if len(lists) == 1:
        return lists[0]
    half = len(lists) // 2
    return merged(merge_sorted(lists[:half], order), merge_sorted(lists[half:], order), order)


def two_medians(rows: list[list[Any]], order: Order) -> list[Any]:
    """The medians of two windows, one above the other, from their sorted rows."""
    window, (top, *inner, bottom) = len(rows[0]), rows
    # One more row can move the median only this far among the shared values.
    candidates = merge_sorted(inner, order)[window**2 // 2 - window : window**2 // 2 + 1]

    def middle(row: list[Any]) -> Any:
        bounds = (order(*pair)[1] for pair in zip(candidates, reversed(row), strict=False))
        return functools.reduce(lambda least, each: order(least, each)[0], bounds, candidates[-1])

    return [middle(top), middle(bottom)]


def _vector_order(builder: Any, vector: Any) -> Order:
    is_float = isinstance(vector.element, types.Float)
    compare = builder.fcmp_ordered if is_float else builder.icmp_unsigned
    return lambda one, other: [builder.select(compare(way, one, other), one, other) for way in "<>"]


@intrinsic
def sorted_lanes(_typing: Any, row: Any) -> Any:
    """Sort a tuple of vectors, in each lane."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        singles = [[value] for value in cgutils.unpack_tuple(builder, values[0])]
        ordered = merge_sorted(singles, _vector_order(builder, row.dtype))
        return context.make_tuple(builder, row, ordered)

    return row(row), generate


@intrinsic
def medians_of(_typing: Any, rows: Any) -> Any:
    """`two_medians` in each lane, for a tuple of rows from `sorted_lanes`."""
    vector = rows.dtype.dtype
    result = types.UniTuple(vector, 2)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        lists = [cgutils.unpack_tuple(builder, r) for r in cgutils.unpack_tuple(builder, values[0])]
        medians = two_medians(lists, _vector_order(builder, vector))
        return context.make_tuple(builder, result, medians)

    return result(rows), generate
