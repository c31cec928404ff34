"""The queries with which `doctor --gpu` proves the CUDA engine. Their tasks need a GPU."""

import importlib.util
from functools import partial
from typing import NamedTuple

import numpy as np

from kernelscope.case import Case, Inputs
from kernelscope.engines.core.benchmark import Benchmark
from kernelscope.engines.core.binding import TimingSample
from kernelscope.engines.core.filter import Filter
from kernelscope.engines.core.image import Image
from kernelscope.engines.core.knobs import ENGINES, is_gpu_engine
from kernelscope.engines.core.registry import registry
from kernelscope.engines.cuda.gpu_specs import GpuSpec
from kernelscope.engines.cuda.limits import MAX_SHARED_BYTES
from kernelscope.engines.cuda.occupancy import calculate
from kernelscope.io.samples import load_sample
from kernelscope.scheduler.query import Query
from kernelscope.scheduler.step import Priority, Step
from kernelscope.workflows.benchmark import benchmarks_of

BLOCKS = (32, 33, 96, 224, 256, 640, 1024)
DYNAMIC_BYTES = (0, 1000, 9000, 33000)
PEER_LOOPS, PEER_ROUNDS = 10, 7


class Agreement(NamedTuple):
    """How the occupancy calculator compares with the driver."""

    compared: int
    differences: list[str]


def _proving_benchmark(definition: Filter) -> Benchmark | None:
    benchmarks = benchmarks_of(definition)
    return next((each for each in benchmarks if each.cupy_peer), next(iter(benchmarks), None))


def real_cases(definition: Filter) -> list[Case]:
    """Every CUDA variant, on a benchmark's input. Only a naive one may run on a crop of it."""
    sample, benchmark = load_sample(definition.sample).pixels, _proving_benchmark(definition)
    arrays = (benchmark.gpu_inputs or benchmark.inputs)(sample) if benchmark else (sample,)
    inputs = Inputs.of(definition, definition.accept([Image.from_array(each) for each in arrays]))
    values = benchmark.parameters if benchmark else {}
    ladder = registry.variants_of(definition.name, filter(is_gpu_engine, ENGINES))
    return [Case.of(each, inputs, values, full=each.name == "tuned") for each in ladder]


def _agreement(case: Case, card: GpuSpec) -> Agreement:
    from kernelscope.engines.cuda import numba_cuda_compat as compat
    from kernelscope.engines.cuda.backend import host_function
    from kernelscope.engines.cuda.failures import driver_errors_explained
    from kernelscope.engines.cuda.inspection import gpu_kernels, launches_by_kernel
    from kernelscope.engines.cuda.python.kernel import NumbaKernel

    inputs = [np.zeros(each.shape, each.dtype) for each in case.inputs.arrays]
    arrays = [*inputs, np.zeros(*case.filter.layout(*inputs))]
    host = host_function(registry.implementation(case.variant), case.values)
    main = gpu_kernels(host, arrays, card, None)[0]
    kernel, _, arguments = launches_by_kernel(host, arrays)[0][0]
    assert isinstance(kernel, NumbaKernel)
    signature = kernel.signature(arguments)
    registers, static = main.cubin.registers, main.cubin.static_shared_bytes
    asked = [(b, d) for b in BLOCKS for d in DYNAMIC_BYTES if static + d <= MAX_SHARED_BYTES]
    differences = []
    for threads, dynamic in asked:
        with driver_errors_explained():
            theirs = compat.driver_figures(kernel.dispatcher, signature, threads, dynamic)
        blocks = calculate(card.architecture, threads, registers, static + dynamic).blocks_per_sm
        if theirs != (blocks, registers, static):
            differences.append(
                f"{case.variant.filter} {main.name}, {threads} threads, {dynamic} dynamic bytes: "
                f"blocks, registers and static bytes are {theirs} by the driver, and "
                f"{(blocks, registers, static)} here"
            )
    return Agreement(len(asked), differences)


def agreement_query(case: Case, card: GpuSpec) -> Query[Agreement]:
    """Whether the driver has the same occupancy for the case's main kernel."""
    key = "agreement", case.variant
    return Query(
        key, "Asking the driver", Step(partial(_agreement, case, card), key, uses_gpu=True)
    )


def _peer_sample(case: Case) -> TimingSample | None:
    benchmark = _proving_benchmark(case.filter)
    if not (benchmark and benchmark.cupy_peer and importlib.util.find_spec("cupy")):
        return None
    from kernelscope.engines.core.compiling import flagged
    from kernelscope.engines.cuda.kernel_timer import median_sample

    with flagged():
        import cupy

        inputs = case.inputs.arrays
        out = cupy.empty(*case.filter.layout(*inputs))
        (peer := partial(benchmark.cupy_peer, cupy, *map(cupy.asarray, inputs), out))()
    # Both use the device's default stream, so it is timed just as our kernels are.
    return median_sample(peer, PEER_LOOPS, PEER_ROUNDS, is_foreign=True)


def peer_query(case: Case) -> Query[TimingSample | None]:
    """CuPy's time for the same work, or None where it is absent or lacks the operation."""
    key, task = ("cupy", case.variant), partial(_peer_sample, case)
    return Query(key, "Timing CuPy", Step(task, key, Priority.TIMING, timed=True, uses_gpu=True))


def _check_usable() -> None:
    from kernelscope.engines.cuda.microbench import check_usable

    check_usable()


def usable_query() -> Query[None]:
    """It fails, with the cause, where the GPU is full, taken or broken."""
    return Query("usable", "Trying the GPU", Step(_check_usable, "usable", uses_gpu=True))
