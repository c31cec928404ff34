"""Theoretical occupancy: how many of a multiprocessor's warp slots a launch can fill.

It gives the answers of NVIDIA's `cuda_occupancy.h` for the default carve-out and one barrier.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from kernelscope.engines.cuda.gpu_specs import Architecture
from kernelscope.engines.cuda.limits import (
    MAX_THREADS_PER_BLOCK,
    REGISTERS_PER_SM,
    WARP_SIZE,
    shared_problem,
)

REGISTER_UNIT = 256
"""The granularity of a warp's register allocation."""
PARTITIONS = 4
"""An SM's registers are split among its warp schedulers, and a warp lives in one of them."""
LIMITER_WORDS = {
    "warps": "warp slots",
    "registers": "registers",
    "shared": "shared memory",
    "blocks": "block slots",
    "barriers": "barrier slots",
}


@dataclass(frozen=True)
class Occupancy:
    """A launch's theoretical occupancy, and the resources that limit it."""

    blocks_per_sm: int
    """It is 0 where the launch does not fit."""
    warps_per_sm: int
    occupancy: float
    """The share of the warp slots that are filled, from 0 to 1."""
    limiters: list[str]
    """The limiting resources, among "warps", "registers", "shared", "blocks" and "barriers"."""
    message: str


class Waves(NamedTuple):
    """How many waves a grid runs in, if all its blocks take equally long."""

    waves: float
    """The grid's blocks divided by the blocks that are resident at once."""
    tail: float
    """How full the last wave is."""
    mean_occupancy: float


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def _by_registers(sm: Architecture, warps: int, registers: int) -> tuple[float, str]:
    """The blocks per SM that the registers allow, with the reason if that is none."""
    per_warp = _rounded_up(registers * WARP_SIZE, REGISTER_UNIT)
    most = 256 if sm.version >= (7,) else 255
    if registers > most:
        return 0, f"a thread may have at most {most} registers, not {registers:,}"
    if (needed := per_warp * _rounded_up(warps, PARTITIONS)) > sm.block_registers:
        return 0, (
            f"a block is allotted {needed:,} registers, over the limit of {sm.block_registers:,}"
        )
    if per_warp == 0:
        return math.inf, ""
    partitions = 2 if sm.cc == "6.0" else PARTITIONS
    return REGISTERS_PER_SM // partitions // per_warp * partitions // warps, ""


def _by_shared(sm: Architecture, shared: int) -> tuple[float, str]:
    if problem := shared_problem(shared):
        return 0, problem
    allotted = _rounded_up(shared + sm.reserved, 128 if sm.version >= (8,) else 256)
    return sm.shared // allotted if allotted else math.inf, ""


def calculate(sm: Architecture, threads: int, registers: int, shared: int) -> Occupancy:
    """Compute the occupancy for a block's `threads`, `registers` per thread and `shared` bytes."""
    warps, slots = -(-threads // WARP_SIZE), sm.threads // WARP_SIZE
    too_many = f"a block may have at most {MAX_THREADS_PER_BLOCK:,} threads, not {threads:,}"
    limits: dict[str, tuple[float, str]] = {
        "warps": (slots // warps, "") if threads <= MAX_THREADS_PER_BLOCK else (0, too_many),
        "registers": _by_registers(sm, warps, registers),
        "shared": _by_shared(sm, shared),
        "blocks": (sm.blocks, ""),
        # Barriers are a limit only after compute capability 10.0.
        "barriers": (sm.blocks if sm.version > (10, 0) else math.inf, ""),
    }
    blocks = int(min(fitting for fitting, _ in limits.values()))
    limiters = [name for name, (fitting, _) in limits.items() if fitting == blocks]
    if blocks:
        message = (
            f"an SM holds {blocks} {'blocks' if blocks > 1 else 'block'}, "
            f"which fill {blocks * warps} of its {slots} warp slots"
        )
    else:
        message = "the launch does not fit: " + "; ".join(limits[name][1] for name in limiters)
    return Occupancy(blocks, blocks * warps, blocks * warps / slots, limiters, message)


def waves_of(occupancy: Occupancy, blocks: int, multiprocessors: int | None) -> Waves | None:
    if not (occupancy.blocks_per_sm and multiprocessors):
        return None
    waves = blocks / (occupancy.blocks_per_sm * multiprocessors)
    whole = math.ceil(waves)
    return Waves(waves, waves - whole + 1, occupancy.occupancy * waves / whole)
