"""The questions with which `doctor --gpu` proves the CUDA engine. Their tasks need a GPU."""

import importlib.util
import statistics
from functools import partial
from typing import NamedTuple

import numpy as np

from kernelscope.bench import benchmarks_of
from kernelscope.cases import Case, Inputs
from kernelscope.compute.questions import Question
from kernelscope.compute.steps import Rank
from kernelscope.engines import catalogue
from kernelscope.engines.cuda.cards import Card
from kernelscope.engines.cuda.limits import MAX_SHARED_BYTES
from kernelscope.engines.cuda.occupancy import calculate
from kernelscope.engines.filter import Filter
from kernelscope.engines.image import Image
from kernelscope.files.samples import load_sample

BLOCKS = (32, 33, 96, 224, 256, 640, 1024)
DYNAMIC_BYTES = (0, 1000, 9000, 33000)
PEER_REPEATS = 20


class Agreement(NamedTuple):
    compared: int
    differences: list[str]


def real_cases(definition: Filter) -> list[Case]:
    """Every CUDA variant, on the input of the filter's first benchmark."""
    sample, benchmarks = load_sample(definition.sample).pixels, benchmarks_of(definition)
    arrays = benchmarks[0].inputs(sample) if benchmarks else (sample,)
    inputs = Inputs.of(definition, definition.accept([Image.from_array(each) for each in arrays]))
    values = benchmarks[0].parameters if benchmarks else {}
    return [Case.of(each, inputs, values) for each in catalogue.ladder(definition.name, "cuda")]


def _agreement(case: Case, card: Card) -> Agreement:
    from kernelscope.engines.cuda import adapter
    from kernelscope.engines.cuda.emulator.device import planned_launches
    from kernelscope.engines.cuda.engine import host_function
    from kernelscope.engines.cuda.failures import explained
    from kernelscope.engines.cuda.inspection import gpu_kernels

    inputs = [np.zeros(each.shape, each.dtype) for each in case.inputs.arrays]
    arrays = [*inputs, np.zeros(*case.filter.layout(*inputs))]
    host = host_function(catalogue.implementation(case.variant), case.values)
    main = gpu_kernels(host, arrays, card, None)[0]
    launched = next(e for e in planned_launches(host, arrays) if e.kernel.__name__ == main.name)
    registers, static = main.cubin.registers, main.cubin.static_shared_bytes
    asked = [(b, d) for b in BLOCKS for d in DYNAMIC_BYTES if static + d <= MAX_SHARED_BYTES]
    differences = []
    for threads, dynamic in asked:
        with explained():
            theirs = adapter.driver_figures(launched.kernel, launched.arguments, threads, dynamic)
        blocks = calculate(card.architecture, threads, registers, static + dynamic).blocks_per_sm
        if theirs != (blocks, registers, static):
            differences.append(
                f"{case.variant.filter} {main.name}, {threads} threads, {dynamic} dynamic bytes: "
                f"blocks, registers and static bytes are {theirs} by the driver, and "
                f"{(blocks, registers, static)} here"
            )
    return Agreement(len(asked), differences)


def agreement_question(case: Case, card: Card) -> Question:
    """Whether the driver has the same occupancy for the case's main kernel."""
    key = "agreement", case.variant
    return Question(key, partial(_agreement, case, card), key, "Asking the driver")


def _peer_seconds(case: Case) -> float | None:
    benchmarks = benchmarks_of(case.filter)
    peer = benchmarks[0].cupy_peer if benchmarks else None
    if peer is None or importlib.util.find_spec("cupy") is None:
        return None
    import cupy
    from cupyx.profiler import benchmark

    inputs = case.inputs.arrays
    arrays = *map(cupy.asarray, inputs), cupy.empty(*case.filter.layout(*inputs))
    timed = benchmark(peer, (cupy, *arrays), n_repeat=PEER_REPEATS, n_warmup=3)
    return float(statistics.median(timed.gpu_times[0]))


def peer_question(case: Case) -> Question:
    """CuPy's seconds for the same work, or None where it is absent or lacks the operation."""
    key = "cupy", case.variant
    return Question(key, partial(_peer_seconds, case), key, "Timing CuPy", Rank.TIMING, True)


def _gpu_ceilings(card: Card) -> object:
    from kernelscope.engines.cuda.ceilings import measure_gpu

    return measure_gpu(card.multiprocessors or 1)


def bandwidth_question(card: Card) -> Question:
    key = "bandwidth"
    return Question(key, partial(_gpu_ceilings, card), key, "Measuring the GPU", Rank.TIMING, True)
