"""Says where an output is wrong: the pattern of the errors, and the worst value."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kernelscope.engines.core.filter import Damage
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.tolerance import amount_text, largest_channel, sample_errors
from kernelscope.measure.crop import centred

LONGEST_SHIFT = 3
SURVEYED_SIDE = 256
"""A rearrangement (shift, flip, transpose) is tried first on a central crop of this side."""
LEFT_OVER = 0.01
"""A rearrangement explains the errors if at most this fraction of them remains."""
LEAST_REARRANGED = 16
"""The fewest wrong values that count as a rearrangement. Fewer could fit by chance."""
LEAST_ON_EDGE = 4
"""The fewest wrong pixels on the outermost edge that count as a border error."""
SMALL_SHARE = 0.5
"""A band, border or box is a pattern only if it covers no more of the output than this."""


class Axes(NamedTuple):
    """How an output's axes are named, and where it lies on the whole input."""

    names: tuple[str, ...]
    """Such as ("row", "column"). One further axis holds the channels."""
    corner: tuple[int, ...]
    """The start of the crop that ran, on each of those axes."""
    maps: tuple[str, ...] = ()
    """The names along the first axis, where it has them."""

    def place_text(self, index: Sequence[int]) -> str:
        parts = [
            f"{name} {start + at:,}"
            for name, start, at in zip(self.names, self.corner, index, strict=False)
        ]
        if self.maps:
            parts[0] = self.maps[index[0]]
        return ", ".join([*parts, *(f"channel {at}" for at in index[len(self.names) :])])


def _value_text(value: Array) -> str:
    if value.dtype.kind in "ui":
        return f"{value:,}"
    return "NaN" if np.isnan(value) else f"{value:.7g}"


def worst_text(
    output: Array, expected: Array, damage: Damage, place: str, is_unwritten: bool
) -> str:
    """Describe the worst value: "the worst is at row 3, column 7: 0 where 214 is right"."""
    found, right = output[damage.worst], expected[damage.worst]
    found_text, right_text = _value_text(found), _value_text(right)
    if damage.allowed is None:
        return f"the first is at {place}: {found_text} where the reference has {right_text}"
    if is_unwritten:
        return f"at {place}, nothing was written where {right_text} is right"
    allowed = math.floor(damage.allowed) if output.dtype.kind in "ui" else damage.allowed
    margin = f" ({amount_text(allowed, output)} allowed)" if allowed and np.isfinite(found) else ""
    return f"the worst is at {place}: {found_text} where {right_text} is right{margin}"


def _ordinal(number: int) -> str:
    endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{endings.get(number % 10, 'th')}"


def _rearrangements(expected: Array, axes: Axes) -> Iterator[tuple[str, Array, tuple[slice, ...]]]:
    """Yield transposes, flips and shifts of the answer, as (description, array, output region)."""
    count = len(axes.names)
    if count > 1 and expected.shape[count - 2] == expected.shape[count - 1]:
        yield "it is the right answer transposed", expected.swapaxes(count - 2, count - 1), ()
    elif count > 1:
        turned = expected.swapaxes(count - 2, count - 1).reshape(expected.shape)
        yield "it is the right answer in column-major order", turned, ()
    for axis, name in enumerate(axes.names):
        yield f"it is the right answer with its {name}s reversed", np.flip(expected, axis), ()
    if expected.ndim > count:
        yield "its channels are in reverse order", expected[..., ::-1], ()
    moves = [(0, step) for step in range(1, LONGEST_SHIFT + 1)] + [(1, 0), (1, 1)]
    moves += [(step, each) for step in range(2, LONGEST_SHIFT + 1) for each in (0, step)]
    for move, sign in itertools.product(moves, (1, -1)):
        shifts = ((0,) * count + tuple(sign * each for each in move))[-count:]
        if not any(shifts) or (np.abs(shifts) >= expected.shape[:count]).any():
            continue
        source = tuple(slice(max(0, -s), -s if s > 0 else None) for s in shifts)
        target = tuple(slice(max(0, s), s if s < 0 else None) for s in shifts)
        amounts = (
            f"{s:+} {name}{'' if abs(s) == 1 else 's'}"
            for s, name in zip(shifts, axes.names, strict=True)
            if s
        )
        yield f"it is the right answer shifted by {' and '.join(amounts)}", expected[source], target


def _rearranged(output: Array, expected: Array, damage: Damage, axes: Axes) -> str:
    if damage.allowed is None:
        return ""
    for text, moved, part in _rearrangements(expected, axes):
        found, wrong = output[part], damage.wrong[part]
        for region in centred(found.shape, SURVEYED_SIDE), ():
            left = np.count_nonzero(sample_errors(found[region], moved[region]) > damage.allowed)
            if left > LEFT_OVER * (count := np.count_nonzero(wrong[region])):
                break
        else:
            if count >= LEAST_REARRANGED:
                return text
    return ""


def _span_text(name: str, low: int, high: int, size: int, start: int) -> str:
    count = high - low + 1
    if low == 0 or high == size - 1:
        end = "first" if low == 0 else "last"
        return f"the {end} {name}" if count == 1 else f"the {end} {count:,} {name}s"
    if count == 1:
        return f"{name} {start + low:,}"
    return f"{name}s {start + low:,} to {start + high:,}"


def _periodic(name: str, places: Array, size: int, start: int) -> str:
    """Describe errors in evenly spaced lines or bands, such as the seams between tiles."""
    firsts = places[np.diff(places, prepend=places[0] - 2) > 1]
    if len(firsts) < 3 or len(places) > SMALL_SHARE * size:
        return ""
    # The first band may be cut short by the edge, and a band may be right by chance.
    period = int(np.gcd.reduce(np.diff(firsts[1:] if firsts[0] == 0 else firsts)))
    thickness = len(np.unique(places % period))
    if period < 2 or thickness > SMALL_SHARE * period or len(firsts) < SMALL_SHARE * size / period:
        return ""
    lines = f"every {_ordinal(period)} {name}"
    if thickness > 1:
        lines = f"{thickness} of every {period} {name}s"
    return f"only in {lines}, from {name} {start + int(places[0]):,}"


def _border(wrong: Array) -> str:
    """Describe errors that lie only on the border of the last two axes."""
    flat: Array = wrong.reshape(-1, *wrong.shape[-2:]).max(axis=0)
    rows, cols = flat.shape
    if np.count_nonzero(flat) - np.count_nonzero(flat[1:-1, 1:-1]) < LEAST_ON_EDGE:
        return ""
    for width in range(1, min(rows, cols) // 2):
        inner = flat[width:-width, width:-width]
        if inner.size < SMALL_SHARE * flat.size:
            break
        if not inner.any():
            pixels = "pixel" if width == 1 else f"{width} pixels"
            return f"only on the border, in the outer {pixels}"
    return ""


def _confined(wrong: Array, axes: Axes) -> str:
    """Describe where the wrong pixels lie, if that is a small part of the output."""
    others = [tuple(set(range(wrong.ndim)) - {axis}) for axis in range(wrong.ndim)]
    places = [np.flatnonzero(wrong.any(axis=each)) for each in others]
    lines = list(zip(axes.names, places, wrong.shape, axes.corner, strict=True))[bool(axes.maps) :]
    for line in lines:
        if text := _periodic(*line):
            return text
    spans = [
        _span_text(name, int(at[0]), int(at[-1]), size, start)
        for name, at, size, start in lines
        if at[-1] - at[0] + 1 <= SMALL_SHARE * size
    ]
    if spans:
        return f"only in {' and '.join(spans)}"
    return _border(wrong) if wrong.ndim > 1 else ""


def pattern_text(output: Array, expected: Array, damage: Damage, axes: Axes) -> str:
    """Describe the pattern of the wrong values, or return "" if there is none."""
    count = len(axes.names)
    pixels = largest_channel(damage.wrong, count)
    if np.count_nonzero(pixels) < 2:
        return ""
    if (output == output.flat[0]).all():
        return f"the output is constant ({_value_text(output.flat[0])})"
    if text := _rearranged(output, expected, damage, axes) or _confined(pixels, axes):
        return text
    if output.ndim == count + 1:
        channels = np.flatnonzero(damage.wrong.any(axis=tuple(range(count))))
        if len(channels) == 1 < output.shape[-1]:
            return f"only in channel {channels[0]}"
    return ""
