"""Benchmarks each tuned variant against its peers, the equivalents in other libraries."""

import importlib
import importlib.util
import os
import statistics
import time
import tracemalloc
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kernelscope import api
from kernelscope.case import Case, Inputs
from kernelscope.engines.core.benchmark import Benchmark
from kernelscope.engines.core.errors import KernelError
from kernelscope.engines.core.filter import Filter
from kernelscope.engines.core.host import environment_kept
from kernelscope.engines.core.image import Image
from kernelscope.engines.core.knobs import CORES
from kernelscope.engines.core.registry import filter_package, registry
from kernelscope.engines.cpu.thread_limits import libraries_on, opencv_on
from kernelscope.io.samples import load_sample
from kernelscope.measure.timing import SIZEABLE_DIFFERENCE, TOO_NOISY, median_interval
from kernelscope.scheduler.process import ComputeProcess
from kernelscope.worker.main import Answer, Failure
from kernelscope.worker.tasks import least_work
from kernelscope.worker.verify import verify

ROUNDS = 15
TURN_SECONDS = 0.06
SETTLE_SECONDS = 0.15
"""The pause before a turn. A pool's idle threads may spin this long, and would slow the next."""
THREAD_VARIABLES = "RAYON_NUM_THREADS", "HL_NUM_THREADS"
"""The only way to size the pools of kornia-rs and Halide."""
HANDICAP_VARIABLES = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"
"""These can hold NumPy's BLAS to an older kernel."""
MEGABYTE = 2**20
FIXED_ALLOWANCE = 16 * MEGABYTE


class BenchmarkRun(NamedTuple):
    """One benchmark to run, on one engine."""

    filter: str
    number: int
    """Its place among the filter's benchmarks."""
    engine: str
    threads: int
    rounds: int

    @property
    def benchmark(self) -> Benchmark:
        return benchmarks_of(registry.find_filter(self.filter))[self.number]


@dataclass(frozen=True)
class PeerResult:
    """How a tuned variant did against one peer."""

    peer: str
    peer_ms: float
    ratio: float | None
    """The median, over the rounds, of the peer's time over ours. A wrong result has none."""
    required: float
    ratio_interval: tuple[float, float] | None
    ratio_note: str

    @property
    def is_beaten(self) -> bool:
        return self.ratio is not None and self.ratio >= self.required


@dataclass(frozen=True)
class BenchmarkResult(PeerResult):
    """How a tuned variant did against its fastest peer."""

    filter: str
    work: str
    engine: str
    threads: int
    status: str
    median_ms: float
    gb_per_s: float
    gflop_per_s: float
    """Both rates count the minimum work that the filter needs, by its work model."""
    required_mean: float | None
    extra_mb: float
    """The peak allocation beyond the inputs and the output."""
    allowed_mb: float
    met: bool
    """Whether it is right, and meets its memory target and every peer's (by median ratio)."""
    peers: list[PeerResult]
    """Every peer that is installed, starting with the one that always is."""


class Mean(NamedTuple):
    """The geometric mean of a filter's ratios at one thread count."""

    filter: str
    threads: int
    ratio: float
    required: float
    ratio_note: str
    peer: str


def ratio_note(low: float, high: float, required: float) -> str:
    """Return "too noisy" if a ratio's interval is wide and straddles its target, or else ""."""
    return TOO_NOISY if low < required < high and high > low * (1 + SIZEABLE_DIFFERENCE) else ""


def means(outcomes: Sequence[BenchmarkResult]) -> list[Mean]:
    """The geometric mean ratios, for filters that have a mean target and no wrong result."""
    groups: dict[tuple[str, int, float], list[BenchmarkResult]] = {}
    for each in outcomes:
        if each.required_mean:
            groups.setdefault((each.filter, each.threads, each.required_mean), []).append(each)
    found = []
    for (name, threads, required), group in groups.items():
        usual = [each.peers[0] for each in group]
        figures = [(o.ratio, *o.ratio_interval) for o in usual if o.ratio and o.ratio_interval]
        if len(figures) == len(group):
            ratio, low, high = map(statistics.geometric_mean, zip(*figures, strict=True))
            note = ratio_note(low, high, required)
            found.append(Mean(name, threads, ratio, required, note, usual[0].peer))
    return found


def benchmarks_of(definition: Filter) -> Sequence[Benchmark]:
    """The benchmarks in a filter's `bench` module, or none if it has no such module."""
    module = f"{filter_package(definition.name)}.bench"
    return importlib.import_module(module).BENCHMARKS if importlib.util.find_spec(module) else ()


def benchmark_runs(filter_names: Sequence[str]) -> list[BenchmarkRun]:
    """List the named filters' benchmarks, each on one thread and on all cores."""
    return [
        BenchmarkRun(name, number, engine, threads, ROUNDS)
        for name in filter_names
        for number in range(len(benchmarks_of(registry.find_filter(name))))
        for engine, threads in (("serial", 1), ("multicore", CORES))
    ]


def _turn(call: Callable[[], object], threads: int) -> float:
    """Call repeatedly for TURN_SECONDS, and return the median time."""
    time.sleep(SETTLE_SECONDS if threads > 1 else 0)
    times: list[float] = []
    end = time.perf_counter() + TURN_SECONDS
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_allocation(call: Callable[[], object]) -> int:
    """The peak bytes that `call` allocates. tracemalloc sees both NumPy's and numba's arrays."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _against(
    name: str, required: float, ours: Sequence[float], theirs: Sequence[float], is_right: bool
) -> PeerResult:
    milliseconds = 1000 * statistics.median(theirs)
    if not is_right:
        return PeerResult(name, milliseconds, None, required, None, "")
    ratios = [other / mine for mine, other in zip(ours, theirs, strict=True)]
    ratio, interval = statistics.median(ratios), median_interval(ratios)
    return PeerResult(
        name, milliseconds, ratio, required, interval, ratio_note(*interval, required)
    )


def run_benchmark(run: BenchmarkRun) -> BenchmarkResult:
    """Time the tuned variant and its peers in alternation, then check its output and memory."""
    definition, benchmark = registry.find_filter(run.filter), run.benchmark
    inputs = benchmark.inputs(load_sample(definition.sample).pixels)
    out, peer_out = (np.zeros(*definition.layout(*inputs)) for _ in range(2))
    values: dict[str, Any] = {**benchmark.parameters, "threads": run.threads}
    ours = partial(api.apply, definition.name, *inputs, engine=run.engine, out=out, **values)
    peers = [each for each in benchmark.peers if each.is_installed]
    if run.threads > 1 and benchmark.required_in_parallel:
        peers[0] = peers[0]._replace(required=benchmark.required_in_parallel)
    calls: list[Callable[[], object]] = [ours]
    calls += [each.prepare(*inputs, peer_out, run.threads) for each in peers]
    with opencv_on(run.threads), libraries_on(run.threads, ours):
        for call in calls:
            call()
        rounds = [[_turn(call, run.threads) for call in calls] for _ in range(run.rounds)]
    shared = Inputs.of(definition, [Image.from_array(each) for each in inputs])
    case = Case.of(registry.find_variant(definition.name, run.engine, None), shared, values)
    work, right = least_work(case, None), verify(case, inputs, out).right
    own_times, *others = zip(*rounds, strict=True)
    results = [
        _against(peer.name, peer.required, own_times, times, right)
        for peer, times in zip(peers, others, strict=True)
    ]
    seconds, extra = statistics.median(own_times), peak_allocation(ours)
    given = sum(array.nbytes for array in (*inputs, out))
    allowed = FIXED_ALLOWANCE + benchmark.memory_factor * given
    return BenchmarkResult(
        **vars(min(results, key=lambda each: each.peer_ms)),
        filter=definition.name,
        work=benchmark.title,
        engine=run.engine,
        threads=run.threads,
        status="ok" if right else "wrong",
        median_ms=1000 * seconds,
        gb_per_s=work.bytes / seconds / 1e9,
        gflop_per_s=work.operations / seconds / 1e9,
        required_mean=benchmark.required_mean,
        extra_mb=extra / MEGABYTE,
        allowed_mb=allowed / MEGABYTE,
        met=extra <= allowed and all(each.is_beaten for each in results),
        peers=results,
    )


def _process_for(threads: int) -> ComputeProcess:
    """Start a process whose libraries will load with their best settings for these threads."""
    with environment_kept(*THREAD_VARIABLES, *HANDICAP_VARIABLES):
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
        for name in HANDICAP_VARIABLES:
            os.environ.pop(name, None)
        return ComputeProcess()


def _value_from(process: ComputeProcess) -> Any:
    if isinstance(reply := process.answer(), Answer):
        return reply.value
    raise KernelError(reply.reason if isinstance(reply, Failure) else "the benchmark was stopped")


def run_benchmarks(runs: Sequence[BenchmarkRun]) -> Generator[BenchmarkResult, None, None]:
    """Run each in turn, in a process for each thread count."""
    processes: dict[int, ComputeProcess] = {}
    try:
        for threads in {run.threads for run in runs}:
            processes[threads] = _process_for(threads)
        for process in processes.values():
            _value_from(process)  # It is ready.
        for run in runs:
            processes[run.threads].start(partial(run_benchmark, run))
            yield _value_from(processes[run.threads])
    finally:
        for process in processes.values():
            process.kill()
