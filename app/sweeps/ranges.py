"""The values of a sweep's axis: typed as a list or a range, or taken from a slider."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kernelscope.engines.errors import BeyondLimit, InputError
from kernelscope.engines.image import Image
from kernelscope.engines.settings import Block, Setting, Value
from kernelscope.records.record import SIZE, Plain

MOST_STOPS = 18
"""Of a slider, for a sweep that names no values."""
MOST_POINTS = 2000
_NUMBER = r"(-?\d*\.?\d+)"
_RANGE = re.compile(rf"{_NUMBER}\s*(?:\.\.|:|-)\s*{_NUMBER}(?:\s*:\s*([x*]?){_NUMBER})?")


@dataclass(frozen=True, kw_only=True)
class _Size(Setting):
    """(columns, rows)"""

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
    help="The input, cut or mirrored out to this side, or to columns x rows.",
    default=None,
    stops=tuple((2**power, 2**power) for power in range(4, 12)),
)


def resized(image: Image, size: Value) -> Image:
    """Its middle, or more of it in mirrors, so that its texture stays the same."""
    assert isinstance(size, tuple)
    pixels = image.pixels
    for axis, wanted in enumerate(size[::-1], image.is_stack):
        length = pixels.shape[axis]
        places = np.pad(np.arange(length), (0, max(0, wanted - length)), "symmetric")
        first = max(0, length - wanted) // 2
        pixels = pixels.take(places[first : first + wanted], axis)
    return Image(pixels, image.is_stack, image.name, image.notes)


def thinned(values: Sequence[Plain], most: int = MOST_STOPS) -> list[Plain]:
    step = max(1, -(-(len(values) - 1) // (most - 1)))
    return list(dict.fromkeys([*values[::step], *values[-1:]]))


def slider_values(setting: Setting, most: int = MOST_STOPS) -> list[Plain]:
    return thinned([setting.plain(stop) for stop in setting.stops], most)


def is_several(text: str) -> bool:
    return "," in text or text == "all" or bool(_RANGE.fullmatch(text))


def _expanded(setting: Setting, text: str) -> list[object]:
    if text == "all":
        return [*slider_values(setting)]
    if (found := _RANGE.fullmatch(text)) is None:
        return [text]
    first, last, step = float(found[1]), float(found[2]), float(found[4] or 0)
    is_factor = bool(found[3])
    if found[4] is None and (setting is INPUT_SIZE or isinstance(setting, Block)):
        is_factor, step = True, 2
    if last < first or (found[4] and step <= is_factor) or (is_factor and first <= 0):
        raise InputError(f"{setting.name}'s range '{text}' does not rise")
    if step:
        numbers = [first]
        while len(numbers) <= MOST_POINTS and (
            following := numbers[-1] * step if is_factor else first + len(numbers) * step
        ) <= last * (1 + 1e-9):
            numbers.append(following)
        numbers += [last] * (found[4] is None)
    else:
        between = [s for s in setting.stops if isinstance(s, int | float) and first < s < last]
        numbers = [float(each) for each in thinned([first, *between, last], 2 * MOST_STOPS)]
    return [int(each) if each.is_integer() else float(f"{each:.9g}") for each in numbers]


def listed_values(setting: Setting, text: str) -> list[Plain]:
    """From "1,2,4", "1..8", "0.1:0.5:0.1", "64:1024:x2" or "all". Raises InputError.

    A value that only this hardware forbids is kept, to be marked as a point that cannot run.
    """
    values: list[Plain] = []
    for given in (v for part in text.split(",") for v in _expanded(setting, part.strip())):
        try:
            values.append(setting.plain(setting.parse(given)))
        except BeyondLimit:
            values.append(int(str(given)) if str(given).isdigit() else str(given))
    return list(dict.fromkeys(values))
