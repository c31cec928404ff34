"""The backend for CUDA C: a `.cu` file's kernel, its arguments by name, and its launch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelscope.engines.core.backend import IS_STACK, BackendSpec, Values
from kernelscope.engines.core.binding import Binding
from kernelscope.engines.core.code import Code, GpuKernel
from kernelscope.engines.core.errors import (
    CompileError,
    InputError,
    KernelError,
    NotRun,
    unknown_name,
)
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import BLOCK, MAX_REGISTERS
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.settings import Setting
from kernelscope.engines.core.variant import Implementation, KernelFile, Variant
from kernelscope.engines.cuda import numba_cuda_compat as compat
from kernelscope.engines.cuda import nvrtc
from kernelscope.engines.cuda.backend import gpu_to_run_on
from kernelscope.engines.cuda.cubin import read_cubin
from kernelscope.engines.cuda.cuda_header import read_header
from kernelscope.engines.cuda.gpu import GpuBinding
from kernelscope.engines.cuda.gpu_specs import GpuSpec, NoGpu
from kernelscope.engines.cuda.launch import Launch, covered_shape, covering
from kernelscope.engines.user.settings import setting_of

CUDA_C = BackendSpec(__name__, uses_gpu=True)
_C_TYPES = {
    "uint8": ("unsigned char", "uint8_t"),
    "uint16": ("unsigned short", "uint16_t"),
    "int32": ("int", "int32_t"),
    "uint32": ("unsigned int", "unsigned", "uint32_t"),
    "int64": ("long long", "int64_t"),
    "uint64": ("unsigned long long", "uint64_t", "size_t"),
    "float32": ("float",),
    "float64": ("double",),
    "complex64": ("float2",),
    "bool": ("bool",),
}
_DTYPES = {
    spelling: np.dtype(name) for name, spellings in _C_TYPES.items() for spelling in spellings
}
_SIZES = "pages", "rows", "cols", "channels", "out_rows", "out_cols"
_KERNEL = re.compile(
    r"__global__\s+(?:__launch_bounds__\s*\([^)]*\)\s*|void\s+)+(\w+)\s*\(([^)]*)\)"
)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def _definition(name: str) -> re.Pattern[str]:
    return re.compile(rf"^[ \t]*#[ \t]*define[ \t]+{name}[ \t]+(\S+).*$", re.MULTILINE)


@dataclass(frozen=True)
class CKernel:
    """The `__global__` function of a `.cu` file, and how to launch it."""

    file: KernelFile
    name: str
    pointers: tuple[str, ...]
    """The C type that each array argument points to."""
    scalars: tuple[tuple[str, str], ...]
    """The C type and the name of each argument after the arrays."""
    defines: tuple[str, ...]
    block: tuple[str, ...]
    """The sides of the block, as numbers or names of defines. Empty if the file leaves it open."""

    def source(self, dtypes: Sequence[np.dtype[Any]], values: Values) -> str:
        """Return the file's text with its knobs and types defined, and its line numbers kept."""
        text = self.file.text
        for name in self.defines:
            text = _definition(name).sub("", text)
        lines = [f"#define {name} {values[name.lower()]}" for name in self.defines]
        for name, dtype in ("sample_t", dtypes[0]), ("output_t", dtypes[-1]):
            if dtype.name not in _C_TYPES:
                raise KernelError(f"CUDA C kernels cannot take {dtype.name} samples here")
            lines.append(f"typedef {_C_TYPES[dtype.name][0]} {name};")
        lines += [
            f"typedef {each[0]} {name};"
            for each in _C_TYPES.values()
            for name in each
            if re.fullmatch(r"u?int\d+_t", name)
        ]
        return "\n".join([*lines, "#line 1", text])

    def check_types(self, dtypes: Sequence[np.dtype[Any]]) -> None:
        for number, (declared, dtype) in enumerate(zip(self.pointers, dtypes, strict=True), 1):
            if _DTYPES.get(declared, dtype) != dtype:
                general = "output_t" if number == len(dtypes) else "sample_t"
                raise KernelError(
                    f"{self.file.name}: argument {number} of {self.name} points to {declared}, but "
                    f"that array holds {dtype.name}. {general} is always the right type"
                )

    def launch(self, arrays: Sequence[Array], values: Values) -> Launch:
        sides = [values[each.lower()] if each in self.defines else int(each) for each in self.block]
        block = (*sides, 1)[:2] if sides else values[BLOCK.keyword]
        shape = covered_shape(arrays, values.get(IS_STACK, False))
        return Launch.checked(covering(shape, block), block)

    def arguments(self, arrays: Sequence[Array], values: Values) -> list[Any]:
        """Return the values of the kernel's scalar arguments."""
        shape, out, is_stack = arrays[0].shape, arrays[-1].shape, values.get(IS_STACK, False)
        sizes = (*shape, 1)[:4] if is_stack else (1, *shape, 1)[:4]
        out_sizes = covered_shape(arrays, is_stack) if len(out) > 1 else (1, *out)
        known = dict(zip(_SIZES, (*sizes, *out_sizes), strict=True)) | dict(values)
        return [_DTYPES[kind].type(known[name]) for kind, name in self.scalars]


def _arguments(file: KernelFile, name: str, text: str) -> tuple[list[str], list[tuple[str, str]]]:
    pointers, scalars = list[str](), list[tuple[str, str]]()
    for argument in text.split(","):
        words = re.sub(r"\b(?:const|__restrict__|volatile)\b|\*", " ", argument).split()
        kind = " ".join(words[:-1])
        if "*" in argument and not scalars:
            pointers.append(kind)
        elif kind in _DTYPES and "*" not in argument:
            scalars.append((kind, words[-1]))
        else:
            raise InputError(
                f"{file.name}: {name} must take its pointers first, then plain numbers, and not "
                f"'{' '.join(argument.split())}'"
            )
    return pointers, scalars


def _knobs(file: KernelFile, sweeps: Sequence[str]) -> dict[str, Setting]:
    knobs = {}
    for line in sweeps:
        name, *listed = re.split(r"[\s,=]+", line)
        defined = _definition(re.escape(name)).search(file.text)
        try:
            default = int(defined[1]) if defined else None
            knobs[name] = setting_of(name.lower(), [int(each) for each in listed], default)
        except InputError:
            raise
        except ValueError:
            raise InputError(f"{file.name}: {name} must be swept over whole numbers") from None
    return knobs


def _check_compiles(kernel: CKernel, values: Values) -> None:
    """Compile a file as it loads, to report mistakes early. Any one pair of types may succeed."""
    errors = []
    for types in ("u1", "u1"), ("f4", "f4"), ("u1", "f4"), ("u1", "i4"), ("u1", "i8"), ("u2", "u2"):
        source = kernel.source([np.dtype(each) for each in types], values)
        try:
            nvrtc.build(source, kernel.file.path, "", compat.nearest_target("8.6"), None)
            return
        except CompileError as error:
            errors.append(error)
    raise errors[0]


def load(file: KernelFile) -> None:
    named, sweeps, block = read_header(file.text)
    if named is None:
        raise InputError(
            f"{file.name} must name its filter, in a line such as '// kernelscope: grey'"
        )
    definition = registry.find_filter(named)
    found = _KERNEL.findall(_COMMENT.sub(" ", file.text))
    if len(found) != 1:
        raise InputError(f"{file.name} must hold one __global__ function, not {len(found)}")
    ((name, listed),), knobs = found, _knobs(file, sweeps)
    pointers, scalars = _arguments(file, name, listed)
    if len(pointers) != (arrays := max(definition.input_counts) + 1):
        raise InputError(
            f"{file.name}: {name} must take {arrays} pointers: the input, then the output"
        )
    if len(block) > 2 or not all(each.isdigit() or each in knobs for each in block):
        raise InputError(f"{file.name}: a block is numbers or swept names, such as 'TILE x 8'")
    launch_knobs = (MAX_REGISTERS,) if block else (BLOCK, MAX_REGISTERS)
    own = (*launch_knobs, *knobs.values())
    known = [*_SIZES, *(each.keyword for each in (*definition.parameters, *knobs.values()))]
    for _, argument in scalars:
        if argument not in known:
            raise InputError(f"{file.name}: {unknown_name(f'argument of {name}', argument, known)}")
    kernel = CKernel(file, name, tuple(pointers), tuple(scalars), tuple(knobs), block)
    _check_compiles(kernel, {each.keyword: each.default for each in own})
    variant = Variant(
        definition.name, "cuda", name, "Your own, in CUDA C.", own, False, False, CUDA_C
    )
    registry.add_variant(variant, Implementation(kernel, (), backend=CUDA_C))


def _built(
    kernel: CKernel, dtypes: Sequence[np.dtype[Any]], values: Values, target: str
) -> tuple[compat.Built, str]:
    kernel.check_types(dtypes)
    source, cap = kernel.source(dtypes, values), values.get(MAX_REGISTERS.keyword)
    return nvrtc.build(source, kernel.file.path, kernel.name, target, cap)


def bind(code: Implementation, inputs: Sequence[Array], out: Array, values: Values) -> Binding:
    kernel, dtypes = code.function, [each.dtype for each in (*inputs, out)]
    kernel.check_types(dtypes)
    shape = kernel.launch([*inputs, out], values)  # This refuses a bad block, GPU or not.
    if isinstance(gpu := gpu_to_run_on(), NoGpu):
        raise NotRun(f"it was compiled but not run: CUDA C needs a GPU, and {gpu.reason}")
    built, symbol = _built(kernel, dtypes, values, compat.nearest_target(gpu.card.architecture.cc))
    scalars = kernel.arguments([*inputs, out], values)

    def host(*arrays: Any) -> None:
        compat.load_cubin(built.image, symbol)(shape, arrays, scalars)

    return GpuBinding(host, inputs, out)


def compiled_code(
    code: Implementation, arrays: Sequence[Array], values: Values, gpu: GpuSpec
) -> Code:
    kernel, target = code.function, compat.nearest_target(gpu.architecture.cc)
    built, _ = _built(kernel, [each.dtype for each in arrays], values, target)
    cubin, text = read_cubin(kernel.name, target, *built), kernel.file.text
    compiled = GpuKernel(kernel.name, text, cubin, gpu, kernel.launch(arrays, values), 1)
    return Code(text, gpu=(compiled,))
