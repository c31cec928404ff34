"""The state of a launch, which Python and the compiled code share."""

from enum import IntEnum, auto
from typing import Any

import numpy as np

from kernelscope.engines.cuda.limits import WARP_SIZE

GARBAGE = 0xFF
"""Memory starts as this byte, which makes a float NaN, so that reading it unwritten shows."""
NOWHERE = 0xFFFFFFFF
"""A program counter that is past every instruction."""


class Status(IntEnum):
    """Why the compiled code returned."""

    RESCHEDULE = 0
    """To the scheduler alone: the warp's lanes have changed."""
    FINISHED = auto()
    PAUSED = auto()
    """Its time slice is used up, so Python can report progress and see a cancellation."""
    REQUEST = auto()
    """An instruction needs Python, as `printf` does."""
    BAD_ACCESS = auto()
    DIFFERENT_BARRIERS = auto()
    MISSING_LANES = auto()
    """The lanes at a shuffle or vote can never be those in its mask."""


def layout(**fields: str) -> np.dtype[Any]:
    """A struct of NumPy types. `lanes u4` is a vector."""
    return np.dtype(
        [
            (name, kind.removeprefix("lanes "), (WARP_SIZE,) if "lanes" in kind else ())
            for name, kind in fields.items()
        ],
        align=True,
    )


WARP = layout(
    pcs="lanes u4",  # Where each lane that is not running will go on.
    block_x="lanes u4",
    block_y="lanes u4",
    block_z="lanes u4",
    # What each lane brings to a shuffle or vote, and what it takes away.
    offered="lanes u8",
    members="lanes u4",
    source_lanes="lanes u4",
    meeting_kinds="lanes u4",
    met_value="lanes u4",
    met_flag="u4",
    # Masks of lanes. One that is alive is running, or else in one of the other four.
    alive="u4",
    ready="u4",
    asleep="u4",
    meeting="u4",
    at_barrier="u4",
    launched="u4",
    next_pc="u4",  # The lowest of the lanes that are ready.
    patience="u4",
    has_slept="u4",
    first_thread="u4",
)
"""The start of each warp's register file."""

MACHINE = layout(
    code="u8",
    entry="u4",
    warps="u8",  # The address of the first register file.
    warp_bytes="u8",
    warp_count="u4",
    warp="u4",
    threads="u4",
    block="i8",
    end_block="i8",
    grid_x="i8",
    grid_y="i8",
    regions="u8",
    last_region="u8",
    shared="u8",
    shared_bytes="u8",
    budget="i4",
    # The instruction that returned a status, its lanes, and the address at fault.
    stopped_pc="u4",
    stopped_lanes="u4",
    stopped_address="u8",
    # The barrier that threads are arriving at. Stragglers come apart from the rest of their warp.
    barrier_pc="u4",
    barrier_line="u4",
    arrived="u4",
    stragglers="u4",
    votes="u4",
    # The last barrier that was passed.
    passed_threads="u4",
    passed_votes="u4",
    # The first barrier that only part of a block reached together.
    partial_pc="u4",
    partial_threads="u4",
    # A clock for finding races. It ticks wherever threads are ordered.
    clock="u8",
    block_clock="u8",
    barrier_clock="u8",
    observer="u8",  # The address of its state, or 0 while nothing is observed.
)

REGION = layout(
    start="u8",
    size="u8",
    host="u8",
    thread_stride="u8",  # Each thread has its own local memory.
)
"""An allocation: its device address, and where it is in this process."""

# Each allocation lies in the middle of a wide window of addresses, so that a stray access is
# known by the allocation that it strayed from. Shared and local addresses must fit in 32 bits.
NEAR_SHIFT, FAR_SHIFT = 24, 40
LOCAL_REGION, DYNAMIC_REGION, FIRST_STATIC_REGION = 1, 2, 3
FIRST_FAR_REGION = 1 << 32 - NEAR_SHIFT


def start_of(region: int) -> int:
    shift = NEAR_SHIFT if region < FIRST_FAR_REGION else FAR_SHIFT
    return (2 * region + 1) << shift - 1


def region_at(address: int) -> int:
    return address >> (FAR_SHIFT if address >> 32 else NEAR_SHIFT)
