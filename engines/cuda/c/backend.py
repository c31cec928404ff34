"""The backend for CUDA C: each call in a `.cu` file's header becomes a host function."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelscope.engines.core.backend import IS_STACK, Analysis, BackendSpec, Values
from kernelscope.engines.core.binding import Binding
from kernelscope.engines.core.code import Code
from kernelscope.engines.core.errors import CompileError, InputError, KernelError, unknown_name
from kernelscope.engines.core.filter import Filter
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import BLOCK, MAX_REGISTERS
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.settings import Setting
from kernelscope.engines.core.variant import Implementation, KernelFile, Variant
from kernelscope.engines.cuda import backend
from kernelscope.engines.cuda.c.device_code import definition_of
from kernelscope.engines.cuda.c.expressions import constants_in, evaluate
from kernelscope.engines.cuda.c.header import Call, read_header
from kernelscope.engines.cuda.c.library import CKernel, Library, compile_library
from kernelscope.engines.cuda.c.signatures import C_TYPES, kernels_in
from kernelscope.engines.cuda.gpu_specs import GpuSpec
from kernelscope.engines.cuda.launch import blocks_for, covered_shape, covering
from kernelscope.engines.cuda.traces import Trace
from kernelscope.engines.user.settings import setting_of

__all__ = ["bind", "compile_library", "compiled_code", "load", "trace"]

CUDA_C = BackendSpec(__name__, uses_gpu=True, analyses=frozenset({Analysis.TRACE}))
_SIZES = "pages", "rows", "cols", "channels", "out_rows", "out_cols"
_USUAL_TYPES = ("u1", "u1"), ("f4", "f4"), ("u1", "f4"), ("u1", "i4"), ("u1", "i8"), ("u2", "u2")
_UNKNOWN_SHARED = (
    "Its dynamic shared memory is not counted, and a launch gets all that a block may have. Give "
    "the bytes in a line such as '// shared: 256 * sizeof(float)'."
)


def sizes_of(arrays: Sequence[Any], is_stack: bool) -> dict[str, int]:
    """The sizes that a call can name."""
    shape, out = arrays[0].shape, arrays[-1].shape
    sizes = (*shape, 1)[:4] if is_stack else (1, *shape, 1)[:4]
    out_sizes = covered_shape(arrays, is_stack) if len(out) > 1 else (1, *out)
    return dict(zip(_SIZES, (*sizes, *out_sizes), strict=True))


@functools.lru_cache(maxsize=64)
def _library(
    file: KernelFile, dtypes: tuple[np.dtype[Any], ...], defines: tuple[tuple[str, int], ...]
) -> Library:
    if unknown := [each.name for each in dtypes if each.name not in C_TYPES]:
        raise KernelError(f"CUDA C kernels cannot take {unknown[0]} samples here")
    types = (C_TYPES[each.name][0] for each in dtypes)
    return compile_library(
        file, dict(defines), dict(zip(("sample_t", "output_t"), types, strict=True))
    )


@dataclass(frozen=True)
class CVariant:
    """One call of a `.cu` file's kernel."""

    file: KernelFile
    call: Call
    input_names: tuple[str, ...]
    defines: tuple[str, ...]
    is_matched_by_name: bool
    """The file has no `call` line, so its grid always has two axes."""

    def kernel(self, dtypes: Sequence[np.dtype[Any]], values: Values) -> CKernel:
        defines = tuple((name, values[name.lower()]) for name in self.defines)
        return _library(self.file, (dtypes[0], dtypes[-1]), defines)[self.call.kernel]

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
            **{name: values[name.lower()] for name in self.defines},
            "sizeof_sample_t": arrays[0].dtype.itemsize,
            "sizeof_output_t": arrays[-1].dtype.itemsize,
        }

    def evaluated(self, texts: Sequence[str], names: Mapping[str, Any]) -> list[Any]:
        return [evaluate(each, names, self._constants) for each in texts]

    def is_flat(self, kernel: CKernel) -> bool:
        """Whether the kernel numbers its threads along x alone."""
        return not (self.is_matched_by_name or kernel.reads("%ctaid.y") or kernel.reads("%tid.y"))

    def run(self, *arrays: Any, **values: Any) -> None:
        """The host function."""
        kernel, names = (
            self.kernel([each.dtype for each in arrays], values),
            self.names(arrays, values),
        )
        block = self.evaluated(self.call.block, names) or values[BLOCK.keyword]
        shape = covered_shape(arrays, values.get(IS_STACK, False))
        if self.is_flat(kernel):
            block = [math.prod(block)]
        block = (*block, 1, 1)[:3]
        names |= {f"blockDim_{axis}": side for axis, side in zip("xyz", block, strict=True)}
        if self.is_flat(kernel):
            usual: Sequence[int] = [
                blocks_for(max(arrays[-1].size, math.prod(shape)), max(block[0], 1))
            ]
        else:
            usual = covering(shape, [max(each, 1) for each in block])
        (shared,) = self.evaluated(self.call.shared, names) or [kernel.free_shared_bytes]
        launch = kernel[self.evaluated(self.call.grid, names) or usual, block, 0, shared]
        launch(*self.evaluated(self.call.arguments, names))


def _call_by_name(
    file: KernelFile, definition: Filter, knobs: Mapping[str, Setting], call: Call
) -> Call:
    """The call of a file's one kernel, whose pointers come first and whose numbers are named."""
    if len(kernels := list(kernels_in(file.text))) != 1:
        raise InputError(
            f"it must hold one __global__ function, not {len(kernels)}, or else say which to run "
            "in a line such as '// call: blur(image, out, rows, cols)'"
        )
    ((name, _, parameters, _),), arrays = kernels, [*definition.input_names, "out"]
    example = f"// call: {name}(image, out, rows * cols)"
    advice = f"or else give its arguments in a line such as '{example}'"
    if [each.is_pointer for each in parameters] != [
        n < len(arrays) for n in range(max(len(parameters), len(arrays)))
    ]:
        raise InputError(
            f"{name} must take {len(arrays)} pointers first, the input then the output, {advice}"
        )
    known = [*_SIZES, *(each.keyword for each in (*definition.parameters, *knobs.values()))]
    numbers = [each.name for each in parameters[len(arrays) :]]
    for argument in (each for each in numbers if each not in known):
        raise InputError(f"{unknown_name(f'argument of {name}', argument, known)}, {advice}")
    return call._replace(kernel=name, arguments=(*arrays, *numbers))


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


def _check(variant: CVariant, settings: Sequence[Setting]) -> None:
    """Report mistakes as the file loads. It need compile for only one pair of types."""
    values = {each.keyword: each.default for each in settings}
    call, arrays = variant.call, [np.ones((64, 64))] * (len(variant.input_names) + 1)
    names = variant.names(arrays, {k: 1 if isinstance(v, str) else v for k, v in values.items()})
    names |= {f"blockDim_{axis}": 8 for axis in "xyz"}
    for line, texts in (
        ("block", call.block),
        ("grid", call.grid),
        ("shared", call.shared),
        ("call", call.arguments),
    ):
        try:
            variant.evaluated(texts, names)
        except InputError as error:
            raise InputError(f"in its {line} line, {error}") from None
    errors = []
    for types in (
        _USUAL_TYPES if re.search("sample_t|output_t", variant.file.text) else _USUAL_TYPES[:1]
    ):
        try:
            return variant.kernel(list(map(np.dtype, types)), values).check_count(
                len(call.arguments)
            )
        except CompileError as error:
            errors.append(error)
    raise errors[0]


def _variant_names(calls: Sequence[Call]) -> list[str]:
    """The kernels' own names. Calls of one kernel add its template arguments, or else a number."""
    plain = [each.kernel.partition("<")[0].rpartition(":")[2].strip() for each in calls]
    full = [re.sub(r"\W+", "_", each.kernel).strip("_") for each in calls]
    names = [
        name if plain.count(name) == 1 else longer for name, longer in zip(plain, full, strict=True)
    ]
    return [
        f"{name}_{names[:n].count(name) + 1}" if name in names[:n] else name
        for n, name in enumerate(names)
    ]


def _register(file: KernelFile) -> None:
    named, sweeps, calls = read_header(file.text)
    if named is None:
        raise InputError("it must name its filter, in a line such as '// kernelscope: grey'")
    definition, knobs = registry.find_filter(named), _knobs(file, sweeps)
    if is_matched_by_name := not calls[0].kernel:
        calls = [_call_by_name(file, definition, knobs, calls[0])]
    for name, call in zip(_variant_names(calls), calls, strict=True):
        own = (*(() if call.block else [BLOCK]), MAX_REGISTERS, *knobs.values())
        code = CVariant(file, call, definition.input_names, tuple(knobs), is_matched_by_name)
        _check(code, settings := (*definition.parameters, *own))
        variant = Variant(
            definition.name, "cuda", name, "Your own, in CUDA C.", own, False, False, CUDA_C
        )
        registry.add_variant(
            variant, Implementation(code, tuple(e.keyword for e in settings), backend=CUDA_C)
        )


def load(file: KernelFile) -> None:
    try:
        _register(file)
    except InputError as error:
        raise InputError(f"{file.name}: {str(error).removeprefix(f'{file.name}: ')}") from None


def _as_host(code: Implementation, values: Values) -> Implementation:
    return code._replace(function=code.function.run, keywords=tuple(values))


def bind(code: Implementation, inputs: Sequence[Array], out: Array, values: Values) -> Binding:
    return backend.bind(_as_host(code, values), inputs, out, values)


def compiled_code(
    code: Implementation, arrays: Sequence[Array], values: Values, gpu: GpuSpec
) -> Code:
    (kernel,) = backend.compiled_code(_as_host(code, values), arrays, values, gpu).gpu
    if kernel.launch.shared_bytes and not code.function.call.shared:
        kernel = kernel._replace(
            launch=kernel.launch._replace(shared_bytes=0), caveat=_UNKNOWN_SHARED
        )
    return Code(code.function.file.text, gpu=(kernel,))


def trace(code: Implementation, arrays: Sequence[Array], values: Values) -> Trace:
    found = backend.trace(_as_host(code, values), arrays, values)
    return found if code.function.call.grid else backend.with_axes_checked(found, arrays, values)
