"""Splits C++ source into its declarations, by braces and semicolons alone."""

import re
from collections.abc import Iterator
from typing import NamedTuple

COMMENT = r"//(?:\\\n|[^\n])*|/\*.*?\*/"
LITERAL = r"""R"\w*\(.*?\)\w*"|"(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]*|[^'\\\n])'"""
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)(?:\\\n|[^\n])*", re.MULTILINE)
_NOT_CODE = re.compile(f"{COMMENT}|{LITERAL}", re.DOTALL)
_SCOPE = re.compile(r"(?:\bnamespace\b[\w\s:]*|\bextern\s*)$")
_CLASS = re.compile(r"\b(?:struct|class|union)\b(?:\s*(?:__\w+__|alignas)\s*\([^()]*\))?[^()=]*$")
_FUNCTION = re.compile(r"\)[^()=]*$")
_START = re.compile(r"(?:\s|(?:public|private|protected)\s*:)*")


class Declaration(NamedTuple):
    """A declaration or a definition, outside any function."""

    start: int
    end: int
    head: str
    """Its code up to its first brace."""
    is_function: bool = False
    is_member: bool = False
    scope: str = ""
    """The namespaces round it, as in "outer::inner::"."""

    def lines_in(self, text: str) -> range:
        return range(text.count("\n", 0, self.start) + 1, text.count("\n", 0, self.end) + 2)


def blank(text: str) -> str:
    """Spaces in place of the text, with its lines kept."""
    return re.sub(r"[^\n]", " ", text)


def without_comments(text: str) -> str:
    """The text with its comments and literals blanked, so that every position stays."""
    return _NOT_CODE.sub(lambda found: blank(found[0]), text)


def _closing_braces(code: str) -> dict[int, int]:
    """Where each brace closes. The branches of an `#if` may each open the same body."""
    closings, opened, at_if = dict[int, int](), list[list[int]](), list[int]()
    others: list[list[int]] = []
    for token in re.finditer(rf"{DIRECTIVE.pattern}|[{{}}]", code, re.MULTILINE):
        if token[0] == "{":
            opened.append([token.start(), *(others.pop(0) if others else ())])
        elif token[0] == "}" and opened:
            closings |= dict.fromkeys(opened.pop(), token.start())
        elif token[1] in ("if", "ifdef", "ifndef"):
            at_if.append(len(opened))
        elif token[1] in ("else", "elif") and at_if:
            opened, others = opened[: at_if[-1]], opened[at_if[-1] :]
        elif token[1] == "endif":
            at_if, others = at_if[:-1], []
    return closings


def declarations(text: str) -> list[Declaration]:
    """Those inside namespaces and classes too. A class comes after its members."""
    uncommented = without_comments(text)
    closings = _closing_braces(uncommented)
    code = DIRECTIVE.sub(lambda found: blank(found[0]), uncommented)

    def between(start: int, stop: int, is_member: bool, scope: str) -> Iterator[Declaration]:
        position, head = start, ""
        while token := re.compile("[;{]").search(code, position, stop):
            first = _START.match(code, start).end()  # type: ignore[union-attr]
            is_first_brace, head = not head, head or code[first : token.start()]
            position = closings.get(token.start(), stop - 1) + 1 if token[0] == "{" else token.end()
            if token[0] == ";":
                yield Declaration(first, position, head, False, is_member, scope)
            elif is_first_brace and _SCOPE.search(head):
                name = (
                    "".join(head.rpartition("namespace")[2].split()) if "namespace" in head else ""
                )
                yield from between(token.end(), position - 1, False, scope + (name and f"{name}::"))
            elif is_first_brace and _CLASS.search(head):
                yield from between(token.end(), position - 1, True, scope)
                continue
            elif _FUNCTION.search(head) and code[position:stop].lstrip()[:1] not in (",", "{", ")"):
                yield Declaration(first, position, head, True, is_member, scope)
            else:
                continue  # An initialiser or an enumeration, which ends with a semicolon.
            start, head = position, ""

    return list(between(0, len(code), False, ""))


def split_commas(text: str, brackets: str = "()[]{}") -> list[str]:
    """Split at the commas that are outside these pairs of brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in brackets[::2]) - (character in brackets[1::2])
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [each.strip() for each in parts] if text.strip() else []


def definition_of(name: str) -> re.Pattern[str]:
    """Matches a macro's `#define` line, with the first word of its value."""
    return re.compile(rf"^[ \t]*#[ \t]*define[ \t]+{re.escape(name)}[ \t]+(\S+).*$", re.MULTILINE)
