"""Which part of an input operations are counted on, and what that says of the whole input.

The part follows from the input's shape and from the counts themselves, so it is the same on a busy
machine as on an idle one.
"""

import math
from collections.abc import Callable, Sequence

from kernelscope.engines.core.code import Counted, Growth, OpCounts
from kernelscope.measure.crop import centred, extent

OUR_FIRST_SIDE, USERS_FIRST_SIDE, VOLUMES_FIRST_SIDE = 32, 64, 16
"""The least part. A user's kernel may be right on its real input, yet crash on a tiny one."""
MOST_PIXELS = 2**18
MOST_INSTRUCTIONS = 10**8
"""For one part. Code with counters in it runs so many in a fraction of a second."""
BORDER_ALLOWANCE = 20
"""The budget is so many times larger for getting past a part that is mostly borders."""
LANES, CALL_INSTRUCTIONS = 8, 100_000
"""For that budget: the lanes of a usual vector, and the cost of counting one call from Python."""
LONGEST_RUN_SECONDS = 5.0
"""Interpreted or library code is not counted, and could make a part within the budget very slow."""
SUPERLINEAR, MOSTLY_OVERHEAD = 1.1, 0.8
"""Exponents of the count against the filter's least work. Near 1, the two grow in step."""
EVERY_PAIR = 2
"""A count that grew faster than this followed the picture's content, so it is scaled no faster."""
NARROW_SIDE = 16
"""An input with fewer rows or columns does not fill a vector or a tile."""


def first_side(shape: Sequence[int], built_in: bool) -> int:
    if len(shape) > 2:
        return VOLUMES_FIRST_SIDE
    return OUR_FIRST_SIDE if built_in else USERS_FIRST_SIDE


def _instructions(op_counts: OpCounts) -> float:
    scalar = op_counts.counts.operations - op_counts.counts.in_vectors
    return scalar + op_counts.counts.in_vectors / LANES + CALL_INSTRUCTIONS * op_counts.calls


def _exponent(part: Counted, growth: Growth | None) -> float | None:
    """The power of the least work that the count grew by, from the smaller part to this one."""
    if growth is None:
        return None
    smaller = growth.smaller
    if not (smaller.executed and part.executed and 0 < smaller.least < part.least):
        return None
    return math.log(part.executed / smaller.executed) / math.log(part.least / smaller.least)


def _budget(op_counts: OpCounts) -> int:
    exponent = _exponent(
        Counted(op_counts.counts.operations, op_counts.least or 0), op_counts.growth
    )
    is_mostly_borders = exponent is not None and exponent < MOSTLY_OVERHEAD
    return MOST_INSTRUCTIONS * BORDER_ALLOWANCE if is_mostly_borders else MOST_INSTRUCTIONS


def counted_side(shape: Sequence[int], side: int, count: Callable[[int], OpCounts]) -> int | None:
    """Double `side` while the central part stays within the budget, and give the last.

    `count` counts the part with a given side. The clock never chooses a smaller part. It can only
    call the count off, and then the answer is None.
    """
    while side < max(shape) and (op_counts := count(side)).calls:
        pixels, next_pixels = (math.prod(extent(centred(shape, n))) for n in (side, 2 * side))
        growth = next_pixels / pixels
        if next_pixels > MOST_PIXELS or growth * _instructions(op_counts) > _budget(op_counts):
            break
        if growth * op_counts.seconds > LONGEST_RUN_SECONDS:
            return None
        side *= 2
    return side


def work_ratio(part: Counted, growth: Growth | None, needed: float) -> float:
    """The count over the least work, scaled from `part` to an input whose least is `needed`."""
    if growth is None or (measured := _exponent(part, growth)) is None:
        return part.executed / part.least
    exponent = growth.declared_exponent or min(measured, EVERY_PAIR)
    if exponent > SUPERLINEAR:
        return part.executed * math.pow(needed / part.least, exponent) / needed
    # What the two parts have in common is set-up and borders, which do not grow.
    slope = (part.executed - growth.smaller.executed) / (part.least - growth.smaller.least)
    return (part.executed + slope * (needed - part.least)) / needed


def is_overhead(part: Counted, growth: Growth | None, shape: Sequence[int]) -> bool:
    """Whether borders and padding may explain a high count, and not the algorithm."""
    exponent = _exponent(part, growth)
    is_narrow = min(shape[-2:]) < NARROW_SIDE
    if exponent is None:
        return is_narrow
    return exponent < MOSTLY_OVERHEAD or (is_narrow and exponent <= SUPERLINEAR)
