"""The rules for findings that rest on a CUDA kernel's memory trace."""

from kernelscope.analysis import format as words
from kernelscope.analysis.evidence import Evidence
from kernelscope.engines.cuda.limits import WARP_SIZE
from kernelscope.engines.cuda.traces import SECTOR_BYTES, Access, Problem


def accesses_in(evidence: Evidence, space: str) -> list[Access]:
    accesses = evidence.trace.accesses if evidence.trace else ()
    return [each for each in accesses if each.space == space]


def _first(evidence: Evidence, kind: str) -> Problem | None:
    problems = evidence.trace.problems if evidence.trace else ()
    return next((each for each in problems if each.kind == kind), None)


def _traced(evidence: Evidence, kind: str, advice: str) -> str:
    problem = _first(evidence, kind)
    return f"In the emulator, {problem.text}. {advice}" if problem else ""


def traced_race(evidence: Evidence) -> str:
    if (problem := _first(evidence, "race")) and problem.is_across_blocks:
        advice = "Blocks cannot wait for each other: finish in a second launch, or use an atomic."
    else:
        advice = "Put a barrier between them, or use an atomic."
    return _traced(evidence, "race", advice)


def divergent_barrier(evidence: Evidence) -> str:
    return _traced(evidence, "barrier", "Let every thread reach it, and guard only the work.")


def out_of_bounds(evidence: Evidence) -> str:
    return _traced(evidence, "out-of-bounds", "Guard the index at the edges.")


def uninitialised(evidence: Evidence) -> str:
    advice = "Nothing clears memory for a kernel, so write it before it is read."
    return _traced(evidence, "uninitialised", advice)


def swapped_axes(evidence: Evidence) -> str:
    if not (evidence.trace and evidence.trace.takes_x_for_rows):
        return ""
    if evidence.state.result.status != "wrong":
        return ""  # On a square image it only costs coalescing.
    return (
        "The kernel takes x for rows, but it was launched on a grid whose x runs along the "
        "columns. Swap x and y in the kernel, which also coalesces its accesses. Or launch it "
        "yourself, from a host function or a grid line, with ceil(rows / block x) by "
        "ceil(cols / block y) blocks."
    )


def _coalescing_advice(access: Access) -> str:
    stride, size = abs(access.example.stride or 0), access.example.size
    if size < stride <= SECTOR_BYTES:
        return (
            f"Neighbouring threads are {stride} bytes apart, and each takes {size}. Keep each "
            "channel in a plane of its own, or let the block move whole words through shared "
            "memory."
        )
    if stride > SECTOR_BYTES:
        return (
            "Neighbouring threads use addresses that are far apart. Let threadIdx.x run along the "
            f"last index, in a block at least {WARP_SIZE} wide."
        )
    if access.block[0] < WARP_SIZE:
        return f"A warp spans several rows. Use a block at least {WARP_SIZE} wide."
    return (
        f"Start each row at a multiple of {SECTOR_BYTES} bytes, or take more bytes in each thread."
    )


def uncoalesced(evidence: Evidence) -> str:
    accesses = accesses_in(evidence, "global")
    moved = sum(each.sectors * each.requests for each in accesses)
    least = sum(each.least_sectors * each.requests for each in accesses)
    if not accesses or moved < words.WASTED_SECTORS * least:
        return ""
    worst = max(accesses, key=lambda each: (each.sectors - each.least_sectors) * each.requests)
    return (
        f"In the memory model, a warp touches {worst.sectors:.0f} sectors at {worst.text} "
        f"({worst.place}) where {worst.least_sectors:.0f} would do. {_coalescing_advice(worst)}"
    )


def bank_conflicts(evidence: Evidence) -> str:
    plain = (each for each in accesses_in(evidence, "shared") if each.kind != "atomic")
    if (worst := next(filter(words.is_wasteful, plain), None)) is None:
        return ""
    return (
        f"In the memory model, {worst.text} ({worst.place}) is a {worst.worst_ways}-way bank "
        "conflict. Pad the shared array's rows by one, or let threadIdx.x run along its last index."
    )
