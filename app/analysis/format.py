"""Compiled code, occupancy and traces in words, for the window and the command line alike."""

from kernelscope.engines.core.ceilings import REGION, CpuCeilings, GpuCeilings, Level
from kernelscope.engines.core.code import CpuKernel, GpuKernel
from kernelscope.engines.cuda.occupancy import LIMITER_WORDS, Occupancy, Waves
from kernelscope.engines.cuda.traces import Access, Trace
from kernelscope.measure.timing import duration_text

ACHIEVED = (
    "Theoretical occupancy is the most that an SM can hold. A profiler's achieved occupancy is a "
    "mean over the run, and is lower: the last wave leaves SMs part empty, and the warps of a "
    "block finish at different times."
)
MODEL = (
    "A model from the emulator, not a measurement: it counts the accesses in the PTX, and "
    "ignores caches."
)
DISTURBED = (
    "* Disturbed by other work on this machine. This measurement is not kept, and no finding "
    "rests on it. Close other programs, and measure again."
)
ASSUMED_SIZES = "The system does not give its cache sizes, so usual ones are assumed."
WASTED_SECTORS = 2.5
"""A global access is uncoalesced if it touches this many times the sectors that it needs."""


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def share_text(share: float) -> str:
    return f"{100 * share:.3g}%"


def whole_percent_text(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def limiters_text(occupancy: Occupancy) -> str:
    return " and ".join(LIMITER_WORDS[name] for name in occupancy.limiters)


def occupancy_text(occupancy: Occupancy) -> str:
    """Such as "75%, limited by registers: an SM holds 6 blocks, …"."""
    if not occupancy.blocks_per_sm:
        return f"0%: {occupancy.message}"
    share = share_text(occupancy.occupancy)
    return f"{share}, limited by {limiters_text(occupancy)}: {occupancy.message}"


def waves_text(waves: Waves | None) -> str:
    if waves is None:
        return ""
    passes = f"{waves.waves:,.2f} waves, the last {waves.tail:.0%} full"
    if waves.waves < 1:
        passes = f"only {share_text(waves.waves)} of one wave"
    return f"{passes}, which alone brings the mean down to {waves.mean_occupancy:.0%}"


def shape_text(sides: tuple[int, ...]) -> str:
    while len(sides) > 1 and sides[-1] == 1:
        sides = sides[:-1]
    return "×".join(map(str, sides))


def gpu_kernel_text(kernel: GpuKernel) -> str:
    cubin = kernel.cubin
    text = (
        f"{cubin.instructions:,} {'SASS' if cubin.sass else 'PTX'} instructions, "
        f"{cubin.float64_instructions:,} in float64; {cubin.registers} registers; "
        f"{kernel.shared_bytes:,} B shared; {cubin.spill_bytes:,} B spilled"
    )
    return f"{text}; {cubin.local_bytes:,} B of local memory" if cubin.local_bytes else text


def vectors_text(kernel: CpuKernel) -> str:
    return f"{kernel.vector_bits}-bit vectors" if kernel.vector_bits else "scalar"


def cpu_kernel_text(kernel: CpuKernel) -> str:
    float64 = f"{kernel.float64_instructions:,} in float64"
    text = f"{kernel.instructions:,} instructions, {float64}; {vectors_text(kernel)}."
    if (executed := kernel.operations_per_sample) is None:
        return text
    decimals = 0 if executed >= 10 else 1
    counted_on = f"the central {kernel.part}" if kernel.part else "the input"
    count = f"{executed:,.{decimals}f} operations per value"
    return f"{text} It executed {count}, counted on {counted_on}."


def cost_text(access: Access) -> str:
    """Of one warp's request."""
    if access.space == "global":
        return f"{access.sectors:.3g} sector{'s' if access.sectors > 1.005 else ''}"
    return f"{access.worst_ways}-way conflict" if access.worst_ways > 1 else "no conflict"


def is_wasteful(access: Access) -> bool:
    if access.space == "shared":
        return access.ways >= 2
    return access.sectors >= WASTED_SECTORS * access.least_sectors


def trace_text(trace: Trace) -> str:
    efficiency, ways = trace.load_efficiency, trace.bank_conflict_ways
    races = trace.count_of("race")
    parts = [
        "No global loads" if efficiency is None else f"Load efficiency {efficiency:.0%}",
        f"bank conflicts up to {ways}-way" if ways > 1 else "no bank conflict",
        f"{counted(races, 'race')} observed" if races else "no race observed",
        "a barrier that not all threads reach" if trace.count_of("barrier") else "",
        "an index out of bounds" if trace.count_of("out-of-bounds") else "no index out of bounds",
        "a read of uninitialised memory" if trace.count_of("uninitialised") else "",
    ]
    return "; ".join(filter(None, parts))


def coverage_text(trace: Trace) -> str:
    part = f", on the middle {trace.part}" if trace.part else ""
    return f"Traced {trace.traced_blocks:,} of {counted(trace.blocks, 'block')}{part}."


def _level_text(level: Level, is_assumed: bool) -> str:
    if not (size := level.size):
        return "Memory"
    amount = f"{size / 2**20:g} MB" if size >= 2**20 else f"{size / 2**10:g} kB"
    return f"{level.name} ({amount}, assumed)" if is_assumed else f"{level.name} ({amount})"


def _billions_text(rate: float) -> str:
    return f"{rate / 1e9:,.0f}" if rate >= 1e10 else f"{rate / 1e9:.2g}"


def ceilings_table(
    cpu: CpuCeilings, gpu: GpuCeilings | None
) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    """Headings and rows. A star marks a disturbed row, which `ceilings_notes` explains."""

    def marked(name: str, title: str) -> str:
        return f"{title} *" if name in cpu.disturbed else title

    rates = {
        marked(each.name, f"{_level_text(each, cpu.cache_sizes_assumed)}, GB/s"): each.bandwidth
        for each in cpu.levels
    }
    for name, rate in ("float32", cpu.float32), ("float64", cpu.float64):
        rates[marked(name, f"{name}, GFLOP/s")] = rate
    rows = [(title, *map(_billions_text, rate)) for title, rate in rates.items()]
    rows.append((marked(REGION, "Starting the threads"), "", duration_text(cpu.region_seconds)))
    if gpu:
        on_gpu = {
            "memory, GB/s": gpu.memory,
            "upload, GB/s": gpu.upload,
            "download, GB/s": gpu.download,
            "float32, GFLOP/s": gpu.float32,
            "float64, GFLOP/s": gpu.float64,
        }
        rows += [(f"GPU {name}", "", _billions_text(rate)) for name, rate in on_gpu.items()]
        rows.append(("GPU launch", "", duration_text(gpu.launch_seconds)))
    return ("Ceiling", "1 thread", counted(cpu.cores, "core")), rows


def ceilings_notes(cpu: CpuCeilings, gpu_problem: str = "") -> list[str]:
    """What belongs under the table."""
    notes = [DISTURBED] if cpu.disturbed else []
    if cpu.cache_sizes_assumed:
        notes.append(ASSUMED_SIZES)
    if gpu_problem:
        notes.append(f"The GPU's ceilings could not be measured: {gpu_problem.rstrip('.')}.")
    return notes
