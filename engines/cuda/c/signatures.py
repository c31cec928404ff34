"""The kernels of a `.cu` file, with the types that its source gives them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kernelscope.engines.compiled.declarations import declarations
from kernelscope.engines.compiled.parameters import Parameter, parameters_in

_KERNEL = re.compile(
    r"(?:template\s*<(?P<template>.*?)>\s*)?(?:\w+\s+)*?__global__\s.*?"
    r"(?P<name>\b(?!__launch_bounds__)\w+)\s*(?:<[^()]*>\s*)?"
    r"\((?P<parameters>(?:[^()]|\(\s*\*\s*\w*\s*\))*)\)\s*$",
    re.DOTALL,
)


class KernelSource(NamedTuple):
    """The definition of a `__global__` function."""

    name: str
    template_parameters: tuple[str, ...]
    parameters: tuple[Parameter, ...]
    text: str
    lines: range


def kernels_in(text: str) -> Iterator[KernelSource]:
    for each in declarations(text):
        if each.is_function and (found := _KERNEL.search(each.head)):
            yield KernelSource(
                found["name"],
                tuple(part.name for part in parameters_in(found["template"] or "")),
                parameters_in(found["parameters"]),
                text[each.start : each.end],
                each.lines_in(text),
            )
