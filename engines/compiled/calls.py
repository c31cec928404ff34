"""The calls in a file's header comment, each of which is one variant."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernelscope.engines.compiled.declarations import definition_of
from kernelscope.engines.compiled.expressions import constants_in, evaluate
from kernelscope.engines.compiled.header import Call, Header
from kernelscope.engines.compiled.parameters import C_TYPES, Parameter, plain_name
from kernelscope.engines.core.backend import IS_STACK, Values
from kernelscope.engines.core.errors import CompileError, InputError, KernelError, unknown_name
from kernelscope.engines.core.filter import Filter
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.settings import Setting
from kernelscope.engines.core.variant import KernelFile
from kernelscope.engines.cuda.launch import covered_shape
from kernelscope.engines.user.settings import setting_of

SIZES = "pages", "rows", "cols", "channels", "out_rows", "out_cols"
_USUAL_TYPES = ("u1", "u1"), ("f4", "f4"), ("u1", "f4"), ("u1", "i4"), ("u1", "i8"), ("u2", "u2")
_EXAMPLE = "call: {}(image, out, rows, cols)"

Signature = tuple[str, Sequence[Parameter]]
"""A function's name and parameters."""


def sizes_of(arrays: Sequence[Any], is_stack: bool) -> dict[str, int]:
    """The sizes that a call can name."""
    shape, out = arrays[0].shape, arrays[-1].shape
    sizes = (*shape, 1)[:4] if is_stack else (1, *shape, 1)[:4]
    out_sizes = covered_shape(arrays, is_stack) if len(out) > 1 else (1, *out)
    return dict(zip(SIZES, (*sizes, *out_sizes), strict=True))


class Configuration(NamedTuple):
    """What a file's code depends on besides its text."""

    defines: tuple[tuple[str, int], ...]
    typedefs: tuple[tuple[str, str], ...]
    """The names that it uses for the types of the filter's arrays."""


@dataclass(frozen=True)
class FileCall:
    """One call of a function in a file."""

    file: KernelFile
    call: Call
    input_names: tuple[str, ...]
    swept: tuple[str, ...]
    """The macros that knobs define."""
    is_matched_by_name: bool
    """The file has no `call` line."""

    def configuration(self, dtypes: Sequence[np.dtype[Any]], values: Values) -> Configuration:
        named = {"sample_t": dtypes[0].name, "output_t": dtypes[-1].name}
        if self.file.companions or re.search("|".join(named), self.file.text):
            if unknown := set(named.values()) - C_TYPES.keys():
                raise KernelError(f"sample_t and output_t cannot be {unknown.pop()}")
        else:
            named = {}
        defines = tuple((name, values[name.lower()]) for name in self.swept)
        return Configuration(defines, tuple((n, C_TYPES[each][0]) for n, each in named.items()))

    @functools.cached_property
    def _constants(self) -> dict[str, str]:
        return constants_in(self.file.text)

    def names(self, arrays: Sequence[Any], values: Values) -> dict[str, Any]:
        """What the header's expressions can name."""
        numbers = {k: v for k, v in values.items() if isinstance(v, int | float) and k != IS_STACK}
        return {
            "image": arrays[0],
            **dict(zip(self.input_names, arrays[:-1], strict=False)),
            "out": arrays[-1],
            **sizes_of(arrays, values.get(IS_STACK, False)),
            **numbers,
            **{name: values[name.lower()] for name in self.swept},
            "sizeof_sample_t": arrays[0].dtype.itemsize,
            "sizeof_output_t": arrays[-1].dtype.itemsize,
        }

    def evaluated(self, texts: Sequence[str], names: Mapping[str, Any]) -> list[Any]:
        return [evaluate(each, names, self._constants) for each in texts]

    def check(self, values: Values, build: Callable[[Configuration], object]) -> None:
        """Report mistakes as the file loads. It need compile for only one pair of types."""
        arrays = [np.ones((64, 64))] * (len(self.input_names) + 1)
        numbers = {name: 1 if value is None else value for name, value in values.items()}
        names = self.names(arrays, numbers) | {f"blockDim_{axis}": 8 for axis in "xyz"}
        _, arguments, block, grid, shared = self.call
        if words := [each for each in arguments if isinstance(values.get(each), str)]:
            raise InputError(f"{words[0]} is a word: make it a number in Python, with ks.compile")
        for line, texts in {
            "block": block,
            "grid": grid,
            "shared": shared,
            "call": arguments,
        }.items():
            try:
                self.evaluated(texts, names)
            except InputError as error:
                raise InputError(f"in its {line} line, {error}") from None
        errors = []
        pairs = ([np.dtype(each) for each in types] for types in _USUAL_TYPES)
        for configuration in dict.fromkeys(self.configuration(each, values) for each in pairs):
            try:
                build(configuration)
                return
            except CompileError as error:
                errors.append(error)
        raise errors[0]


class FileCalls(NamedTuple):
    """What a file's header comment asks for."""

    filter: Filter
    knobs: tuple[Setting, ...]
    calls: dict[str, FileCall]
    """By the name of the variant."""


def _knobs(file: KernelFile, sweeps: Sequence[str]) -> dict[str, Setting]:
    knobs = {}
    for line in sweeps:
        name, *listed = re.split(r"[\s,=]+", line)
        defined = definition_of(name).search(file.text)
        try:
            default = int(defined[1]) if defined else None
            knobs[name] = setting_of(name.lower(), [int(each) for each in listed], default)
        except InputError:
            raise
        except ValueError:
            raise InputError(f"{name} must be swept over whole numbers") from None
    return knobs


def _matched_by_name(
    functions: Sequence[Signature], arrays: Sequence[str], known: Sequence[str]
) -> tuple[str, tuple[str, ...]]:
    """The call of a file's one function, whose pointers come first and whose numbers are named."""
    if len(functions) != 1:
        raise InputError(
            f"it has {len(functions)} functions that could be run: say which below the line that "
            f"names the filter, as in '{_EXAMPLE.format('blur')}'"
        )
    ((name, parameters),) = functions
    example = _EXAMPLE.format(name)
    advice = f"or else give its arguments below the line that names the filter, as in '{example}'"
    pointers, numbers = parameters[: len(arrays)], parameters[len(arrays) :]
    if sum(bool(e.pointers) for e in pointers) != len(arrays) or any(e.pointers for e in numbers):
        raise InputError(
            f"{name} must take {len(arrays)} pointers first, the input then the output, {advice}"
        )
    if unknown := [each.name for each in numbers if each.name not in known]:
        raise InputError(f"{unknown_name(f'argument of {name}', unknown[0], known)}, {advice}")
    return name, (*arrays, *(each.name for each in numbers))


def _variant_names(calls: Sequence[Call]) -> list[str]:
    """The functions' own names. Calls of one function add its template arguments, or a number."""
    plain = [plain_name(each.function) for each in calls]
    full = [re.sub(r"\W+", "_", each.function).strip("_") for each in calls]
    names = [
        name if plain.count(name) == 1 else longer for name, longer in zip(plain, full, strict=True)
    ]
    return [
        f"{name}_{names[:n].count(name) + 1}" if name in names[:n] else name
        for n, name in enumerate(names)
    ]


def calls_of(
    file: KernelFile,
    header: Header,
    functions: Callable[[], Sequence[Signature]],
    engine_names: Sequence[str] = (),
) -> FileCalls:
    """`functions` gives those that a file with no `call` line could mean. Raises InputError."""
    if header.filter is None:
        raise InputError("it must name its filter, in a comment such as 'kernelscope: grey'")
    definition, knobs, calls = (
        registry.find_filter(header.filter),
        _knobs(file, header.sweeps),
        header.calls,
    )
    if by_name := not calls[0].function:
        settings = (*definition.parameters, *knobs.values())
        known = [*SIZES, *(each.keyword for each in settings), *engine_names]
        name, arguments = _matched_by_name(functions(), [*definition.input_names, "out"], known)
        calls = [calls[0]._replace(function=name, arguments=arguments)]
    named = {
        name: FileCall(file, call, definition.input_names, tuple(knobs), by_name)
        for name, call in zip(_variant_names(calls), calls, strict=True)
    }
    return FileCalls(definition, tuple(knobs.values()), named)


@contextmanager
def errors_named_after(file: KernelFile) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{file.name}: {str(error).removeprefix(f'{file.name}: ')}") from None
