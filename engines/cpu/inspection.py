"""Which compiled functions a CPU variant calls, their machine code, and what they execute.

The variant must have been run before, so that all is compiled.
"""

import functools
import inspect
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numba
from numba.core.dispatcher import Dispatcher

from kernelscope.engines.code import Counts, CpuKernel, Tally
from kernelscope.engines.compiling import flagged
from kernelscope.engines.cpu import assembly
from kernelscope.engines.cpu.counting import counting_copy
from kernelscope.engines.cpu.engine import CpuBinding
from kernelscope.engines.image import Array
from kernelscope.engines.sources import unused_results, whole_source
from kernelscope.engines.variant import Implementation

_CALL = Dispatcher.__call__


@contextmanager
def _calls_sent_to(receiver: Callable[..., Any]) -> Iterator[None]:
    """It gets each compiled function that Python calls, and the arguments."""
    Dispatcher.__call__ = receiver
    try:
        yield
    finally:
        del Dispatcher.__call__


def _signature(function: Any, arguments: Sequence[object]) -> Any:
    given = tuple(map(numba.typeof, arguments))
    fitting = (each for each in function.overloads if each[: len(given)] == given)
    return next(fitting, function.signatures[-1])


def _positional(function: Any, arguments: Sequence[object], keywords: Any) -> tuple[Any, ...]:
    return inspect.signature(function.py_func).bind(*arguments, **keywords).args


def _alone(implementation: Implementation, arrays: Sequence[Array], values: Any) -> CpuBinding:
    """A team of threads would call the same machine code, but by its address, unseen."""
    alone = {name: value for name, value in values.items() if name != "threads"}
    return CpuBinding(implementation, arrays[:-1], arrays[-1], alone)


def _shares(binding: CpuBinding) -> dict[tuple[Any, Any], float]:
    """Each function and signature's share of a run's time, the greatest first."""
    calls: list[tuple[Any, Any, Any, float]] = []

    def timed(function: Any, *arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        result = _CALL(function, *arguments, **keywords)
        calls.append((function, arguments, keywords, time.perf_counter() - start))
        return result

    binding.run()
    with _calls_sent_to(timed):
        whole = binding.time(1).wall
    shares: dict[tuple[Any, Any], float] = defaultdict(float)
    for function, arguments, keywords, seconds in calls:
        signature = _signature(function, _positional(function, arguments, keywords))
        shares[function, signature] += seconds / whole
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


@functools.lru_cache(maxsize=64)
def _listing(function: Any, signature: Any) -> list[str]:
    # `inspect_asm` refuses code from the cache. Its optimised module is kept there all the same.
    library = function.overloads[signature].library
    with flagged():
        module = library._get_module_for_linking().clone()
        return assembly.tidy(str(library.codegen._tm.emit_assembly(module)))


def cpu_kernels(
    implementation: Implementation, arrays: Sequence[Array], values: Mapping[str, Any]
) -> tuple[CpuKernel, ...]:
    """From a run on `arrays`, the slowest first."""
    return tuple(
        CpuKernel(
            function.__name__,
            whole_source(function),
            "\n".join(lines := _listing(function, signature)),
            len(assembly.instructions(lines)),
            assembly.count_float64(lines),
            assembly.vector_bits(lines),
        )
        for function, signature in _shares(_alone(implementation, arrays, values))
    )


@functools.lru_cache(maxsize=16)
def _counting(function: Any, signature: Any) -> tuple[Callable[..., Any], Array]:
    with flagged():
        return counting_copy(function.overloads[signature])


def tally(
    implementation: Implementation, arrays: Sequence[Array], values: Mapping[str, Any]
) -> Tally:
    binding = _alone(implementation, arrays, values)
    shares = _shares(binding)
    copies = {key: _counting(*key) for key in shares}

    def counted(function: Any, *arguments: Any, **keywords: Any) -> Any:
        given = _positional(function, arguments, keywords)
        signature = _signature(function, given)
        # The copy takes its arguments' types on trust.
        if (function, signature) in copies and signature == tuple(map(numba.typeof, given)):
            return copies[function, signature][0](*given)
        raise NotImplementedError

    for _, counters in copies.values():
        counters[:] = 0
    try:
        with _calls_sent_to(counted):
            binding.run()
    except NotImplementedError:
        return Tally(Counts(), 0.0, ())
    totals = zip(Counts(), *(counters.tolist() for _, counters in copies.values()), strict=True)
    unused = tuple(name for function, _ in shares for name in unused_results(function))
    return Tally(Counts(*map(sum, totals)), sum(shares.values()), unused)
