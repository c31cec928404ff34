"""Evaluates the arithmetic of header lines, such as `(cols + 15) / 16`, by C's rules."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from kernelscope.engines.compiled.declarations import without_comments
from kernelscope.engines.compiled.parameters import DTYPES
from kernelscope.engines.core.errors import InputError, unknown_name


def _divide(whole: float, part: float) -> float:
    if isinstance(whole, int) and isinstance(part, int):
        return abs(whole) // abs(part) * (1 if (whole < 0) == (part < 0) else -1)
    return whole / part


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.Mod: lambda whole, part: whole - part * _divide(whole, part),
    ast.LShift: lambda value, count: value << min(count, 64),
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "ceil": math.ceil,
    "floor": math.floor,
    "int": int,
    "float": float,
    "double": float,
}
_WORDS = {"true": True, "false": False, "NULL": None, "nullptr": None}
_SUFFIXED_NUMBER = re.compile(r"(?<![\w.])((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[fFuUlL]+\b")
_CAST = re.compile(r"\((?:(?P<real>float|double)|(?:(?:unsigned|long|int|size_t|u?int\d+_t) ?)+)\)")
_CONSTANT = re.compile(
    r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(\S.*)"
    r"|^(?:static )?const(?:expr)? [\w ]*?(\w+) *= *([^;]+);",
    re.MULTILINE,
)


def constants_in(text: str) -> dict[str, str]:
    """The text of each macro and file-level constant."""
    found = _CONSTANT.findall(without_comments(text))
    return {
        macro or name: (value or other).strip() for macro, value, name, other in reversed(found)
    }


def _tree(text: str) -> ast.expr:
    def size(found: re.Match[str]) -> str:
        type = " ".join(found[1].split())
        return str(DTYPES[type].itemsize) if type in DTYPES else f"sizeof_{type}"

    plain = _SUFFIXED_NUMBER.sub(r"\1", re.sub(r"\bsizeof\s*\(([\w\s]+)\)", size, text))
    # C has no ** of its own, and in Python it binds as tightly as a cast does.
    cast = _CAST.sub(lambda found: "float ** " if found["real"] else "int ** ", plain)
    try:
        return ast.parse(cast.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise InputError(f"'{text}' is not arithmetic that can be read") from None


def evaluate(text: str, names: Mapping[str, Any], constants: Mapping[str, str]) -> Any:
    """The value of an expression of `names` and the file's `constants`. Raises InputError."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(number) if isinstance(number, int | float):
                return number
            case ast.Name(name) if name in names or name in _WORDS:
                return {**_WORDS, **names}[name]
            case ast.Name(name) if name in constants:
                others = {key: each for key, each in constants.items() if key != name}
                return evaluate(constants[name], names, others)
            case ast.Name(name):
                raise unknown_name("name", name, (n for n in names if not n.startswith("sizeof_")))
            case ast.BinOp(ast.Name("int" | "float" as type_name), ast.Pow(), operand):
                return _FUNCTIONS[type_name](value(operand))
            case ast.BinOp(left, symbol, right) if type(symbol) in _OPERATORS:
                return _OPERATORS[type(symbol)](value(left), value(right))
            case ast.UnaryOp(symbol, operand) if type(symbol) in _OPERATORS:
                return _OPERATORS[type(symbol)](value(operand))
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](*map(value, arguments))
        raise InputError(f"'{text}' is not arithmetic that can be read")

    try:
        return value(_tree(text))
    except (TypeError, ArithmeticError) as error:
        problem = (
            "it divides by zero"
            if isinstance(error, ZeroDivisionError)
            else "arithmetic is for numbers"
        )
        raise InputError(f"'{text}' has no value: {problem}") from None
