"""A variant of ours as a file of the user's own, with all that it needs from its module."""

import ast
import inspect
import re
import sys

from kernelscope.engines import catalogue
from kernelscope.engines.errors import InputError
from kernelscope.engines.sources import python_function
from kernelscope.engines.variant import Variant

_HEADER = '''"""A copy of {filter}'s {engine} {name}. Save it, and its pane runs again.

What it imports from kernelscope.engines is private, and may change in another version.
"""
'''


def _defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {each.asname or each.name.partition(".")[0] for each in statement.names}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, ast.Store)}


def _text(statement: ast.stmt, lines: list[str]) -> str:
    first = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
    return "\n".join(lines[first - 1 : statement.end_lineno])


def _module_source(name: str) -> str:
    """With any module that continues it, as `cuda_runs` does `cuda`, in place of its import."""
    return re.sub(
        rf"(?m)^from ({re.escape(name)}_\w+) import .*$",
        lambda found: _module_source(found[1]),
        inspect.getsource(sys.modules[name]),
    )


def copy_of(variant: Variant, name: str) -> str:
    """The text of a file that adds the same variant under this name."""
    if variant.origin:
        raise InputError(
            f"{variant.name} is already in a file of your own: {variant.origin[-1].path}"
        )
    function = python_function(catalogue.implementation(variant).function)
    source = _module_source(function.__module__)
    body, lines = ast.parse(source).body, source.splitlines()
    (own,) = (each for each in body if function.__name__ in _defined(each))
    assert isinstance(own, ast.FunctionDef)
    decorator = own.decorator_list[0]
    assert isinstance(decorator, ast.Call)
    given = (k for k in decorator.keywords if k.arg not in ("engine", "name", "pitfall"))
    arguments = [
        f'"{variant.filter}"',
        f'engine="{variant.engine}"',
        f'name="{name}"',
        *map(ast.unparse, given),
    ]
    rest = lines[decorator.end_lineno : own.end_lineno]
    top = "\n".join([f"@variant({', '.join(arguments)})", *rest])
    body = [each for each in body if each is own or not _text(each, lines).startswith("@variant(")]
    texts: dict[ast.stmt, str] = {own: top}
    wanted = set(re.findall(r"\w+", top))
    while needed := [each for each in body if each not in texts and _defined(each) & wanted]:
        for each in needed:
            texts[each] = _text(each, lines)
            wanted |= {node.id for node in ast.walk(each) if isinstance(node, ast.Name)}
    parts = [_HEADER.format(filter=variant.filter, engine=variant.engine, name=variant.name)]
    for each in filter(texts.__contains__, body):
        parts.append("\n\n" * isinstance(each, ast.FunctionDef | ast.ClassDef) + texts[each])
    return "\n".join(dict.fromkeys(parts)) + "\n"
