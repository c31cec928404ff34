"""A hash of all that a kernel's compiled code depends on, as its key in the disk cache."""

import enum
import hashlib
import marshal
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from kernelscope.engines.core.sources import python_function

_LIBRARIES = "builtins", "cmath", "math", "numba", "numpy", "operator", "_operator"
_PLAIN = int, float, complex, str, bytes, enum.Enum, np.generic, np.dtype, numba.types.Type


class _Opaque(Exception):
    """The kernel uses an object whose code cannot be followed, such as a user's overload."""


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def _is_fixed(module: str) -> bool:
    """Whether the cache's folder or the compiler's version already stands for the module's code."""
    return module.partition(".")[0] in _LIBRARIES or module.startswith("kernelscope.engines.cuda")


def _described(value: Any, names: list[str], seen: list[object]) -> Iterator[object]:
    if value is None or isinstance(value, _PLAIN):
        yield type(value), value
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
    elif isinstance(value, tuple | list):
        yield len(value), getattr(value, "_fields", ())
        yield from (part for each in value for part in _described(each, names, seen))
    elif any(value is each for each in seen):
        yield [value is each for each in seen].index(True)
    elif isinstance(value, ModuleType):
        members = [] if _is_fixed(value.__name__) else map(vars(value).get, names)
        yield value.__name__
        yield from _described(tuple(members), names, [*seen, value])
    elif isinstance(function := getattr(value, "py_func", None), FunctionType):
        seen.append(value)
        code, names = python_function(value).__code__, _names(function.__code__)
        yield marshal.dumps(code, 2), [] if value._can_compile else value.signatures
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        used = sorted(value.targetoptions.items()), function.__defaults__, cells
        yield from _described((used, list(map(function.__globals__.get, names))), names, seen)
    elif _is_fixed(module := getattr(value, "__module__", type(value).__module__) or ""):
        if (name := getattr(value, "__name__", None)) is None:
            raise _Opaque
        yield module, getattr(value, "__qualname__", name)
    else:
        raise _Opaque


def fingerprint(kernel: Any) -> str | None:
    """It changes with any edit to the kernel, its helpers or their constants. None if unknown."""
    try:
        return hashlib.sha256(repr(list(_described(kernel, [], []))).encode()).hexdigest()
    except _Opaque:
        return None
