"""Which compiled functions a CPU variant calls, and their machine code."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numba
from numba.core.dispatcher import Dispatcher

from kernelscope.engines.code import CpuKernel
from kernelscope.engines.cpu import assembly
from kernelscope.engines.cpu.engine import CpuBinding
from kernelscope.engines.image import Array
from kernelscope.engines.sources import whole_source
from kernelscope.engines.variant import Implementation


def _timed_calls(run: Callable[[], None]) -> dict[tuple[Any, Any], float]:
    """The seconds in each function and signature that Python calls while `run` runs."""
    seconds: dict[tuple[Any, Any], float] = defaultdict(float)
    call = Dispatcher.__call__

    def timed(function: Any, *arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        result = call(function, *arguments, **keywords)
        spent = time.perf_counter() - start
        given = tuple(map(numba.typeof, (*arguments, *keywords.values())))
        known = given if given in function.overloads else function.signatures[-1]
        seconds[function, known] += spent
        return result

    Dispatcher.__call__ = timed
    try:
        run()
    finally:
        del Dispatcher.__call__
    return seconds


@functools.lru_cache(maxsize=64)
def _listing(function: Any, signature: Any) -> list[str]:
    # `inspect_asm` refuses code from the cache. Its optimised module is kept there all the same.
    library = function.overloads[signature].library
    module = library._get_module_for_linking().clone()
    return assembly.tidy(str(library.codegen._tm.emit_assembly(module)))


def cpu_kernels(
    implementation: Implementation, arrays: Sequence[Array], values: Mapping[str, Any]
) -> tuple[CpuKernel, ...]:
    """From a run on `arrays`, the slowest first. The variant must have been run before."""
    # A team of threads calls the same machine code, but by its address, unseen.
    dealt = "team" in implementation.keywords
    alone = {name: value for name, value in values.items() if not (dealt and name == "threads")}
    binding = CpuBinding(implementation, arrays[:-1], arrays[-1], alone)
    _timed_calls(binding.run)
    seconds, whole = _timed_calls(binding.run), binding.time(1).wall
    kernels = []
    for (function, signature), spent in sorted(seconds.items(), key=lambda item: -item[1]):
        lines = _listing(function, signature)
        kernels.append(
            CpuKernel(
                function.__name__,
                whole_source(function),
                "\n".join(lines),
                len(assembly.instructions(lines)),
                assembly.count_float64(lines),
                assembly.vector_bits(lines),
                spent / max(whole, sum(seconds.values())),
            )
        )
    return tuple(kernels)
