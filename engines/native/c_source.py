"""Reads the functions of a preprocessed C or C++ file, and writes the wrappers that call them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kernelscope.engines.compiled.declarations import declarations, split_commas
from kernelscope.engines.compiled.expressions import constants_in
from kernelscope.engines.compiled.parameters import (
    ALL_BRACKETS,
    Parameter,
    parameter_of,
    parameters_in,
)
from kernelscope.engines.native.arguments import STRUCT, VOID, Formal
from kernelscope.engines.native.compiler import WRAPPER

PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_MARKER = re.compile(r'^# \d+ "(.*)"([ \d]*)\n', re.MULTILINE)
_NOT_THE_TYPE = re.compile(rf"\b(?:__attribute__\s*{PARENTHESES}|inline\b|extern\b)|\[\[.*?\]\]")
_FUNCTION = re.compile(
    rf"(?:template\s*<(?P<template>.*?)>)?(?P<result>[^()]*?)\b(?P<name>\w+)\s*(?P<listed>{PARENTHESES})",
    re.DOTALL,
)
_METHOD = re.compile(r"[^(]*::\s*~?\w+\s*\(")
_ENUMERATION = re.compile(r"\benum\b[^{};]*\{([^{}]*)\}")
_EXPORTED = '__attribute__((visibility("default")))'
_C_KINDS = {
    "b": ["_Bool"],
    "f": ["float", "double", "long double"],
    "c": ["float _Complex", "double _Complex"],
    "i": ["signed char", "short", "int", "long", "long long"],
    "u": [f"unsigned {each}" for each in ("char", "short", "int", "long", "long long")],
}
_CPP_FIELDS = 6


class Definition(NamedTuple):
    """A function that the user's own files define."""

    name: str
    parameters: tuple[Parameter, ...]
    result: Parameter
    template_parameters: tuple[str, ...]
    scope: str
    """The namespaces round it, as in "outer::inner::"."""


def _users_part(preprocessed: str) -> str:
    _, *parts = _MARKER.split(preprocessed)
    is_own = {WRAPPER: False}
    sections = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    # A system header's first marker has the flag 3.
    return "".join(
        text for file, flags, text in sections if is_own.setdefault(file, "3" not in flags)
    )


def definitions_in(preprocessed: str) -> Iterator[Definition]:
    typedefs: dict[str, Parameter] = {}

    def resolved(declared: Parameter) -> Parameter:
        """With the pointers and sizes that its typedef has."""
        if not (meant := typedefs.get(declared.type)):
            return declared
        sides = (*(declared.sides or [""] * declared.pointers), *meant.sides) if meant.sides else ()
        pointers = max(declared.pointers, 1) if meant.sides else declared.pointers + meant.pointers
        return Parameter(meant.type, declared.name, pointers, sides or declared.sides)

    for each in declarations(_users_part(preprocessed)):
        head = _NOT_THE_TYPE.sub(" ", each.head).strip()
        if head.startswith("typedef "):
            first, *others = split_commas(head.removeprefix("typedef "), ALL_BRACKETS)
            for text in first, *(f"{parameter_of(first).type} {other}" for other in others):
                if (meant := resolved(parameter_of(text))).pointers:
                    typedefs[meant.name] = meant
        elif each.is_member or _METHOD.match(head):
            continue
        elif each.is_function and (found := _FUNCTION.match(head)) and found["name"] != "main":
            yield Definition(
                found["name"],
                tuple(map(resolved, parameters_in(found["listed"][1:-1]))),
                resolved(parameter_of(f"{found['result'].strip() or 'int'} result")),
                tuple(part.name for part in parameters_in(found["template"] or "")),
                each.scope,
            )


def constants_of(preprocessed: str) -> dict[str, str]:
    """The text of the constants that an array's sizes may name."""
    own = _users_part(preprocessed)
    members = (e.partition("=") for listed in _ENUMERATION.findall(own) for e in listed.split(","))
    return constants_in(own) | {name.strip(): value for name, _, value in members if value}


def _c_description(declared: Parameter) -> str:
    if declared.type == "void":
        return f"'{VOID}', 0"
    kinds = ", ".join(f"{type}: '{kind}'" for kind, types in _C_KINDS.items() for type in types)
    plain_char = "char: (char)-1 < 0 ? 'i' : 'u'"
    value = f"*({declared.type}*)0"
    return f"_Generic({value}, {kinds}, {plain_char}, default: '{STRUCT}'), sizeof({value})"


def _c_result(function: Definition) -> Parameter:
    return Parameter("void", "") if function.result.pointers else function.result


def c_wrapper(function: Definition) -> str:
    arguments = ", ".join(
        f"kernelscope_given[{number}].kernelscope_data"
        if each.pointers
        else f"*({each.type}*)kernelscope_given[{number}].kernelscope_data"
        for number, each in enumerate(function.parameters)
    )
    result, call = _c_result(function), f"kernelscope_function({arguments})"
    if result.type != "void":
        target = f"kernelscope_given[{len(function.parameters)}].kernelscope_data"
        call = f"{result.type} kernelscope_result = {call}; if (sizeof kernelscope_result <= 16) "
        call += f"*({result.type}*){target} = kernelscope_result"
    types = ", ".join(map(_c_description, (*function.parameters, result)))
    # A call through a volatile pointer keeps the function whole, for the Code tab.
    return f"""
        extern __typeof__({function.name}) {function.name};
        struct kernelscope_given {{ void* kernelscope_data; long long kernelscope_shape[4]; }};
        {_EXPORTED} void kernelscope_describe(long long* kernelscope_table) {{
            const long long kernelscope_types[] = {{{types}}};
            __builtin_memcpy(kernelscope_table, kernelscope_types, sizeof kernelscope_types);
        }}
        {_EXPORTED} const char* kernelscope_run(struct kernelscope_given* kernelscope_given) {{
            __typeof__({function.name})* volatile kernelscope_function = {function.name};
            {call};
            return 0;
        }}
    """


def c_formals(
    function: Definition, table: Sequence[int], constants: Mapping[str, str]
) -> list[Formal]:
    """Its parameters, and then its result."""
    declared, formals = (*function.parameters, _c_result(function)), []
    for each, kind, size in zip(declared, table[::2], table[1::2], strict=False):
        sides = each.sides if each.pointers == 1 else ()
        formals.append(
            Formal(each.name, chr(kind), size, each.pointers, sides, constants=constants)
        )
    return formals


def cpp_wrapper(name: str) -> str:
    return f"""
        using kernelscope_call = decltype(kernelscope_wrapper::kernelscope_call_of({name}));
        extern "C" {{
        {_EXPORTED} void kernelscope_describe(long long* kernelscope_table)
            {{ kernelscope_call::kernelscope_describe(kernelscope_table); }}
        {_EXPORTED} const char* kernelscope_prepare(
            kernelscope_wrapper::kernelscope_given* kernelscope_args, void** kernelscope_state)
            {{ return kernelscope_call::kernelscope_prepare(kernelscope_args, kernelscope_state); }}
        {_EXPORTED} const char* kernelscope_run(kernelscope_call* kernelscope_state)
            {{ return kernelscope_state->kernelscope_run({name}); }}
        {_EXPORTED} const char* kernelscope_finish(kernelscope_call* kernelscope_state)
            {{ return kernelscope_state->kernelscope_finish(); }}
        }}
    """


def cpp_formals(function: Definition, table: Sequence[int]) -> list[Formal]:
    """Its parameters, and then its result."""
    count = table[0]
    is_same = len(function.parameters) == count
    names = [each.name for each in function.parameters] if is_same else [""] * count
    formals = []
    for number, name in enumerate([*names, ""]):
        kind, size, levels, is_vector, *sizes = table[1 + number * _CPP_FIELDS :][:_CPP_FIELDS]
        sides = ("", *(str(each) for each in sizes if each)) if any(sizes) else ()
        formals.append(Formal(name, chr(kind), size, levels, sides, bool(is_vector)))
    return formals
