"""Writes a built-in variant as a file of the user's own, with all the filter's code that it uses.

The file imports nothing of ours but `kernelscope.kit`, so that everything else is free to move.
"""

import ast
import functools
import graphlib
import importlib
import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.sources import python_function
from kernelscope.engines.core.variant import Variant

_HEADER = '"""A copy of {filter}\'s {engine} {name}. Save it, and its pane runs again."""'
_FILTERS = "kernelscope.engines.filters."
_KITS = {"core": "kernelscope.kit", "cpu": "kernelscope.kit.cpu", "cuda": "kernelscope.kit.cuda"}
"""The part of the kit that offers the names of each package of the engines."""
_LINE = 100


class _Name(NamedTuple):
    """A global name, in the module that defines it."""

    module: str
    name: str


def _defined(statement: ast.AST) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [each.id for each in names if isinstance(each.ctx, ast.Store)]


def _local_names(statement: ast.stmt) -> set[str]:
    if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return set()
    nodes = [node for node in ast.walk(statement) if node is not statement]
    bound = (_defined(node) for node in nodes if isinstance(node, ast.Name | ast.FunctionDef))
    return {node.arg for node in nodes if isinstance(node, ast.arg)}.union(*bound)


class _Module:
    """One module of a filter: its source, and what each of its global names stands for."""

    def __init__(self, name: str, source: str) -> None:
        self.name, self.source = name, source
        self.definitions: dict[str, ast.stmt] = {}
        self.imports: dict[str, _Name] = {}
        """For `import numpy as np`, the name within the module is empty."""
        for statement in ast.parse(self.source).body:
            if isinstance(statement, ast.ImportFrom):
                for each in statement.names:
                    imported = _Name(statement.module or "", each.name)
                    self.imports[each.asname or each.name] = imported
            elif isinstance(statement, ast.Import):
                self.imports |= {e.asname or e.name: _Name(e.name, "") for e in statement.names}
            else:
                self.definitions |= dict.fromkeys(_defined(statement), statement)

    def resolve(self, name: str) -> _Name:
        """Follow imports from other filter modules to the definition."""
        if (imported := self.imports.get(name)) and imported.module.startswith(_FILTERS):
            return _module(imported.module).resolve(imported.name)
        return _Name(self.name, name)

    def _imported_module(self, node: ast.expr) -> "_Module | None":
        imported = self.imports.get(node.id) if isinstance(node, ast.Name) else None
        # A filter's package holds only modules.
        if imported and imported.module.rpartition(".")[0] == _FILTERS.rstrip("."):
            return _module(".".join(imported))
        return None

    def references(self, statement: ast.stmt) -> Iterator[tuple[ast.expr, _Name]]:
        """Each use of a global name in the statement, such as `LANES` or `tiles.workspace`."""
        known = (self.definitions.keys() | self.imports.keys()) - _local_names(statement)
        for node in ast.walk(statement):
            if isinstance(node, ast.Attribute) and (other := self._imported_module(node.value)):
                yield node, other.resolve(node.attr)
            elif (
                isinstance(node, ast.Name) and node.id in known and not self._imported_module(node)
            ):
                yield node, self.resolve(node.id)

    def text(self, statement: ast.stmt, names: Mapping[_Name, str]) -> list[str]:
        """The statement's lines, with its global names as the copy spells them."""
        # Columns in a syntax tree count bytes.
        lines = self.source.encode().splitlines()
        uses = sorted(self.references(statement), key=lambda use: -use[0].col_offset)
        for node, name in uses:
            line, spelt = lines[node.lineno - 1], names.get(name, name.name).encode()
            lines[node.lineno - 1] = line[: node.col_offset] + spelt + line[node.end_col_offset :]
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            old, new = statement.name, names[_Name(self.name, statement.name)]
            at = statement.lineno - 1
            lines[at] = lines[at].replace(f" {old}".encode(), f" {new}".encode(), 1)
        first = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
        return [each.decode() for each in lines[first - 1 : statement.end_lineno]]


@functools.cache
def _module(name: str) -> _Module:
    return _Module(name, inspect.getsource(importlib.import_module(name)))


def _import_lines(imported: Mapping[str, _Name]) -> list[str]:
    lines, by_module = [], defaultdict(list)
    for local, (module, name) in sorted(imported.items()):
        renaming = "" if local == (name or module) else f" as {local}"
        if not name:
            lines.append(f"import {module}{renaming}")
        else:
            source = _KITS[module.split(".")[2]] if module.startswith("kernelscope.") else module
            by_module[source].append(name + renaming)
    for module in sorted(by_module, key=lambda each: (each.startswith("kernelscope"), each)):
        line = f"from {module} import {', '.join(by_module[module])}"
        listed = "".join(f"    {each},\n" for each in by_module[module])
        lines.append(line if len(line) <= _LINE else f"from {module} import (\n{listed})")
    return lines


def _with_own_decorator(module: _Module, function: str, variant: Variant, name: str) -> _Module:
    """The module, with that function registered for one engine and under a new name."""
    statement = module.definitions[function]
    assert isinstance(statement, ast.FunctionDef)
    decorator = statement.decorator_list[0]
    assert isinstance(decorator, ast.Call)
    kept = (each for each in decorator.keywords if each.arg not in ("engine", "name", "pitfall"))
    arguments = f'"{variant.filter}"', f'engine="{variant.engine}"', f'name="{name}"'
    lines = module.source.splitlines()
    own = f"@variant({', '.join([*arguments, *map(ast.unparse, kept)])})"
    lines[decorator.lineno - 1 : decorator.end_lineno] = [own]
    return _Module(module.name, "\n".join(lines))


class _Bundle:
    """A function, and every definition and import of the filters' modules that it needs."""

    def __init__(self, home: _Module, function: str) -> None:
        self._modules = {home.name: home}
        self._statements: dict[ast.stmt, _Module] = {}
        self._imports: dict[str, _Name] = {}
        self._needs: dict[str, dict[str, None]] = {home.name: {}}
        self._shadowed: set[_Name] = set()
        """Names that a function uses through their module while it has a variable so named."""
        self._add(_Name(home.name, function))

    def _add(self, wanted: _Name) -> None:
        module = self._modules.setdefault(wanted.module, _module(wanted.module))
        if imported := module.imports.get(wanted.name):
            self._imports[wanted.name] = imported
        elif (statement := module.definitions[wanted.name]) not in self._statements:
            self._statements[statement] = module
            for _, name in module.references(statement):
                if name.module != module.name:
                    self._needs.setdefault(module.name, {})[name.module] = None
                if name.name in _local_names(statement):
                    self._shadowed.add(name)
                self._add(name)

    def _spellings(self) -> dict[_Name, str]:
        """Name each definition in the copy. A name that is taken gets its module's as a prefix."""
        names: dict[_Name, str] = {}
        for statement, module in self._statements.items():
            for own in _defined(statement):
                name, stem = _Name(module.name, own), module.name.removeprefix(_FILTERS)
                is_taken = own in self._imports or own in names.values() or name in self._shadowed
                prefix = stem.replace(".", "_").upper() if own.isupper() else stem.replace(".", "_")
                names[name] = f"{prefix}_{own.lstrip('_')}" if is_taken else own
        return names

    def text(self) -> str:
        order = list(graphlib.TopologicalSorter(self._needs).static_order())
        names = self._spellings()
        text, was_block = "\n".join(_import_lines(self._imports)) + "\n", True
        for statement, module in sorted(
            self._statements.items(), key=lambda item: (order.index(item[1].name), item[0].lineno)
        ):
            is_block = isinstance(statement, ast.FunctionDef | ast.ClassDef)
            gap = "\n\n" if is_block or was_block else ""
            text += gap + "\n".join(module.text(statement, names)) + "\n"
            was_block = is_block
        return text


def copy_of(variant: Variant, name: str) -> str:
    """The text of a file that adds the same variant under this name."""
    if variant.origin:
        raise InputError(
            f"{variant.name} is already in a file of your own: {variant.origin[-1].path}"
        )
    function = python_function(registry.implementation(variant).function)
    home = _with_own_decorator(_module(function.__module__), function.__name__, variant, name)
    header = _HEADER.format(filter=variant.filter, engine=variant.engine, name=variant.name)
    return f"{header}\n\n{_Bundle(home, function.__name__).text()}"
