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


def _readable(text: str) -> str:
    return _OF_A_MODULE.sub("", _MANGLED.sub(_demangled, text))


def reached(assembly: str, called: str) -> list[str]:
    """The labels and instructions of the called function, and of those that it uses."""
    functions = _functions(assembly)
    names = [each for each in functions if each.lstrip("_") == RUN]
    bodies = []
    for name in names:
        instructions = (each for each in functions[name] if each[0] == " ")
        used = dict.fromkeys(_SYMBOL.findall("\n".join(instructions)))
        names += [each for each in used if each in functions and each not in names]
        body = [_readable(e) for e in functions[name] if e[0] == " " or e[:-1] in used]
        bodies.append((_readable(name), body))
    own = [(name, body) for name, body in bodies if "kernelscope_" not in name]
    is_called = re.compile(rf"(?:.*::|_)?{re.escape(called)}_?(?:\.(?!_omp).*)?", re.I).fullmatch
    if not any(is_called(name) for name, _ in own):  # Fortran's wrapper may have it inlined.
        own.insert(0, (called, bodies[0][1]))
    return [line for name, body in own for line in (f"{name}:", *body)]
