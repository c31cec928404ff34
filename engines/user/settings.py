"""A user's parameters and knobs, from a name and a list of values."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.knobs import ALL_KNOBS, BLOCK
from kernelscope.engines.core.settings import Choice, Integer, Setting, Switch, Word
from kernelscope.engines.core.settings import Real as RealSetting
from kernelscope.engines.core.sources import python_function

_TAKEN = {
    *("out", "team", "figures", "knobs", "size", "engine", "variant", "full"),
    *("output", "baseline", "strict", "code", "sample", "frame", "timeout", "cc", "gpu", "json"),
    *("kernels", "help", "files", "max_pixels", "find_best"),
    *("engines", "variants", "outputs", "filter_name", "as_json", "with_listings"),
    *(each.keyword for each in ALL_KNOBS if each is not BLOCK),
}
"""Names that a user's setting cannot have, because an argument or a flag already does."""


def _checked_word(name: str, word: str) -> str:
    """A sweep's values are typed with commas between them."""
    if not word or word != word.strip() or "," in word:
        raise InputError(
            f"'{word}' cannot be a value of {name}: give a word with no comma or outer space"
        )
    return word


def setting_of(name: str, values: Iterable[Any], default: Any = None) -> Setting:
    """Make a setting. It allows any value in a range of floats, but only the others listed."""
    if not name.isidentifier() or name in _TAKEN:
        raise InputError(f"'{name}' cannot be the name of a parameter or knob: choose another")
    if isinstance(values, str) or not isinstance(values, Iterable) or not (listed := list(values)):
        raise InputError(f"{name} needs a list or a range of values")
    if name == BLOCK.name:
        blocks = tuple(map(BLOCK.parse, listed))
        return replace(BLOCK, stops=blocks, default=blocks[0], only_stops=True)
    if default is not None and default not in listed:
        listed.append(default)
    first, flag = listed[0] if default is None else default, name.replace("_", "-")
    if all(isinstance(each, str) for each in listed):
        words = tuple(dict.fromkeys(_checked_word(name, str(each)) for each in listed))
        return Word(name=flag, help=f"One of {', '.join(words)}.", default=str(first), stops=words)
    if not all(isinstance(each, Real) for each in listed):
        raise InputError(f"{name}'s values must be numbers, or else all words")
    if all(isinstance(each, bool) for each in listed):
        return Switch(name=flag, help="Your own switch.", default=first)
    kind = int if all(isinstance(each, Integral) for each in listed) else float
    stops = tuple(sorted(set(map(kind, listed))))
    common: dict[str, Any] = {"name": flag, "help": "Your own.", "default": kind(first)}
    if kind is float:
        return RealSetting(**common, stops=stops, low=stops[0], high=stops[-1])
    if stops[-1] - stops[0] + 1 == len(stops):
        return Integer(**common, stops=stops, low=int(stops[0]), high=int(stops[-1]))
    return Choice(**common, stops=stops)


def settings_of(
    function: Callable[..., Any], declared: Mapping[str, Iterable[Any]], may_ignore: bool = False
) -> list[Setting]:
    """Make a function's settings. Each starts at its argument's default, or its first value.

    With `may_ignore`, the function need not name them all, but a likely misspelling is refused.
    """
    arguments = inspect.signature(python_function(function)).parameters
    for name in declared.keys() - arguments.keys() - {BLOCK.name}:
        alike = difflib.get_close_matches(name, arguments.keys() - declared.keys(), 1, 0.8)
        if alike or not may_ignore:
            hint = f": did you mean '{alike[0]}'?" if alike else ""
            raise InputError(f"{function.__name__} has no argument '{name}'{hint}")
    defaults = {n: each.default for n, each in arguments.items() if each.default is not each.empty}
    return [setting_of(name, values, defaults.get(name)) for name, values in declared.items()]
