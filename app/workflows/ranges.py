"""The values of a sweep's axis: typed as a list or a range, or taken from a slider."""

import itertools
import math
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from kernelscope.engines.core.errors import BeyondLimit, InputError
from kernelscope.engines.core.image import Image
from kernelscope.engines.core.settings import Block, Plain, Setting, Value
from kernelscope.results.file import SIZE

Listing = str | Sequence[object]
"""A setting's values: typed text such as "1,2,4", or the values themselves."""
MOST_STOPS = 18
"""The most slider stops that a sweep uses when it is given no values."""
MOST_POINTS = 2000
MOST_LISTED = 10 * MOST_POINTS
"""The most typed values that are expanded to remove duplicates before they are counted."""
_SLACK = Fraction(1, 10**6)
"""The share of a step by which a range's last value may pass its end."""
_NUMBER = r"(-?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)"
_RANGE = re.compile(rf"{_NUMBER}\s*(?:\.\.|:|-)\s*{_NUMBER}(?:\s*:\s*([x*]?){_NUMBER})?")


class _Part(NamedTuple):
    """One comma-separated item of a list: its number of values, and the values, made lazily."""

    length: int
    values: Iterable[object]


@dataclass(frozen=True, kw_only=True)
class _Size(Setting):
    """The input's size as a setting, whose values are (columns, rows)."""

    def plain(self, value: Value) -> Plain:
        assert isinstance(value, tuple)
        return value[0] if value[0] == value[1] else f"{value[0]}x{value[1]}"

    def _parse(self, given: object) -> tuple[int, int]:
        sides = re.fullmatch(r"\s*([1-9]\d{0,8})\s*(?:[xX×]\s*([1-9]\d{0,8})\s*)?", str(given))
        if sides is None:
            raise self._refusal("a side, or a shape such as 1920x1080", given)
        return int(sides[1]), int(sides[2] or sides[1])


INPUT_SIZE = _Size(
    name=SIZE,
    help="The input, cropped or mirror-padded to this side, or to columns x rows.",
    default=None,
    stops=tuple((2**power, 2**power) for power in range(4, 12)),
)


def resized(image: Image, size: Value) -> Image:
    """Centre-crop or mirror-pad the image to `size`, which keeps its texture the same."""
    assert isinstance(size, tuple)
    pixels = image.pixels
    for axis, wanted in enumerate(size[::-1], image.is_stack):
        length = pixels.shape[axis]
        places = np.pad(np.arange(length), (0, max(0, wanted - length)), "symmetric")
        first = max(0, length - wanted) // 2
        pixels = pixels.take(places[first : first + wanted], axis)
    clean = image.clean and resized(image.clean, size)
    unconverted = image.unconverted and resized(image.unconverted, size)
    return Image(pixels, image.is_stack, image.name, image.notes, None, clean, unconverted)


def thinned(values: Sequence[Plain], most: int = MOST_STOPS) -> list[Plain]:
    """Subsample `values` evenly to at most `most`, keeping the first and the last."""
    step = max(1, -(-(len(values) - 1) // (most - 1)))
    return list(dict.fromkeys([*values[::step], *values[-1:]]))


def slider_values(setting: Setting, most: int = MOST_STOPS) -> list[Plain]:
    return thinned([setting.plain(stop) for stop in setting.stops], most)


def is_several(listing: Listing) -> bool:
    if not isinstance(listing, str):
        return len(listing) > 1
    return "," in listing or listing == "all" or bool(_RANGE.fullmatch(listing))


def _tidied(number: float) -> int | float:
    """Round away floating-point error, and return a whole number as an int."""
    number = number if number.is_integer() else float(f"{number:.9g}")
    return int(number) if number.is_integer() else number


def _stepped(first: float, last: float, step: float) -> tuple[int, Iterator[float]]:
    # Fractions of the typed decimals, so that the count is exact however large it is.
    start, stop, stride = (Fraction(repr(each)) for each in (first, last, step))
    count = math.floor((stop - start) / stride + _SLACK) + 1
    return count, (float(start + n * stride) for n in range(count))


def _multiplied(first: float, last: float, factor: float) -> tuple[int, Iterator[float]]:
    steps = (math.log(last) - math.log(first)) / math.log1p(Fraction(repr(factor)) - 1)
    count = math.floor(steps + _SLACK) + 1
    factors = (factor for _ in range(count - 1))
    return count, itertools.accumulate(factors, operator.mul, initial=first)


def _part(setting: Setting, text: str) -> _Part:
    if text in setting.stops:  # A parameter's own word may look like a range, as "3-5" does.
        return _Part(1, [text])
    if text == "all":
        return _Part(len(stops := slider_values(setting)), stops)
    if (found := _RANGE.fullmatch(text)) is None:
        return _Part(1, [text])
    first, last, step = float(found[1]), float(found[2]), float(found[4] or 0)
    is_factor, doubles = bool(found[3]), setting is INPUT_SIZE or isinstance(setting, Block)
    if found[4] is None and doubles:
        is_factor, step = True, 2.0
    if not all(map(math.isfinite, (first, last, step))):
        raise InputError(f"{setting.name}'s range '{text}' has a number that is too large")
    if last < first or (found[4] and step <= is_factor) or (is_factor and first <= 0):
        raise InputError(f"{setting.name}'s range '{text}' does not rise")
    if found[4]:
        count, numbers = (_multiplied if is_factor else _stepped)(first, last, step)
        return _Part(count, map(_tidied, numbers))
    if doubles:
        listed = list(dict.fromkeys([*_multiplied(first, last, step)[1], last]))
    else:
        between = [s for s in setting.stops if isinstance(s, int | float) and first < s < last]
        listed = [float(each) for each in thinned([first, *between, last], 2 * MOST_STOPS)]
    return _Part(len(listed), map(_tidied, listed))


def _parts(setting: Setting, listing: Listing) -> list[_Part]:
    if not isinstance(listing, str):
        return [_Part(len(listing), listing)]
    texts = map(str.strip, listing.split(","))
    return [_part(setting, each) for each in dict.fromkeys(texts)]


def _distinct(setting: Setting, parts: Sequence[_Part]) -> list[Plain]:
    values: list[Plain] = []
    for given in (each for part in parts for each in part.values):
        try:
            values.append(setting.plain(setting.parse(given)))
        except BeyondLimit:
            values.append(int(str(given)) if str(given).isdigit() else str(given))
    return list(dict.fromkeys(values))


def count_values(setting: Setting, listing: Listing) -> int:
    """Count the values in `listing`, without expanding a huge range. Raises InputError."""
    parts = _parts(setting, listing)
    count = sum(part.length for part in parts)
    return count if count > MOST_LISTED else len(_distinct(setting, parts))


def listed_values(setting: Setting, listing: Listing) -> list[Plain]:
    """Parse "1,2,4", "1..8", "0.1:0.5:0.1", "64:1024:x2" or "all". Raises InputError.

    A value that only this hardware forbids is kept, to be marked as a point that cannot run.
    """
    if (count := count_values(setting, listing)) > MOST_POINTS:
        raise InputError(
            f"{setting.name} has {count:,} values, over the limit of {MOST_POINTS:,} points"
        )
    return _distinct(setting, _parts(setting, listing))
