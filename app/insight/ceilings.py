"""This machine's ceilings, measured once and kept, and the one that applies to a case."""

import hashlib
from functools import partial
from typing import NamedTuple

from kernelscope.compute.questions import ASK_AGAIN, Question
from kernelscope.compute.report import Report
from kernelscope.compute.steps import Rank
from kernelscope.engines.cache import remembered
from kernelscope.engines.ceilings import CpuCeilings, GpuCeilings
from kernelscope.engines.cuda.cards import Card
from kernelscope.engines.filter import Work
from kernelscope.machine import describe_machine


class Ceilings(NamedTuple):
    cpu: CpuCeilings
    gpu: GpuCeilings | None


class Roof(NamedTuple):
    name: str
    bandwidth: float
    peak: float
    """In float32."""

    def seconds(self, work: Work) -> tuple[float, float]:
        """The least for moving the bytes, and the least for the arithmetic."""
        return work.bytes / self.bandwidth, work.operations / self.peak


class Floor(NamedTuple):
    """The least seconds that a card's published rates allow. It is a bound, not a time."""

    transfers: float
    kernel: float


def _ceilings(afresh: bool) -> object:
    from kernelscope.engines.compiling import compile_timer
    from kernelscope.engines.cpu import ceilings as cpu
    from kernelscope.engines.cuda import ceilings as cuda
    from kernelscope.engines.cuda.adapter import find_gpu

    gpu = find_gpu()

    def measure() -> object:
        with compile_timer() as times:
            cpu.load_kernels()
        if times.compiling:  # Other work goes on beside a compile, and would lower the rates.
            raise InterruptedError
        on_gpu = None if isinstance(gpu, str) else cuda.measure_gpu(gpu.card.multiprocessors or 1)
        return cpu.measure_cpu(), on_gpu

    machine = hashlib.sha256(repr(describe_machine()).encode()).hexdigest()[:16]
    try:
        on_cpu, on_gpu = remembered(f"ceilings-{machine}", measure, afresh)
    except InterruptedError:
        return ASK_AGAIN
    return Ceilings(CpuCeilings.from_json(on_cpu), on_gpu and GpuCeilings(*on_gpu))


def ceilings_question(measurement: int = 0) -> Question:
    """Its answer is a Ceilings. A new `measurement` above 0 replaces the ones that were kept."""
    task, doing = partial(_ceilings, measurement > 0), "Measuring this machine"
    return Question(("ceilings", measurement), task, "ceilings", doing, Rank.TIMING, timed=True)


def threads_of(report: Report) -> int:
    threads = report.case.values.get("threads")
    return threads if isinstance(threads, int) else 1


def published_roof(card: Card) -> Roof | None:
    if not (card.memory_gb_per_s and card.tflops):
        return None
    return Roof(f"{card.name}, as published", 1e9 * card.memory_gb_per_s, 1e12 * card.tflops)


def roof_for(report: Report, ceilings: Ceilings) -> Roof | None:
    """Measured, and for the size that was timed."""
    if report.case.variant.engine == "cuda":
        return ceilings.gpu and Roof("GPU memory", ceilings.gpu.memory, ceilings.gpu.float32)
    if report.work is None:
        return None
    cpu, threads = ceilings.cpu, threads_of(report)
    level = cpu.level_for(report.work.bytes, threads)
    name = f"{level.name}{' cache' * bool(level.size)}, {threads} thread{'s' * (threads > 1)}"
    return Roof(name, cpu.at(level.bandwidth, threads), cpu.at(cpu.float32, threads))


def floor_of(report: Report, card: Card) -> Floor | None:
    """For the whole input of a CUDA case that no GPU has timed."""
    roof, work = published_roof(card), report.whole_work
    if not (roof and work and card.link_gb_per_s) or report.case.variant.engine != "cuda":
        return None
    if report.timing:
        return None
    return Floor(work.bytes / (1e9 * card.link_gb_per_s), max(roof.seconds(work)))
