"""Which parts of an output are checked, and the verdict on them."""

import itertools
import math
import random
from collections.abc import Sequence

import numpy as np

from kernelscope.engines.filter import Filter, Region, Verdict
from kernelscope.engines.image import Array
from kernelscope.measure.cropping import extent

REFERENCE_OPERATIONS = 2e9
"""About three seconds of NumPy. Past this, only some tiles are checked."""
TILE_SIDES = (256, 128, 64, 32, 16)
FIRST_POISON, SECOND_POISON = POISONS = 0xAB, 0x54
"""Two bytes, so that an unwritten integer cannot pass by luck on every run. Floats get NaN."""


def plan_tiles(shape: Sequence[int], operations: float) -> list[Region]:
    """Every tile of `shape`, or where that is too much work: corners, edges, then seeded tiles."""
    affordable = math.prod(shape) * REFERENCE_OPERATIONS / operations
    landmarks = 3 ** len(shape)
    whole = affordable >= math.prod(shape)
    fitting = (
        side for side in TILE_SIDES if whole or 2 * landmarks * side ** len(shape) <= affordable
    )
    side = next(fitting, TILE_SIDES[-1])
    counts = [-(-size // side) for size in shape]
    if whole:
        places = list(itertools.product(*map(range, counts)))
    else:
        chosen = dict.fromkeys(itertools.product(*((0, count - 1, count // 2) for count in counts)))
        generator = random.Random(0)
        while len(chosen) < min(affordable // side ** len(shape), math.prod(counts)):
            chosen[tuple(map(generator.randrange, counts))] = None
        places = list(chosen)
    return [
        tuple(
            slice(at * side, min(at * side + side, size))
            for at, size in zip(place, shape, strict=True)
        )
        for place in places
    ]


def tiles_for(definition: Filter, spatial: Sequence[int], operations: float) -> list[Region]:
    """The parts that are checked, of an output whose leading axes are `spatial`."""
    if definition.by_tiles:
        return plan_tiles(spatial, operations)
    return [tuple(slice(0, size) for size in spatial)]


def checked_share(tiles: Sequence[Region], shape: Sequence[int]) -> float:
    return sum(math.prod(extent(tile)) for tile in tiles) / math.prod(shape[: len(tiles[0])])


def poison(out: Array, byte: int) -> None:
    out.reshape(-1).view(np.uint8).fill(byte if out.dtype.kind in "ui" else 0xFF)


def poisoned(out: Array, byte: int) -> Array:
    """Where `out` still holds what `poison` put there."""
    marker = np.empty(1, out.dtype)
    poison(marker, byte)
    bits = f"u{out.itemsize}"
    untouched: Array = out.view(bits) == marker.view(bits)[0]
    return untouched


def same_bits(first: Array, second: Array) -> bool:
    return bool(np.array_equal(first.view(np.uint8), second.view(np.uint8)))


def _gathered(array: Array, tiles: Sequence[Region]) -> Array:
    """The tiles' pixels as one column."""
    if checked_share(tiles, array.shape) == 1:
        return array
    return np.concatenate([array[tile].reshape(-1, 1, *array.shape[len(tile) :]) for tile in tiles])


def judge(
    definition: Filter,
    inputs: Sequence[Array],
    output: Array,
    expected: Array,
    tiles: Sequence[Region],
) -> Verdict:
    output, expected = _gathered(output, tiles), _gathered(expected, tiles)
    verdict = definition.compare(output, expected, inputs)
    if verdict.right:
        return verdict
    unwritten = np.count_nonzero(poisoned(output, FIRST_POISON) & (output != expected))
    # A wrong 8-bit sample equals the poison by chance one time in 256.
    if unwritten > np.count_nonzero(output != expected) / 4:
        return Verdict(False, f"{unwritten:,} of {output.size:,} samples were never written")
    return verdict


def judge_repeat(
    definition: Filter,
    inputs: Sequence[Array],
    first: Array,
    repeat: Array,
    expected: Array,
    tiles: Sequence[Region],
) -> Verdict:
    """The verdict on a later run whose output is not the same as the first's."""
    unwritten = np.count_nonzero(poisoned(first, FIRST_POISON) & poisoned(repeat, SECOND_POISON))
    if unwritten:
        return Verdict(False, f"{unwritten:,} of {first.size:,} samples were never written")
    verdict = definition.compare(_gathered(repeat, tiles), _gathered(expected, tiles), inputs)
    return Verdict(verdict.right, f"the output differs between repeats: {verdict.message}")
