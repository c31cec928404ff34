"""Parameters, knobs and options. One declaration gives the slider, flag, help and validation."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self, TypeAlias

from kernelscope.engines.core.errors import BeyondLimit, InputError
from kernelscope.engines.cuda.limits import block_problem

Value: TypeAlias = int | float | str | tuple[int, int] | None
"""A setting's value. None stands for "auto"."""

Plain: TypeAlias = bool | int | float | str
"""A setting's value as JSON holds it."""
AUTO = "auto"


@dataclass(frozen=True, kw_only=True)
class Setting(ABC):
    """A named value that the user can set, with its default, help and validation."""

    name: str
    help: str
    default: Value
    stops: Sequence[Value]
    """The slider's positions. Any other valid value can be typed."""
    short: str | None = None
    """A one-letter flag."""

    @cached_property
    def keyword(self) -> str:
        """The name as a Python argument."""
        return self.name.replace("-", "_")

    def starting_at(self, default: Value) -> Self:
        return replace(self, default=default)

    def parse(self, given: object) -> Value:
        """Convert a number or typed text to a valid value, or raise InputError."""
        if None in self.stops and (given is None or str(given).strip().lower() == AUTO):
            return None
        return self._parse(given)

    def plain(self, value: Value) -> Plain:
        """Convert a value for JSON. `parse` reverses this."""
        if value is None:
            return AUTO
        if isinstance(value, tuple):
            return str(value[0]) if value[1] == 1 else f"{value[0]}x{value[1]}"
        return value

    def text(self, value: Value) -> str:
        """Format a value for display. `parse` reverses this."""
        if isinstance(value, float):
            return f"{value:g}"
        return str(self.plain(value)).replace("x", "×")

    @abstractmethod
    def _parse(self, given: object) -> Value: ...

    def _refusal(self, wanted: str, given: object) -> InputError:
        alternative = f" or {AUTO}" if None in self.stops else ""
        return InputError(f"{self.name} must be {wanted}{alternative}, not '{given}'")


def _number(given: Any) -> float:
    """Convert to a float. A non-number gives NaN, which fails every range check."""
    if isinstance(given, bool):
        return math.nan
    try:
        return float(given)
    except (TypeError, ValueError, OverflowError):
        return math.nan


@dataclass(frozen=True, kw_only=True)
class Integer(Setting):
    """A setting that is a whole number within a range."""

    low: int = 1
    high: int
    odd: bool = False
    is_hardware_limit: bool = False
    """Whether `high` is a limit of this machine."""

    def _parse(self, given: object) -> int:
        number = _number(given)
        in_range = self.low <= number <= self.high and number.is_integer()
        if not in_range or (self.odd and number % 2 == 0):
            kind = "an odd" if self.odd else "a whole"
            refusal = self._refusal(f"{kind} number from {self.low} to {self.high}", given)
            is_beyond = self.is_hardware_limit and number > self.high and number.is_integer()
            raise BeyondLimit(str(refusal)) if is_beyond else refusal
        return int(number)


@dataclass(frozen=True, kw_only=True)
class Real(Setting):
    """A setting that is a real number within a range."""

    low: float
    high: float
    in_levels: bool = False
    """Whether it is in the input's units. Its stops are then for 8-bit values."""
    of_white: bool = False
    """Whether it is a fraction of white, so that its meaning depends on the input's type."""

    def spanning(self, black: float, white: float) -> Self:
        """A copy whose stops cover an input's range of values."""
        gain = (white - black) / 255
        stops = (
            float(f"{black + gain * stop:.5g}") if isinstance(stop, float) else stop
            for stop in self.stops
        )
        return replace(self, stops=tuple(stops))

    def _parse(self, given: object) -> float:
        number = _number(given)
        if not self.low <= number <= self.high:
            raise self._refusal(f"a number from {self.low:g} to {self.high:g}", given)
        return number


@dataclass(frozen=True, kw_only=True)
class Choice(Setting):
    """A setting that must be one of its stops, which are whole numbers."""

    def _parse(self, given: object) -> int:
        if (number := _number(given)) not in self.stops:
            raise self._refusal(" or ".join(map(self.text, self.stops)), given)
        return int(number)


@dataclass(frozen=True, kw_only=True)
class Word(Setting):
    """A setting that must be one of its stops, which are words."""

    def text(self, value: Value) -> str:
        return str(value)

    def _parse(self, given: object) -> str:
        if (word := str(given).strip()) not in self.stops:
            raise self._refusal(" or ".join(map(self.text, self.stops)), given)
        return word


@dataclass(frozen=True, kw_only=True)
class Switch(Setting):
    """A setting that is on or off."""

    stops: Sequence[Value] = (False, True)

    def text(self, value: Value) -> str:
        return "on" if value else "off"

    def _parse(self, given: object) -> bool:
        word = str(given).strip().lower()
        if word not in ("on", "true", "1", "off", "false", "0"):
            raise self._refusal("on or off", given)
        return word in ("on", "true", "1")


@dataclass(frozen=True, kw_only=True)
class Block(Setting):
    """A CUDA block as (x, y), with x along the columns. A 1-D block has y = 1."""

    only_stops: bool = False
    """Whether the kernel supports only the block shapes in `stops`."""

    def _parse(self, given: object) -> tuple[int, int]:
        if isinstance(given, tuple | list) and all(isinstance(side, Integral) for side in given):
            given = "x".join(map(str, given))
        match = re.fullmatch(r"\s*(\d{1,10})\s*(?:[xX×]\s*(\d{1,10})\s*)?", str(given))
        if match is None:
            raise self._refusal("a number of threads or a shape such as 16x16", given)
        block = int(match[1]), int(match[2] or 1)
        if problem := block_problem(block):
            raise (BeyondLimit if min(block) > 0 else InputError)(problem)
        if self.only_stops and block not in self.stops:
            raise BeyondLimit(str(self._refusal(" or ".join(map(self.text, self.stops)), given)))
        return block
