"""The verdict on an output: whether it is right, and if not, where it is wrong."""

import math
from collections.abc import Sequence

import numpy as np

from kernelscope.engines.core.border import NO_BORDER, Border
from kernelscope.engines.core.filter import Damage, Filter, Region, Verdict
from kernelscope.engines.core.image import Array
from kernelscope.measure.crop import extent
from kernelscope.measure.error_patterns import Axes, pattern_text, worst_text
from kernelscope.measure.poison import FIRST_POISON, SECOND_POISON, poisoned
from kernelscope.measure.tiles import checked_share

UNWRITTEN_SHARE = 0.25
"""A wrong 8-bit value equals the poison by chance one time in 256, so a few prove nothing."""


def axes_of(
    definition: Filter, inputs: Sequence[Array], output: Array, crop: Region | None, is_stack: bool
) -> Axes:
    """Name an output's axes and find its offset on the input, for error messages."""
    if definition.maps:
        names: tuple[str, ...] = "map", "block row", "block column"
    elif output.ndim == 1:
        names = ("element",)
    else:
        names = ("page", "row", "column") if is_stack else ("row", "column")
    count = len(names)
    lies_on_input = crop and not definition.maps and output.shape[:count] == inputs[0].shape[:count]
    corner = tuple(span.start for span in crop) if crop and lies_on_input else (0,) * count
    return Axes(names, corner[:count], definition.maps)


def _gathered(array: Array, tiles: Sequence[Region]) -> Array:
    """Gather the tiles' pixels into one column."""
    return np.concatenate([array[tile].reshape(-1, 1, *array.shape[len(tile) :]) for tile in tiles])


def _place_in(tiles: Sequence[Region], gathered: Sequence[int]) -> tuple[int, ...]:
    """Convert an index in the gathered column to an index in the output."""
    number, _, *channel = gathered
    for tile in tiles:
        if number < (size := math.prod(extent(tile))):
            break
        number -= size
    within = np.unravel_index(number, extent(tile))
    return *(span.start + int(at) for span, at in zip(tile, within, strict=True)), *channel


def _left_unwritten(verdict: Verdict, output: Array, expected: Array, byte: int) -> Array | None:
    """A mask of the values never written, if that is the fault. An expected NaN may be poison."""
    if verdict.right and output.itemsize < 4:
        return None  # A second run, with the other poison byte, decides.
    if (untouched := poisoned(output, byte)).all() and not verdict.right:
        return untouched
    unwritten: Array = untouched & ~poisoned(expected, byte)
    if output.itemsize < 4 and verdict.damage:
        unwritten &= verdict.damage.wrong
        if unwritten.sum() <= UNWRITTEN_SHARE * verdict.damage.wrong.sum():
            return None
    return unwritten if unwritten.any() else None


def _unwritten_verdict(unwritten: Array) -> Verdict:
    count = np.count_nonzero(unwritten)
    first = tuple(map(int, np.unravel_index(unwritten.argmax(), unwritten.shape)))
    message = f"{count:,} of {unwritten.size:,} values {'was' if count == 1 else 'were'}"
    return Verdict(False, f"{message} never written", Damage(unwritten, first, 0))


def _in_words(
    verdict: Verdict,
    output: Array,
    expected: Array,
    axes: Axes,
    is_unwritten: bool,
    tiles: Sequence[Region] | None = None,
) -> Verdict:
    """Add the error pattern and the worst value to a verdict's message.

    With `tiles`, the arrays are gathered into one column, so no pattern is looked for.
    """
    if (damage := verdict.damage) is None:
        return verdict
    place = axes.place_text(_place_in(tiles, damage.worst) if tiles else damage.worst)
    is_everywhere = is_unwritten and damage.wrong.all()
    pattern = "" if tiles or is_everywhere else pattern_text(output, expected, damage, axes)
    summary = f"{verdict.message}, {pattern}" if pattern else verdict.message
    return Verdict(False, f"{summary}; {worst_text(output, expected, damage, place, is_unwritten)}")


def judge(
    definition: Filter,
    inputs: Sequence[Array],
    output: Array,
    expected: Array,
    axes: Axes,
    tiles: Sequence[Region] | None = None,
    byte: int = FIRST_POISON,
    border: Border = NO_BORDER,
) -> Verdict:
    """Compare an output with the reference, and say where it is wrong or unwritten.

    `tiles` are where `expected` was computed, if not everywhere. `byte` is the run's poison.
    """
    if border.covers(output.shape):
        return Verdict(False, border.note(output.shape))
    output, expected = border.blanked(output), border.blanked(expected)
    if tiles and checked_share(tiles, output.shape) < 1:
        output, expected = _gathered(output, tiles), _gathered(expected, tiles)
    else:
        tiles = None
    verdict = definition.compare(output, expected, inputs)
    if (unwritten := _left_unwritten(verdict, output, expected, byte)) is None:
        return _in_words(verdict, output, expected, axes, False, tiles)
    worded = _in_words(_unwritten_verdict(unwritten), output, expected, axes, True, tiles)
    is_numeric = verdict.damage and verdict.damage.allowed is not None
    if verdict.damage and is_numeric and (others := (verdict.damage.wrong & ~unwritten).sum()):
        return Verdict(False, f"{worded.message}; {others:,} of the written values are wrong too")
    return worded


def judge_repeat(
    definition: Filter,
    inputs: Sequence[Array],
    first: Array,
    repeat: Array,
    expected: Array,
    axes: Axes,
    border: Border = NO_BORDER,
) -> Verdict:
    """Judge a repeated run whose output differs from the first run's."""
    first = border.blanked(first)
    if (unwritten := poisoned(first, FIRST_POISON) & poisoned(repeat, SECOND_POISON)).any():
        return _in_words(_unwritten_verdict(unwritten), first, expected, axes, True)
    verdict = judge(definition, inputs, repeat, expected, axes, byte=SECOND_POISON, border=border)
    return Verdict(verdict.right, f"the output differs between repeats: {verdict.message}")
