"""The kernels and constants of a `.cu` file, with the types that its source gives them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kernelscope.engines.cuda.c.declarations import declarations, split_commas, without_comments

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
_QUALIFIERS = re.compile(r"\b(?:const|volatile|__restrict(?:__)?|__grid_constant__|static)\b|std::")
_KERNEL = re.compile(
    r"(?:template\s*<(?P<template>.*?)>\s*)?(?:\w+\s+)*?__global__\s.*?"
    r"(?P<name>\b(?!__launch_bounds__)\w+)\s*(?:<[^()]*>\s*)?\((?P<parameters>[^()]*)\)\s*$",
    re.DOTALL,
)
_BRACKETS = "()[]<>"


class Parameter(NamedTuple):
    """One parameter of a kernel."""

    type: str
    """As written, without qualifiers. For a pointer, what it points to."""
    name: str
    is_pointer: bool

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return DTYPES.get(self.type)


class KernelSource(NamedTuple):
    """The definition of a `__global__` function."""

    name: str
    template_parameters: tuple[str, ...]
    parameters: tuple[Parameter, ...]
    text: str

    def instantiated(self, expression: str) -> "KernelSource":
        """With the template arguments of a name such as `blur<float, 3>` put in."""
        listed = split_commas(expression.partition("<")[2].rpartition(">")[0], _BRACKETS)
        types = dict(zip(self.template_parameters, listed, strict=False))
        parameters = (
            each._replace(type=types.get(each.type, each.type)) for each in self.parameters
        )
        return self._replace(parameters=tuple(parameters))


def _parameter(text: str) -> Parameter:
    declared = _QUALIFIERS.sub(" ", text.partition("=")[0])
    *type, name = re.sub(r"\*|\[.*\]", " ", declared).split() or [""]
    is_pointer = "*" in declared or "[" in declared
    return Parameter(" ".join(type), name, is_pointer) if type else Parameter(name, "", is_pointer)


def kernels_in(text: str) -> Iterator[KernelSource]:
    for each in declarations(text):
        if each.is_function and (found := _KERNEL.search(each.head)):
            template = (
                _parameter(part).name for part in split_commas(found["template"] or "", _BRACKETS)
            )
            listed = (
                part for part in split_commas(found["parameters"], _BRACKETS) if part != "void"
            )
            yield KernelSource(
                found["name"],
                tuple(template),
                tuple(map(_parameter, listed)),
                text[each.start : each.end],
            )


def variable_dtype(text: str, name: str) -> np.dtype[Any] | None:
    """The element type of a `__constant__` or `__device__` variable, if it is a plain one."""
    earlier_names = r"(?:\w+\s*(?:\[[^;]*?\])?\s*,\s*)*"
    pattern = rf"\b__(?:constant|device)__([\w\s:]*?){earlier_names}\b{re.escape(name)}\s*[\[;=,]"
    found = re.search(pattern, without_comments(text))
    words = re.sub(r"__\w+__", " ", _QUALIFIERS.sub(" ", found[1])).split() if found else []
    return DTYPES.get(" ".join(words))
