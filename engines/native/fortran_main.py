"""Turns a Fortran main program into a module, so that the procedures in it can be called."""

import re
from collections.abc import Sequence

from kernelscope.engines.native.c_source import PARENTHESES
from kernelscope.engines.native.fortran_source import Statement, Unit, units_in

_ASSIGNED = re.compile(
    rf"(?:if\s*{PARENTHESES}\s*|do\s+(?:\d+\s+)?)?(\w+)\s*(?:{PARENTHESES})?\s*="
)
_FILLED = re.compile(
    rf"(?:allocate\s*\(|read\s*(?:{PARENTHESES}|\*)|call\s+random_number\s*\()(.*)"
)


def _body(program: Unit) -> list[Statement]:
    """Its executable statements, and the `contains` or `end` after them."""
    statements = program.statements
    stop = next((n for n, e in enumerate(statements) if e.text.lower() == "contains"), -1)
    own = [*statements[:stop], statements[stop]]
    return own[next(n for n, each in enumerate(own) if not each.is_specification) :]


def without_main_program(text: str) -> list[str]:
    """The file's lines, each in its place."""
    lines = text.split("\n")
    for unit in (each for each in units_in(text) if each.kind == "program" and each.statements):
        body = _body(unit)
        # With no procedures, it needs nothing, such as a module that is not installed.
        start = body[0] if body[-1].text.lower() == "contains" else unit.first
        for number in range(start.lines.start, body[-1].lines.start):
            lines[number] = lines[number] if lines[number].startswith("#") else ""
        lines[unit.first.lines.start] = f"module {unit.name}"
        lines[unit.statements[-1].lines.start] = "end module"
    return lines


def _given_values(statements: Sequence[Statement]) -> set[str]:
    names = set[str]()
    for text in (each.text.lower() for each in statements if not each.is_specification):
        if found := _ASSIGNED.match(text):
            names.add(found[1])
        elif found := _FILLED.match(text):
            names.update(re.findall(r"[a-z]\w*", re.sub(PARENTHESES, "", found[1])))
    return names


def unset_variables(procedure: Unit, procedures: Sequence[Unit]) -> list[str]:
    """The variables that a call would read, and that only the main program gives a value."""
    if procedure.host is None or procedure.host.kind != "program":
        return []
    reached, read, written = [procedure], set[str](), set[str]()
    for unit in reached:
        code = re.sub(r"""'[^']*'|"[^"]*\"""", "", "\n".join(e.text for e in unit.statements))
        words = set(re.findall(r"[a-z]\w*", code.lower()))
        reached += [e for e in procedures if e.name in words and e not in reached]
        read |= words - unit.declared_names()
        written |= _given_values(unit.statements) - unit.declared_names()
    allocated = [e for e in _body(procedure.host) if e.text.lower().startswith("allocate")]
    return sorted(
        read & (_given_values(_body(procedure.host)) - written | _given_values(allocated))
    )
