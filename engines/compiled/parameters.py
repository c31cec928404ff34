"""The types of a C function's parameters, as far as its source shows them."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kernelscope.engines.compiled.declarations import split_commas

C_TYPES = {
    "uint8": ("unsigned char", "uint8_t"),
    "uint16": ("unsigned short", "uint16_t"),
    "int32": ("int", "int32_t"),
    "uint32": ("unsigned int", "unsigned", "uint32_t"),
    "int64": ("long long", "int64_t"),
    "uint64": ("unsigned long long", "uint64_t", "size_t"),
    "float32": ("float",),
    "float64": ("double",),
    "complex64": ("float2",),
    "bool": ("bool",),
}
DTYPES = {spelling: np.dtype(name) for name, spellings in C_TYPES.items() for spelling in spellings}
QUALIFIERS = re.compile(
    r"\b(?:const|volatile|static|register|restrict|__restrict(?:__)?|__grid_constant__)\b|std\s*::"
)
ALL_BRACKETS = "()[]<>"
_TYPEDEF = re.compile(r"\btypedef\s+([\w\s:]+?)\s+(\w+)\s*;|\busing\s+(\w+)\s*=\s*([\w\s:]+);")


class Parameter(NamedTuple):
    """One parameter of a function."""

    type: str
    """Without qualifiers. For a pointer, what it points to in the end."""
    name: str
    pointers: int = 0
    """1 for `int *a` and `int a[9][9]`, and 2 for `int **a`."""
    sides: tuple[str, ...] = ()
    """The sizes that an array declares, outermost first. One that it leaves open is empty."""


def parameter_of(text: str) -> Parameter:
    declared = QUALIFIERS.sub(" ", text.partition("=")[0])
    sides = [each.strip() for each in re.findall(r"\[([^\]]*)\]", declared)]
    bare = re.sub(r"\[[^\]]*\]", "", declared)
    if row_pointer := re.search(r"\(\s*\*\s*(\w*)\s*\)", bare):  # As in `int (*rows)[9]`.
        bare, sides = bare.replace(row_pointer[0], row_pointer[1]), ["", *sides]
    *type, name = bare.replace("*", " ").replace("&", " & ").split() or [""]
    words, name = (type, name) if type else ([name], "")
    return Parameter(" ".join(words), name, bare.count("*") + bool(sides), tuple(sides))


def parameters_in(text: str) -> tuple[Parameter, ...]:
    return tuple(parameter_of(each) for each in split_commas(text, ALL_BRACKETS) if each != "void")


def typedefs_in(code: str) -> dict[str, str]:
    """What each plain `typedef` or `using` stands for, unless it has several meanings."""
    meanings: dict[str, set[str]] = {}
    for type, name, alias, aliased in _TYPEDEF.findall(code):
        meanings.setdefault(name or alias, set()).add(
            " ".join(QUALIFIERS.sub(" ", type or aliased).split())
        )
    return {name: each.pop() for name, each in meanings.items() if len(each) == 1}


def plain_name(called: str) -> str:
    """`blur` for `mine::blur<float>`."""
    return called.partition("<")[0].rpartition("::")[2].strip()


def template_arguments(names: tuple[str, ...], instantiation: str) -> dict[str, str]:
    """What each of a template's parameters is in a name such as `blur<float, 3>`."""
    listed = split_commas(instantiation.partition("<")[2].rpartition(">")[0], ALL_BRACKETS)
    return dict(zip(names, listed, strict=False))


def dtype_of(
    type: str, aliases: Mapping[str, str], known: Mapping[str, np.dtype[Any]] = DTYPES
) -> np.dtype[Any] | None:
    for _ in range(len(aliases) + 1):
        if type in known:
            return known[type]
        type = aliases.get(type, "")
    return None
