"""Finds the text of a memory access in its line of source. PTX gives only the line."""

import linecache
import re
from collections.abc import Iterator

from kernelscope.engines.cuda.ptx.syntax import Place

_SUBSCRIPTED = re.compile(r"\b[A-Za-z_]\w*(?=\s*\[)")
_NOT_LOCAL = re.compile(r"__shared__|__constant__|__device__|\b(?:return|else)\b")
_ASSIGNMENT = re.compile(r"(\.\w+)?\s*([-+*/|&^]?)=(?!=)")


def _subscripts(line: str) -> Iterator[tuple[str, str, str]]:
    """The name and the whole text of each subscript, and "=", "+=" or "" for what follows it."""
    for name in _SUBSCRIPTED.finditer(line):
        depth, end = 0, name.end()
        while end < len(line) and (depth or line[end:].lstrip().startswith("[")):
            depth, end = depth + (line[end] == "[") - (line[end] == "]"), end + 1
        assigned = _ASSIGNMENT.match(line, end)
        yield name[0], line[name.start() : end], f"{assigned[2]}=" if assigned else ""


def access_text(place: Place, array: str, writes: bool) -> str:
    """The subscript that an access is from, such as `tile[y][x]`, or else the array's name.

    `array` is the name of the allocation, which a device function may know by another.
    """
    line = linecache.getline(place.file, place.line)
    at_column = re.match(r"\w*", line[max(place.column - 1, 0) :])
    subscripts = list(_subscripts(line))
    # A Python kernel's column points to the array. In C, it is often the statement's start.
    names = [at_column[0], array] if at_column and place.file.endswith(".py") else [array]
    fitting = [each for each in subscripts if (each[2] if writes else each[2] != "=")]
    for name in names:
        if texts := {text for found, text, _ in fitting if found == name}:
            return texts.pop() if len(texts) == 1 else f"{name}[…]"
        if name and re.search(rf"\b{re.escape(name)}\b", line):
            return name
    return fitting[0][1] if len(fitting) == 1 else array or line.strip() or "memory"


def local_array_at(place: Place) -> str:
    """The name of the local array that a line reads, if it is seen to read one.

    Unoptimised C also copies structs through local memory, with their padding and unset members.
    """
    source = "".join(linecache.getlines(place.file))
    for name, _, assignment in _subscripts(linecache.getline(place.file, place.line)):
        # What a statement has before the array's name. In a declaration that is its type.
        before = re.findall(rf"[;{{}})]([^;{{}}()=]*[\w>,])\s+{name}\s*\[[^;]*?\]\s*[;,=]", source)
        if assignment != "=" and not all(map(_NOT_LOCAL.search, before)):
            return name
    return ""
