"""Which kernels a CUDA variant launches, and what each compiles to for a given GPU."""

import ast
import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from kernelscope.engines.core.code import Cubin, GpuKernel
from kernelscope.engines.core.compiling import flagged
from kernelscope.engines.core.disk_cache import remembered
from kernelscope.engines.core.errors import KernelError
from kernelscope.engines.core.image import Array
from kernelscope.engines.core.sources import unused_results, whole_source
from kernelscope.engines.cuda import numba_cuda_compat as compat
from kernelscope.engines.cuda.cubin import read_cubin
from kernelscope.engines.cuda.emulator.device import Launched, planned_launches
from kernelscope.engines.cuda.emulator.source import Source, device_function
from kernelscope.engines.cuda.emulator.translate import translate
from kernelscope.engines.cuda.gpu_specs import GpuSpec
from kernelscope.engines.cuda.numba_cuda_compat import Kernel

LOOP_ITERATIONS = 8
"""How often every loop is assumed to run, when estimating which kernel does the most work."""


def _effort(source: Source, node: ast.AST) -> float:
    """Estimate operations from the source, where work that the compiler deletes still counts."""
    inner = sum(_effort(source, child) for child in ast.iter_child_nodes(node))
    if isinstance(node, ast.For | ast.While):
        return LOOP_ITERATIONS * inner
    callee = device_function(source.resolve(node.func)) if isinstance(node, ast.Call) else None
    if callee and callee is not source.function:
        return inner + _function_effort(callee)
    return inner + isinstance(node, ast.Subscript | ast.BinOp)


@functools.cache
def _function_effort(function: Any) -> float:
    try:
        source = Source(function)
        return 1 + sum(_effort(source, statement) for statement in source.tree.body)
    except KernelError:
        return 1


def _threads(each: Launched) -> int:
    return math.prod(each.launch.grid) * each.launch.threads_per_block


def _importance(launches: Sequence[Launched], out: Array) -> float:
    arrays = (each for each in launches[-1].arguments if isinstance(each, np.ndarray))
    gets_output = any(np.may_share_memory(each, out) for each in arrays)
    effort = _function_effort(launches[0].kernel.py_func)
    return effort * sum(map(_threads, launches)) * (1 + gets_output)


@functools.lru_cache(maxsize=256)
def _cubin(kernel: Kernel, signature: tuple[Any, ...], target: str, cap: int | None) -> Cubin:
    def build() -> list[Any]:
        with flagged():
            built = compat.build(kernel, signature, target, cap)
            return list(read_cubin(kernel.__name__, target, *built))

    with suppress(KernelError):  # A kernel that the emulator cannot read has no fingerprint.
        fingerprint = translate(kernel.py_func).fingerprint
        details = fingerprint, kernel.targetoptions, signature, target, cap
        key = hashlib.sha256(repr((*details, compat.compiler_version())).encode()).hexdigest()
        return Cubin(*remembered(f"cubin-{key[:24]}", build))
    return Cubin(*build())


def gpu_kernels(
    host: Callable[..., None], arrays: Sequence[Array], gpu: GpuSpec, max_registers: int | None
) -> tuple[GpuKernel, ...]:
    """Compile the kernels that `host` would launch, without running any. The main one is first."""
    groups: dict[tuple[Kernel, tuple[Any, ...]], list[Launched]] = {}
    for each in planned_launches(host, arrays):
        signature = tuple(map(numba.typeof, each.arguments))
        groups.setdefault((each.kernel, signature), []).append(each)
    target = compat.nearest_target(gpu.architecture.cc)
    ordered = sorted(groups.items(), key=lambda item: -_importance(item[1], arrays[-1]))
    return tuple(
        GpuKernel(
            kernel.__name__,
            whole_source(kernel),
            _cubin(kernel, signature, target, max_registers),
            gpu,
            max(launches, key=_threads).launch,
            len(launches),
            unused_results(kernel),
        )
        for (kernel, signature), launches in ordered
    )
