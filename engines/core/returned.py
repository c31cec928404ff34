"""Takes the array that a variant returns as its output."""

import dis
import inspect
from enum import Enum, auto
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from kernelscope.engines.core.errors import KernelError
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.sources import python_function


class Delivery(Enum):
    """How a function gives its output."""

    FILLS = auto()
    RETURNS = auto()
    """It has no `out` argument."""
    EITHER = auto()
    """It takes `out`, and what it returns is the output only if it leaves `out` untouched."""


def may_return_another(function: Any, out_name: str) -> bool:
    """Whether a function might return something other than a constant or the `out` it was given."""
    if (code := getattr(python_function(function), "__code__", None)) is None:
        return True
    steps = list(dis.get_instructions(code))
    stores = (each.argval for each in steps if each.opname.startswith("STORE_FAST"))
    is_rebound = any(out_name in (each if isinstance(each, tuple) else [each]) for each in stores)
    for last, step in pairwise(steps):
        is_out = last.opname.startswith("LOAD_FAST") and last.argval == out_name and not is_rebound
        is_known = (is_out or last.opname == "LOAD_CONST") and not step.is_jump_target
        if step.opname == "RETURN_VALUE" and not is_known:
            return True
    return False


def described(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype.name} with shape {value.shape}"
    return "None" if value is None else f"a {type(value).__name__}"


def return_place(function: Any) -> str:
    """Locate the function's `return`, or its start if it has several, as "mine.py line 6: "."""
    if (code := getattr(inspect.unwrap(python_function(function)), "__code__", None)) is None:
        return ""
    returns = (each for each in dis.get_instructions(code) if each.opname.startswith("RETURN_"))
    lines = {each.positions.lineno for each in returns if each.positions}
    line = lines.pop() if len(lines) == 1 else code.co_firstlineno
    return f"{Path(code.co_filename).name} line {line}: "


def is_on_device(value: object) -> bool:
    return hasattr(value, "copy_to_host") or hasattr(value, "__cuda_array_interface__")


_seen_to_fill: dict[int, Any] = {}
"""By their ids, the functions that have written to `out` and also returned an array."""


class Receiver:
    """Copies what a function returns into `out`. A binding calls it outside the timed part."""

    def __init__(
        self, out: Array, delivery: Delivery = Delivery.FILLS, function: Any = None
    ) -> None:
        self.delivery, self._out, self._function = delivery, out, function
        self._before = b""

    def prepare(self) -> None:
        """Remember what `out` holds, to tell after the call whether it was written."""
        if self.delivery is Delivery.EITHER:
            self._before = self._out.tobytes()

    def is_output(self, returned: object) -> bool:
        if self.delivery is not Delivery.EITHER:
            return self.delivery is Delivery.RETURNS
        is_array = isinstance(returned, np.ndarray) or is_on_device(returned)
        if not is_array or returned is self._out:
            return False
        if self._out.tobytes() != self._before:
            _seen_to_fill[id(self._function)] = self._function
            return False
        # A caller's `out` may already hold the answer, so that a write to it changes nothing.
        is_blank = not self._before.strip(self._before[:1])
        return is_blank or id(self._function) not in _seen_to_fill

    def receive(self, returned: Any) -> None:
        """Store a host array or one of the emulator's, if it is the output."""
        if self.is_output(returned):
            self.store(returned.copy_to_host() if hasattr(returned, "copy_to_host") else returned)

    def store(self, returned: Any) -> None:
        """Copy a result into `out`. Raises KernelError if that would change its values."""
        out = self._out
        if returned is None:
            raise self._fault("None: with no `out` argument, it must return its result")
        try:
            result = np.atleast_1d(returned)
        except (TypeError, ValueError):  # A tuple of unlike arrays is no array.
            result = np.zeros(0, object)
        if result.dtype.kind not in ("buifc" if out.dtype.kind == "c" else "buif"):
            raise self._fault(f"{described(returned)}, where the output is {described(out)}")
        if result.shape != out.shape:
            raise self._fault(f"shape {result.shape}, where the output has shape {out.shape}")
        with np.errstate(invalid="ignore", over="ignore"):
            np.copyto(out, result, casting="unsafe")
        # Floats are only rounded. Truncating or wrapping an integer could make a wrong value right.
        may_change = out.dtype.kind in "ui" and not np.can_cast(result.dtype, out.dtype)
        if may_change and (changed := out != result).any():
            raise self._fault(
                f"{result.dtype.name} values such as {result.flat[changed.argmax()]}, which the "
                f"{out.dtype.name} output cannot hold: round or clip them as the filter does"
            )

    def _fault(self, what: str) -> KernelError:
        return KernelError(f"{return_place(self._function)}it returned {what}")
