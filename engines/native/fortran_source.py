"""Reads the procedures of a free-form Fortran file, and how they declare their arguments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelscope.engines.compiled.declarations import split_commas
from kernelscope.engines.native.c_source import PARENTHESES

_TYPE = (
    r"(?:integer|real|double\s*precision|logical|complex|character|type(?=\s*\()|class(?=\s*\())"
    rf"(?:\s*\*\s*\d+|\s*{PARENTHESES})?"
)
_DECLARATION = re.compile(
    rf"(?P<type>{_TYPE})(?:\s*(?P<attributes>,.*?)?::|(?<=\W)|\s)(?P<names>.+)", re.I
)
_ATTRIBUTE = re.compile(
    rf"(?P<attributes>dimension|value|allocatable|pointer|intent\s*{PARENTHESES})"
    r"(?:\s*::|\s)\s*(?P<names>[a-z].*)",
    re.I,
)
_PROCEDURE = re.compile(
    rf"(?:(?:pure|impure|elemental|recursive)\s+|(?P<type>{_TYPE})\s*)*"
    r"(?P<kind>subroutine|function)\s+(?P<name>\w+)\s*(?:\((?P<arguments>[^)]*)\))?(?P<rest>.*)",
    re.I,
)
_UNIT = re.compile(
    r"(?P<kind>program|module)\s+(?P<name>\w+)|(?:abstract\s+)?interface\b[^=]*", re.I
)
_TYPE_DEFINITION = re.compile(r"type\s*(?:,.*)?::.*|type\s+\w+", re.I)
_END = re.compile(r"end\s*(?:(?:program|module|subroutine|function|interface|type)\b.*)?", re.I)
_IMPLICIT = re.compile(rf"({_TYPE})\s*\(([-a-z\s,]+)\)(?=\s*(?:,|$))", re.I)
_OLD_PARAMETER = re.compile(r"parameter\s*\((.*)\)", re.I)
_IMPORT = re.compile(r"(?:use|include)\b(?!\s*[=(]).*", re.I)
_OTHER_SPECIFICATION = re.compile(
    rf"{_IMPORT.pattern}|(?:implicit|common|data|save|external|intrinsic|target)\b(?!\s*[=(]).*",
    re.I,
)
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|!.*|;|[^'"!;]+|.""")


class Statement(NamedTuple):
    """One statement, without its comments and continuations."""

    text: str
    lines: range
    """Counted from 0."""

    @property
    def constants(self) -> dict[str, str]:
        """The text of each named constant that it defines."""
        found, old = _DECLARATION.fullmatch(self.text), _OLD_PARAMETER.fullmatch(self.text)
        is_parameter = found and "parameter" in (found["attributes"] or "").lower()
        listed = old[1] if old else found["names"] if found and is_parameter else ""
        pairs = (each.partition("=") for each in split_commas(listed.lower()))
        return {name.strip(): value.strip() for name, _, value in pairs}

    @property
    def is_specification(self) -> bool:
        patterns = _DECLARATION, _ATTRIBUTE, _OLD_PARAMETER, _OTHER_SPECIFICATION
        return any(each.fullmatch(self.text) for each in patterns)


class Variable(NamedTuple):
    """An argument or a result, as it is declared."""

    name: str
    type: str
    bounds: tuple[str, ...]
    attributes: str

    @property
    def has_assumed_shape(self) -> bool:
        return any(each.endswith(":") for each in self.bounds)


@dataclass(eq=False)
class Unit:
    """A program, a module, a procedure, an interface or a type."""

    kind: str
    name: str
    first: Statement
    host: "Unit | None"
    statements: list[Statement] = field(default_factory=list)
    """Its own, which end with its `end`."""

    def _implicit_type(self, name: str) -> str:
        rules = (each.text for each in self.statements if each.text.lower().startswith("implicit"))
        for found in (found for each in rules for found in _IMPLICIT.finditer(each)):
            if re.match(f"[{''.join(re.findall(r'[a-z](?:-[a-z])?', found[2].lower()))}]", name):
                return found[1]
        if self.host:
            return self.host._implicit_type(name)
        return "integer" if name[0] in "ijklmn" else "real"

    def _variable(self, name: str, type: str = "") -> Variable:
        bounds, attributes = "", ""
        for statement in self.statements:
            found = _DECLARATION.fullmatch(statement.text) or _ATTRIBUTE.fullmatch(statement.text)
            for entity in split_commas(found["names"]) if found else ():
                if found and (own := re.match(rf"{name}\b\s*({PARENTHESES})?", entity, re.I)):
                    attributes += (found["attributes"] or "").lower()
                    shared = re.search(rf"dimension\s*({PARENTHESES})", attributes)
                    type = found.groupdict().get("type") or type
                    bounds = own[1] or bounds or (shared[1] if shared else "")
        listed = tuple(split_commas(bounds[1:-1].lower()))
        return Variable(name, type or self._implicit_type(name), listed, attributes)

    def declared_names(self) -> set[str]:
        """Of a procedure's arguments and its own variables."""
        declarations = filter(None, (_DECLARATION.fullmatch(e.text) for e in self.statements))
        entities = (each for found in declarations for each in split_commas(found["names"]))
        names = {re.split(r"\W", each.lower())[0] for each in entities}
        return names | {each.name for each in self.variables()[0]}

    def constant_statements(self) -> Iterator[str]:
        """Those that the kinds of its variables may depend on."""
        for each in self.statements:
            if _OLD_PARAMETER.fullmatch(each.text):
                yield from (f"{self._variable(name).type} {name}" for name in each.constants)
            if each.constants or _IMPORT.fullmatch(each.text):
                yield each.text

    def interface(self) -> list[str]:
        """A procedure's declarations, but for those of a type that it may define itself."""
        own = (each.text for each in self.statements if each.is_specification)
        plain = (each for each in own if not re.match(r"(?:type|class|data|save)\b", each, re.I))
        return ["interface", self.first.text, *plain, f"end {self.kind}", "end interface"]

    def variables(self) -> tuple[list[Variable], Variable | None]:
        """A procedure's arguments, and a function's result."""
        head = _PROCEDURE.fullmatch(self.first.text)
        assert head is not None
        arguments = [
            self._variable(e) for e in re.findall(r"\w+", (head["arguments"] or "").lower())
        ]
        named = re.search(r"result\s*\(\s*(\w+)", head["rest"].lower())
        result = self._variable(named[1] if named else self.name, head["type"] or "")
        return arguments, result if self.kind == "function" else None


def _statements(text: str) -> Iterator[Statement]:
    parts, start = [""], None
    for number, line in enumerate(text.split("\n")):
        tokens = [each for each in _TOKEN.findall(line.strip().removeprefix("&")) if each[0] != "!"]
        if not tokens or line.startswith("#"):
            continue
        start = number if start is None else start
        for token in tokens:
            parts = [*parts, ""] if token == ";" else [*parts[:-1], parts[-1] + token]
        if parts[-1].rstrip().endswith("&"):
            parts[-1] = parts[-1].rstrip()[:-1]
            continue
        unlabelled = (re.sub(r"^\d+\s+", "", each.strip()) for each in parts)
        yield from (Statement(each, range(start, number + 1)) for each in unlabelled if each)
        parts, start = [""], None


def units_in(text: str) -> list[Unit]:
    units, current = list[Unit](), None
    for statement in _statements(text):
        found = _PROCEDURE.fullmatch(statement.text) or _UNIT.fullmatch(statement.text)
        if found or _TYPE_DEFINITION.fullmatch(statement.text):
            kind, name = (found["kind"], found["name"]) if found else ("type", "")
            units.append(
                Unit((kind or "interface").lower(), (name or "").lower(), statement, current)
            )
            current = units[-1]
        elif current:
            current.statements.append(statement)
            current = current.host if _END.fullmatch(statement.text) else current
    return units


def constants_in(text: str, procedure: Unit | None = None) -> dict[str, str]:
    """The text of the named constants that are outside procedures, and of this procedure's own."""
    shared = [each for each in units_in(text) if each.kind in ("module", "program")]
    own = [unit for unit in (procedure and procedure.host, procedure) if unit]
    statements = (each for unit in (*shared, *own) for each in unit.statements)
    return {name: value for each in statements for name, value in each.constants.items()}


def procedures_in(text: str) -> list[Unit]:
    """Those that can be called: external ones, and those of a module or of the main program."""
    return [
        each
        for each in units_in(text)
        if each.kind in ("subroutine", "function")
        if each.host is None or each.host.kind in ("module", "program")
    ]
