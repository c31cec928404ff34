"""The machine code that one call can reach, from the assembly that GCC or clang prints."""

import re

from kernelscope.engines.native.function import RUN

_LOCAL_LABEL = re.compile(r"\.L|L[A-Z]*\d|Ltmp|Lfunc")
_SYMBOL = re.compile(r"[\w.]+")
_MANGLED = re.compile(r"\b_?_Z(?:L|Z|NK?)*(\d\w+)")
_OF_A_MODULE = re.compile(r"\b__\w+?_MOD_")


def _demangled(symbol: re.Match[str]) -> str:
    names, rest = [], symbol[1]
    while length := re.match(r"L?(\d+)", rest):
        stop = length.end() + int(length[1])
        names.append(rest[length.end() : stop])
        rest = rest[stop:]
    return "::".join(names)


def _functions(assembly: str) -> dict[str, list[str]]:
    functions, lines = dict[str, list[str]](), list[str]()
    for line in assembly.replace(".localalias", "").splitlines():
        text = " ".join(re.sub(r"(?:^|\s)(?:#+ |#[A-Z]|//|; ).*", "", line).split())
        if text.endswith(":") and not _LOCAL_LABEL.match(text):
            lines = functions[text[:-1]] = []
        elif text.endswith(":"):
            lines.append(text)
        elif text and not text.startswith("."):
            mnemonic, _, operands = text.partition(" ")
            lines.append(f"    {mnemonic:<12} {operands}".rstrip())
    return {name: each for name, each in functions.items() if any(e[0] == " " for e in each)}


def reached(assembly: str) -> list[str]:
    """The labels and instructions of the called function, and of those that it uses."""
    functions = _functions(assembly)
    names = [each for each in functions if each.lstrip("_") == RUN]
    listed = []
    for name in names:
        body = functions[name]
        used = dict.fromkeys(_SYMBOL.findall("\n".join(e for e in body if e[0] == " ")))
        own = [each for each in used if each in functions and each not in names]
        names += own
        # Fortran's wrapper may have the whole procedure inlined into it.
        is_wrapper = "kernelscope_" in name and not any(line[:-1] in used for line in body)
        if not (is_wrapper or "kernelscope_wrapper" in name):
            listed += [f"{name}:", *(e for e in body if e[0] == " " or e[:-1] in used)]
    return [_OF_A_MODULE.sub("", _MANGLED.sub(_demangled, each)) for each in listed]
