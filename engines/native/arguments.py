"""Checks a call's arguments against the function's signature, and lays them out for its wrapper."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from kernelscope.engines.compiled.expressions import evaluate
from kernelscope.engines.core.errors import InputError, KernelError
from kernelscope.engines.core.image import Array

MOST_AXES = 4
STRUCT, VOID = "V", "v"


class Given(ctypes.Structure):
    """One argument, as a wrapper reads it. A number is passed by its address too."""

    _fields_ = ("data", ctypes.c_void_p), ("shape", ctypes.c_int64 * MOST_AXES)


class Formal(NamedTuple):
    """One parameter of a function, with the type that the compiler gave it."""

    name: str
    kind: str
    """NumPy's letter for its elements, STRUCT or VOID."""
    size: int
    levels: int = 0
    """The pointers or vectors that lead to an element, or the rank of an assumed shape."""
    sides: tuple[str, ...] = ()
    """The sizes that it declares, outermost first. One that it leaves open is empty."""
    takes_shape: bool = False
    """It is a `std::vector` or has an assumed shape, so its wrapper builds it from the shape."""
    is_fortran: bool = False
    constants: Mapping[str, str] = {}
    """The text of those that its sides may name."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind}{self.size}")

    @property
    def type_text(self) -> str:
        return f"structs of {self.size} bytes" if self.kind == STRUCT else self.dtype.name


class Mismatch(Exception):
    """An argument does not fit its parameter. The message follows the parameter's name."""


def _number(formal: Formal, given: Any) -> Array:
    if formal.kind == STRUCT:
        if isinstance(given, np.void) and given.nbytes == formal.size:
            return np.array(given)
        raise Mismatch("is a struct or an object: call the function from one that takes pointers")
    if not isinstance(given, int | float | np.number | np.bool):
        raise Mismatch(f"is a number, but it was given {_described(given)}")
    if formal.kind in "iu":
        limits = np.iinfo(formal.dtype)
        if not (float(given).is_integer() and limits.min <= int(given) <= limits.max):
            raise Mismatch(f"is {formal.type_text}, but it was given {given}")
    return np.array(given, formal.dtype)


def _described(given: object) -> str:
    return "an array" if isinstance(given, np.ndarray) else repr(given)


def _elements(formal: Formal, array: Array) -> Array:
    """The array, with a pixel as one element where the function takes it as a struct."""
    if formal.kind == STRUCT and not formal.size:
        raise Mismatch("is a kind of container that an array cannot be made into")
    is_packed = formal.kind == STRUCT and formal.size == array.itemsize and array.dtype.kind != "f"
    if formal.kind == VOID or is_packed:
        return array
    if formal.kind == STRUCT and formal.size == array.shape[-1] * array.itemsize:
        return array.view(formal.dtype)[..., 0]
    # Fortran has no unsigned integers.
    kind = "i" if formal.is_fortran and array.dtype.kind == "u" else array.dtype.kind
    if (kind, array.itemsize, array.dtype.isnative) != (formal.kind, formal.size, True):
        raise Mismatch(f"is an array of {formal.type_text}, but that array holds {array.dtype}")
    return array


def _check_sides(formal: Formal, shape: Sequence[int], numbers: Mapping[str, Any]) -> None:
    """Refuse declared sizes that would misplace the rows, or reach past the array's end."""
    sides: list[int | None] = [None] * len(formal.sides)
    for axis, text in enumerate(formal.sides):
        with suppress(InputError):  # It may be open, or name a constant that is not known here.
            sides[axis] = evaluate(text, numbers, formal.constants)
    rows = [math.prod(shape[axis:]) for axis in range(1, len(shape) + 1)]
    inner = [each for each in sides[1:] if each is not None]
    is_misplaced = len(inner) == len(sides) - 1 and len(shape) > 1 and math.prod(inner) not in rows
    # In C the first size is only a comment.
    known = [each for each in sides if each is not None]
    is_larger = (
        formal.is_fortran and len(known) == len(sides) and math.prod(known) > math.prod(shape)
    )
    if sides and (is_misplaced or is_larger):
        order = -1 if formal.is_fortran else 1
        declared = "×".join("?" if each is None else str(each) for each in sides[::order])
        seen = "×".join(map(str, shape[::order]))
        note = " to Fortran, which sees its axes reversed" if formal.is_fortran else ""
        raise Mismatch(f"is declared as {declared}, but that array is {seen}{note}")


class Arguments:
    """The arguments of one call. It keeps alive whatever they point to."""

    def __init__(self, called: str, formals: Sequence[Formal], values: Sequence[Any]) -> None:
        """`called` names the function in messages. Raises KernelError if they do not fit."""
        if len(values) != len(formals):
            raise KernelError(f"{called} takes {len(formals)} arguments, not {len(values)}")
        self._kept: list[Array] = []
        self._numbers = {
            formal.name: value.item() if isinstance(value, np.generic) else value
            for formal, value in zip(formals, values, strict=True)
            if not formal.levels
        }
        self.table = (Given * (len(formals) + 1))()
        """Its last entry is for the function's result."""
        for number, (formal, value) in enumerate(zip(formals, values, strict=True)):
            try:
                self.table[number] = self._given(formal, value)
            except Mismatch as problem:
                name = f" ({formal.name})" if formal.name else ""
                raise KernelError(f"{called}: argument {number + 1}{name} {problem}") from None
        self.result = np.zeros(64, np.uint8)
        self.table[len(formals)] = Given(self._address(self.result))

    def _address(self, array: Array) -> int:
        self._kept.append(array)
        return array.ctypes.data

    def _given(self, formal: Formal, value: Any) -> Given:
        is_array = isinstance(value, np.ndarray) and value.ndim > 0
        # Fortran passes numbers by address, so an array of one value can receive a result.
        if not formal.levels and not (formal.is_fortran and is_array and value.size == 1):
            return Given(self._address(_number(formal, value)))
        if value is None and not (formal.takes_shape or formal.is_fortran):
            return Given()
        if not is_array:
            raise Mismatch(f"is an array, but it was given {value!r}")
        if not value.flags.c_contiguous:
            raise Mismatch("must be C-contiguous: pass np.ascontiguousarray of it")
        array, levels = _elements(formal, value), max(formal.levels, 1)
        _check_sides(formal, array.shape, self._numbers)
        if levels > max(array.ndim, 1):
            raise Mismatch(f"has {levels} axes, but that array has {array.ndim}")
        shape = (*array.shape[: levels - 1], math.prod(array.shape[levels - 1 :]))
        address, step = self._address(array), shape[-1] * array.itemsize
        for level in () if formal.takes_shape else range(levels - 1, 0, -1):  # As for `float **`.
            pointers = address + step * np.arange(math.prod(shape[:level]), dtype=np.intp)
            address, step = self._address(pointers), shape[level - 1] * pointers.itemsize
        return Given(address, shape)
