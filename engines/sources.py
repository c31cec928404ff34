"""A kernel's source, with that of the compiled functions that it calls."""

import inspect
import textwrap
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any


def python_function(function: Any) -> Any:
    return getattr(function, "py_func", function)


def _callees(function: FunctionType) -> Iterator[FunctionType]:
    names = function.__code__.co_names
    named = [function.__globals__.get(name) for name in names]
    modules = [each for each in named if isinstance(each, ModuleType)]
    members = [vars(module).get(name) for module in modules for name in names]
    for each in (*named, *members, *(cell.cell_contents for cell in function.__closure__ or ())):
        if isinstance(callee := getattr(each, "py_func", None), FunctionType):
            yield callee


def own_source(function: Any) -> str:
    try:
        return textwrap.dedent(inspect.getsource(python_function(function)))
    except (OSError, TypeError):
        return f"# The source of {getattr(function, '__name__', 'this')} is not in a file.\n"


def whole_source(kernel: Any) -> str:
    functions = [python_function(kernel)]
    for function in functions:
        functions += [each for each in dict.fromkeys(_callees(function)) if each not in functions]
    return "\n\n".join(map(own_source, functions))
