"""Parses the header comment of a file in a compiled language."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from kernelscope.engines.compiled.declarations import COMMENT, LITERAL, split_commas
from kernelscope.engines.core.errors import InputError

_TOKEN = re.compile(
    r"^[^\S\n]*//[^\S\n]*(?P<line>[^\n]*)"
    rf"|^[ \t]*#[ \t]*(?P<directive>\w*)(?:\\\n|{COMMENT}|{LITERAL}|[^\n])*"
    r'|(?P<scope>\b(?:extern\s*"C(?:\+\+)?"|namespace[\w\s:]*?)\s*\{)'
    rf"|{COMMENT}|{LITERAL}|[{{}}]",
    re.DOTALL | re.MULTILINE,
)
_ENTRY = re.compile(r"(kernelscope|sweep|call|block|grid|shared)\s*:\s*(.*?)\s*")
_CALL = re.compile(r"([\w:]+\s*(?:<[^<>]*(?:<[^<>]*>[^<>]*)*>)?)\s*\((.*)\)\s*;?\s*(?://.*)?")
_SIDE = r"(?:\d+|[A-Z_][A-Z\d_]*)"
_ARITHMETIC = r"[-+*/%(),<>. ]*(?:(?:\d+|[A-Za-z_]\w*)\b(?: *[-+*/%(),<>.][-+*/%(),<>. ]*|$))+"
"""Names and numbers with operators between, which prose does not have."""


class Call(NamedTuple):
    """A call, as the text of its expressions. A part that the file leaves open is empty."""

    function: str = ""
    arguments: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    grid: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()


class Header(NamedTuple):
    """The values of a file's header lines."""

    filter: str | None
    sweeps: list[str]
    calls: list[Call]
    """Without a `call` line, there is one that names no function."""


def _comments(text: str) -> Iterator[list[str]]:
    """Each run of whole-line `//` comments outside bodies and block comments."""
    # For each open brace, whether it starts a body. A namespace or `extern "C"` does not.
    braces, at_if, run, end = list[bool](), list[list[bool]](), list[str](), 0
    for token in _TOKEN.finditer(text):
        if token["line"] is not None and not any(braces):
            if token.start() > end + 1:
                yield run
                run = []
            run.append(token["line"])
            end = token.end()
        elif token["scope"] or token[0] == "{":
            braces.append(not token["scope"])
        elif token[0] == "}":
            braces = braces[:-1]
        elif token["directive"] in ("if", "ifdef", "ifndef"):
            at_if.append(braces.copy())
        elif token["directive"] in ("else", "elif") and at_if:
            braces = at_if[-1].copy()  # Each branch may open the same body.
        elif token["directive"] == "endif":
            at_if = at_if[:-1]
    yield run


def _sides(value: str) -> tuple[str, ...]:
    """The sides in `16x16`, `TILE x 8`, `16, 16` or `dim3(16, 16)`."""
    value = re.sub(r"\bblockDim\.", "blockDim_", value.partition("//")[0].strip())
    listed = re.sub(r"\s*×\s*|\s+x\s+|(?<=[\d)])x", ", ", value)
    inner = re.fullmatch(r"(?:dim3\s*)?\((.*)\)", listed)
    sides = split_commas(inner[1]) if inner and (len(split_commas(listed)) == 1) else []
    return tuple(sides if len(sides) > 1 or (sides and listed[0] == "d") else split_commas(listed))


def _is_well_formed(key: str, value: str) -> bool:
    if key == "call":
        return bool(_CALL.fullmatch(value))
    is_plain = all(re.fullmatch(_ARITHMETIC, each) for each in _sides(value))
    return is_plain and bool(re.search(r"\d|[A-Z]{2}|rows|cols", value))


def _calls(lines: list[tuple[str, str]]) -> list[Call]:
    """Launch lines serve the run of `call` lines above them. Those above the first serve all."""
    usual, calls, first = Call(), list[Call](), 0
    for number, (key, value) in enumerate(lines):
        if key == "call":
            if (found := _CALL.fullmatch(value)) is None:
                raise InputError(
                    f"a call is written as 'blur(image, out, rows, cols)', not '{value}'"
                )
            first = first if number and lines[number - 1][0] == "call" else len(calls)
            calls.append(
                usual._replace(function=found[1].strip(), arguments=tuple(split_commas(found[2])))
            )
            continue
        if not 1 <= len(sides := _sides(value)) <= (1 if key == "shared" else 3):
            raise InputError(f"its {key} line has {len(sides)} values")
        setting: dict[str, Any] = {key: sides}
        if calls:
            calls[first:] = [each._replace(**setting) for each in calls[first:]]
        elif not getattr(usual, key):
            usual = usual._replace(**setting)
    return calls or [usual]


def read_header(text: str) -> Header:
    """Parse the header: the comment that names the filter. Its values are validated later.

    A line in another comment counts only where it has the form of a header line. Unless the header
    has a call, `call`, `grid` and `shared` lines are prose, as they were in the first release.
    """
    runs = [[(m[1], m[2]) for m in map(_ENTRY.fullmatch, run) if m] for run in _comments(text)]
    header = next((run for run in runs if "kernelscope" in dict(run)), [])
    lines = [(key, value, run is header) for run in runs for key, value in run]
    sweeps = [
        value
        for key, value, is_header in lines
        if key == "sweep" and (is_header or re.fullmatch(r"\w+([\s,=]+[-+]?\d[\w.]*)+,?", value))
    ]
    swept = {re.split(r"[\s,=]", each)[0] for each in sweeps}
    if any(key == "call" and re.match(r"[\w:]+ ?(<[^<].*>)?\(", value) for key, value in header):
        launches = [
            (key, value)
            for key, value, is_header in lines
            if key not in ("kernelscope", "sweep") and (is_header or _is_well_formed(key, value))
        ]
    else:
        launches = [
            (key, value)
            for key, value, is_header in lines
            if key == "block"
            and (is_header or all(e in swept or re.fullmatch(_SIDE, e) for e in _sides(value)))
        ]
    named = (value for key, value in header if key == "kernelscope")
    return Header(next(named, None), sweeps, _calls(launches))
