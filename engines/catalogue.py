"""Every filter and variant, found from the folders and from the `variant` decorator.

Listing filters loads no compiler. A filter's kernels load when an engine's variants are asked for.
"""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from kernelscope.engines import filters as filter_folders
from kernelscope.engines.errors import InputError, unknown_name
from kernelscope.engines.filter import Filter
from kernelscope.engines.knobs import BLOCK, CPU_ENGINES, ENGINE_KNOBS, ENGINES, GRID
from kernelscope.engines.settings import Setting
from kernelscope.engines.variant import Implementation, Variant

Function = TypeVar("Function", bound=Callable[..., Any])

_ladders: dict[tuple[str, str], dict[str, tuple[Variant, Implementation]]] = {}


def filter_package(name: str) -> str:
    return f"{filter_folders.__name__}.{name.replace('-', '_')}"


@functools.cache
def filters() -> dict[str, Filter]:
    folders = (folder.name for folder in pkgutil.iter_modules(filter_folders.__path__))
    found = (importlib.import_module(f"{filter_package(f)}.definition").FILTER for f in folders)
    return {each.name: each for each in sorted(found, key=lambda each: each.title)}


def find_filter(name: str) -> Filter:
    if name not in filters():
        raise unknown_name("filter", name, filters())
    return filters()[name]


def check_engine(name: str) -> str:
    if name not in ENGINES:
        raise unknown_name("engine", name, ENGINES)
    return name


@functools.cache
def _load_kernels(filter_name: str, engine: str) -> None:
    module = "cpu" if check_engine(engine) in CPU_ENGINES else "cuda"
    importlib.import_module(f"{filter_package(find_filter(filter_name).name)}.{module}")


def ladder(filter_name: str, engine: str) -> list[Variant]:
    """A filter's variants on an engine, from naive to tuned, then the user's."""
    _load_kernels(filter_name, engine)
    return [each for each, _ in _ladders.get((filter_name, engine), {}).values()]


def all_variants() -> list[Variant]:
    return [each for name in filters() for engine in ENGINES for each in ladder(name, engine)]


def find_variant(filter_name: str, engine: str, name: str) -> Variant:
    _load_kernels(filter_name, engine)
    known = _ladders.get((filter_name, engine), {})
    if name not in known:
        raise unknown_name(f"{engine} variant of {filter_name}", name, known)
    return known[name][0]


def implementation(of: Variant) -> Implementation:
    _load_kernels(of.filter, of.engine)
    return _ladders[of.filter, of.engine][of.name][1]


def variant(
    filter_name: str,
    *,
    engine: str | Sequence[str],
    name: str | None = None,
    knobs: Sequence[Setting] = (),
    pitfall: bool = False,
    operations: Callable[..., float] | None = None,
) -> Callable[[Function], Function]:
    """Register a function as a variant, on one engine or several.

    It takes the filter's inputs and `out`, then any parameters and knobs that it names.
    `knobs` adds settings of its own, or replaces the engine's of the same name.
    """
    definition = find_filter(filter_name)
    engines = [check_engine(each) for each in ([engine] if isinstance(engine, str) else engine)]

    def register(function: Function) -> Function:
        source = getattr(function, "py_func", function)
        built_in = getattr(source, "__module__", "").startswith(f"{filter_folders.__name__}.")
        label = name or source.__name__
        idea = (inspect.getdoc(source) or "").partition("\n")[0]
        for each in engines:
            if not built_in and any(
                v.built_in and v.name == label for v in ladder(filter_name, each)
            ):
                raise InputError(f"{filter_name} has its own '{label}': choose another name")
            own_knobs, keywords = _read_signature(function, label, definition, each, knobs)
            described = Variant(filter_name, each, label, idea, own_knobs, pitfall, built_in)
            entry = described, Implementation(function, keywords, operations)
            _ladders.setdefault((filter_name, each), {})[label] = entry
        return function

    return register


def _read_signature(
    function: Callable[..., Any], label: str, of: Filter, engine: str, declared: Sequence[Setting]
) -> tuple[tuple[Setting, ...], tuple[str, ...]]:
    """A variant's knobs, and the keywords that it takes after its inputs and `out`."""
    source = getattr(function, "py_func", function)
    arguments = list(inspect.signature(source).parameters.values())
    arrays = max(of.input_counts) + 1
    if len(arguments) < arrays:
        raise InputError(f"{label} must take the input of {of.name}, then `out`")
    named = arguments[arrays:]
    strides = engine == "cuda" and any(argument.name == GRID.keyword for argument in named)
    offered = (*ENGINE_KNOBS[engine], *([GRID] if strides else []), *declared)
    # A host function that does not ask for the block has chosen its own.
    if source is function and all(argument.name != BLOCK.keyword for argument in named):
        offered = tuple(knob for knob in offered if knob.name != BLOCK.name)
    knobs = tuple({knob.name: knob for knob in offered}.values())
    known = [setting.keyword for setting in (*of.parameters, *knobs)] + ["figures"]
    if engine in CPU_ENGINES:
        known += ["team", "threads"]
    for argument in named:
        gathers = argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
        if argument.name not in known and argument.default is argument.empty and not gathers:
            raise unknown_name(f"argument of {label}", argument.name, dict.fromkeys(known))
    return knobs, tuple(argument.name for argument in named if argument.name in known)
