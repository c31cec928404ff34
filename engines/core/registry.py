"""Every filter and variant, found from the folders and from the `variant` decorator.

Listing filters loads no compiler. A filter's kernels load when an engine's variants are asked for.
"""

import functools
import importlib
import inspect
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from kernelscope.engines import filters as filter_folders
from kernelscope.engines.core.backend import NUMBA_CPU, NUMBA_CUDA
from kernelscope.engines.core.errors import InputError, KernelError, unknown_name
from kernelscope.engines.core.filter import Filter
from kernelscope.engines.core.knobs import (
    ALL_KNOBS,
    BLOCK,
    ENGINE_KNOBS,
    ENGINES,
    GRID,
    is_gpu_engine,
)
from kernelscope.engines.core.returned import Delivery, may_return_another
from kernelscope.engines.core.settings import Setting, Word
from kernelscope.engines.core.sources import python_function
from kernelscope.engines.core.variant import Implementation, Origin, Variant
from kernelscope.engines.cuda.device import import_problem

Function = TypeVar("Function", bound=Callable[..., Any])
Entry = tuple[Variant, Implementation | None]
"""A variant, and its code if this process has it."""
_PREFERRED_ENGINES = "multicore", "serial", "cuda"


@dataclass
class Additions:
    """What one of the user's files adds."""

    origin: Origin
    outlines: list[Any] = field(default_factory=list)
    filters: list[Filter] = field(default_factory=list)
    variants: dict[Variant, Implementation | None] = field(default_factory=dict)

    def without_code(self) -> "Additions":
        return Additions(self.origin, self.outlines, [], dict.fromkeys(self.variants))


def filter_package(name: str) -> str:
    return f"{filter_folders.__name__}.{name.replace('-', '_')}"


def check_engine(name: str) -> str:
    if name not in ENGINES:
        raise unknown_name("engine", name, ENGINES)
    return name


def engine_problem(engine: str) -> str | None:
    """Why the engine cannot be used here. It then has no variants."""
    problem = import_problem() if is_gpu_engine(check_engine(engine)) else None
    return problem and f"the {engine} engine is unavailable, since {problem}"


class Registry:
    """The filters and their variants, by name."""

    def __init__(self, described: Iterable[Variant] | None = None) -> None:
        """Given another process's variants as `described`, it lists those and imports no kernel."""
        self.file_runner: Callable[[Origin], object] | None = None
        """Set in a compute process alone, so that no other can run a user's file."""
        self._imports_kernels = described is None
        self._ladders: dict[tuple[str, str], dict[str, Entry]] = defaultdict(dict)
        self._collecting: list[Additions] = []
        self._displaced: dict[str, tuple[Filter, list[dict[str, Entry]]]] = {}
        """The built-in filters whose names the user's have taken, with their ladders."""
        self.revision = object()
        """Replaced whenever a name may have come to mean something else."""
        self.restore(Additions((), variants=dict.fromkeys(described or ())))

    def __contains__(self, variant: Variant) -> bool:
        return self.get(variant.filter, variant.engine, variant.name) == variant

    @functools.cached_property
    def filters(self) -> dict[str, Filter]:
        folders = (folder.name for folder in pkgutil.iter_modules(filter_folders.__path__))
        found = (importlib.import_module(f"{filter_package(f)}.definition").FILTER for f in folders)
        return {each.name: each for each in sorted(found, key=lambda each: each.title)}

    def find_filter(self, name: str) -> Filter:
        if name not in self.filters:
            raise unknown_name("filter", name, self.filters)
        return self.filters[name]

    def _entries(self, filter_name: str, engine: str) -> dict[str, Entry]:
        if self._imports_kernels:
            _import_kernels(self.find_filter(filter_name).built_in, filter_name, engine)
        return self._ladders[filter_name, engine]

    def ladder(self, filter_name: str, engine: str) -> list[Variant]:
        """A filter's variants on an engine, from naive to tuned, then the user's."""
        known = (each for each, _ in self._entries(filter_name, engine).values())
        return sorted(known, key=lambda each: not each.built_in)

    def variants_of(self, filter_name: str, engines: Iterable[str] = ENGINES) -> list[Variant]:
        return [each for engine in engines for each in self.ladder(filter_name, engine)]

    def all_variants(self) -> list[Variant]:
        return [each for name in self.filters for each in self.variants_of(name)]

    def users_variants(self) -> list[Variant]:
        """This imports no kernel."""
        known = (each for ladder in self._ladders.values() for each, _ in ladder.values())
        return [each for each in known if not each.built_in]

    def users_knobs(self, filter_name: str) -> list[Setting]:
        """The knobs of the user's variants of a filter. This imports no kernel."""
        known = (v for engine in ENGINES for v, _ in self._ladders[filter_name, engine].values())
        return [knob for each in known if not each.built_in for knob in each.knobs]

    def get(self, filter_name: str, engine: str, name: str | None) -> Variant | None:
        """Without a name it is `tuned`, or for a filter that lacks one, the last that was added."""
        known = self._entries(filter_name, engine)
        if name is None:
            name = "tuned" if "tuned" in known else next(reversed(known), "")
        return known[name][0] if name in known else None

    def find_variant(self, filter_name: str, engine: str | None, name: str | None) -> Variant:
        """`get`, or an error. The default engine is the first that has the variant."""
        if engine and (problem := engine_problem(engine)):
            raise KernelError(problem)
        engines = _PREFERRED_ENGINES if engine is None else [engine]
        if found := next(filter(None, (self.get(filter_name, e, name) for e in engines)), None):
            return found
        kind = f"{engine} variant" if engine else "variant"
        if name is None:
            raise InputError(f"{filter_name} has no {kind}")
        known = (name for each in engines for name in self._entries(filter_name, each))
        raise unknown_name(f"{kind} of {filter_name}", name, dict.fromkeys(known))

    def is_displaced(self, variant: Variant) -> bool:
        """Whether it belongs to a built-in filter whose name the user has taken."""
        return variant.filter in self._displaced and variant not in self

    def _set_filter(self, definition: Filter) -> None:
        name = definition.name
        if (old := self.filters.get(name)) and old.built_in:
            self._displaced[name] = old, [self._ladders.pop((name, e), {}) for e in ENGINES]
        self.filters[name], self.revision = definition, object()

    def _set_variant(self, described: Variant, code: Implementation | None) -> None:
        self._ladders[described.filter, described.engine][described.name] = described, code
        self.revision = object()

    def reclaim_names(self) -> None:
        """Give the built-in filters their names back, before the user's files are added afresh."""
        while self._displaced:
            name, (self.filters[name], ladders) = self._displaced.popitem()
            self._ladders.update(
                {(name, e): each for e, each in zip(ENGINES, ladders, strict=True)}
            )
            self.revision = object()

    def filter_for(self, of: Variant) -> Filter:
        if of.built_in and of.filter in self._displaced:
            if not self.file_runner:
                return self._displaced[of.filter][0]
            self.reclaim_names()
        # A file that tries its own variant as it loads must not be run again for that.
        if of.origin and self.file_runner and not self._collecting:
            self.file_runner(of.origin)
        return self.find_filter(of.filter)

    def implementation(self, of: Variant) -> Implementation:
        _, found = self._entries(self.filter_for(of).name, of.engine)[of.name]
        assert found is not None, "a user's file runs only in a compute process"
        return found

    @contextmanager
    def collecting(self, origin: Origin) -> Iterator[Additions]:
        """Note what is added within the block, as a user's file runs."""
        self._collecting.append(Additions(origin))
        try:
            yield self._collecting[-1]
        finally:
            self._collecting.pop()

    def restore(self, additions: Additions) -> None:
        """Add these again, in place of any others of the same names."""
        for definition in additions.filters:
            self._set_filter(definition)
        for each, code in additions.variants.items():
            self._set_variant(each, code)

    def add_filter(self, definition: Filter, outline: object) -> None:
        self._set_filter(definition)
        for additions in self._collecting[-1:]:
            additions.filters.append(definition)
            additions.outlines.append(outline)

    def add_variant(self, described: Variant, code: Implementation) -> None:
        if not described.built_in:
            namesake = self.get(described.filter, described.engine, described.name)
            if namesake and namesake.built_in:
                raise InputError(
                    f"{described.filter} has its own '{described.name}': choose another name"
                )
            for additions in self._collecting[-1:]:
                described = replace(described, origin=additions.origin)
                additions.variants[described] = code
        self._set_variant(described, code)


@functools.cache
def _import_kernels(is_built_in: bool, filter_name: str, engine: str) -> None:
    module = "cuda" if is_gpu_engine(check_engine(engine)) else "cpu"
    if is_built_in and not engine_problem(engine):
        importlib.import_module(f"{filter_package(filter_name)}.{module}")


registry = Registry()
"""This process's own, to which the decorators add."""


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

    It takes the filter's inputs and `out`, then any parameters and knobs that it names. Without
    `out`, it returns its result.
    `knobs` adds settings of its own, or replaces the engine's of the same name.
    """
    definition = registry.find_filter(filter_name)
    engines = [check_engine(each) for each in ([engine] if isinstance(engine, str) else engine)]

    def register(function: Function) -> Function:
        source = python_function(function)
        module = getattr(source, "__module__", None) or ""
        built_in = module.startswith(f"{filter_folders.__name__}.")
        label = name or getattr(source, "__name__", type(source).__name__)
        idea = (inspect.getdoc(source) or "Your own.").partition("\n")[0]
        for each in engines:
            delivery = Delivery.FILLS if built_in else _delivery(function, definition, knobs)
            own_knobs, keywords = _read_signature(
                function, label, definition, each, knobs, delivery
            )
            backend = NUMBA_CUDA if is_gpu_engine(each) else NUMBA_CPU
            described = Variant(
                filter_name, each, label, idea, own_knobs, pitfall, built_in, backend
            )
            code = Implementation(function, keywords, operations, backend, built_in, delivery)
            registry.add_variant(described, code)
        return function

    return register


def _delivery(function: Callable[..., Any], of: Filter, declared: Sequence[Setting]) -> Delivery:
    """The argument after the inputs is `out`, by any name, unless it is plainly a setting."""
    arguments = list(inspect.signature(python_function(function)).parameters.values())
    count = len(of.input_names)
    if any(each.kind is each.VAR_POSITIONAL for each in arguments[: count + 1]):
        return Delivery.EITHER
    if len(arguments) <= count:
        return Delivery.RETURNS
    out = arguments[count]
    is_positional = out.kind not in (out.KEYWORD_ONLY, out.VAR_KEYWORD)
    if is_positional and not may_return_another(function, out.name):
        return Delivery.FILLS
    settings = {each.keyword for each in (*of.parameters, *declared, *ALL_KNOBS)}
    if (
        not is_positional
        or out.name in (*settings, "team", "figures")
        or (out.name != "out" and isinstance(out.default, int | float | str | tuple | list))
    ):
        return Delivery.RETURNS
    return Delivery.EITHER


def _read_signature(
    function: Callable[..., Any],
    label: str,
    of: Filter,
    engine: str,
    declared: Sequence[Setting],
    delivery: Delivery,
) -> tuple[tuple[Setting, ...], tuple[str, ...]]:
    """A variant's knobs, and the keywords that it takes after its inputs and any `out`."""
    source = python_function(function)
    arguments = list(inspect.signature(source).parameters.values())
    inputs, takes_out = len(of.input_names), delivery is not Delivery.RETURNS
    is_kernel = is_gpu_engine(engine) and source is not function
    takes = f"{label} must take the {'inputs' if inputs > 1 else 'input'} of {of.name}"
    if len(arguments) < inputs and not takes_out:
        raise InputError(f"{takes}: {', '.join(of.input_names)}")
    if is_kernel and not takes_out:
        raise InputError(f"{takes}, then `out`, since a CUDA kernel cannot return an array")
    named = arguments[inputs + takes_out :]
    if any(each.name == "out" and each.default is each.empty for each in named):
        raise InputError(f"{takes}, then `out`, and only then its parameters")
    names = {argument.name for argument in named}
    offered = list(ENGINE_KNOBS[engine])
    if is_gpu_engine(engine) and GRID.keyword in names:
        offered.append(GRID)
    # A host function that does not ask for the block has chosen its own.
    is_host = is_gpu_engine(engine) and source is function
    if is_host and BLOCK.keyword not in names and all(k.name != BLOCK.name for k in declared):
        offered.remove(BLOCK)
    knobs = tuple({knob.name: knob for knob in (*offered, *declared)}.values())
    for each in (*of.parameters, *knobs) if is_kernel else ():
        if isinstance(each, Word) and each.keyword in names:
            raise InputError(
                f"{label} cannot take {each.keyword}, since a CUDA kernel cannot take a word: "
                "launch it from a host function that passes a number"
            )
    known = [setting.keyword for setting in (*of.parameters, *knobs)] + ["figures"]
    if not is_gpu_engine(engine):
        known += ["team", "threads"]
    for argument in named:
        gathers = argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
        if argument.name not in known and argument.default is argument.empty and not gathers:
            raise unknown_name(f"argument of {label}", argument.name, dict.fromkeys(known))
    return knobs, tuple(argument.name for argument in named if argument.name in known)
