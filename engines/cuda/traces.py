"""The results of a memory trace, which models the hardware and measures nothing."""

from collections import Counter
from itertools import pairwise
from typing import Literal, NamedTuple

SECTOR_BYTES = 32
BANKS, BANK_BYTES = 32, 4
Kind = Literal["load", "store", "atomic"]
"""A volatile access counts as atomic."""


class Request(NamedTuple):
    """One warp's execution of a memory access."""

    warp: int
    """The warp's index within its block."""
    lanes: tuple[int, ...]
    offsets: tuple[int, ...]
    """Each lane's first byte, counted from the start of the allocation."""
    size: int
    """The bytes that each lane asks for."""
    cost: int
    """The sectors fetched, for global memory, or the degree of bank conflict, for shared memory."""

    @property
    def stride(self) -> int | None:
        """The commonest distance in bytes from a lane's access to the next lane's."""
        steps = Counter(after - before for before, after in pairwise(self.offsets))
        return steps.most_common(1)[0][0] if steps else None


class Access(NamedTuple):
    """One array access in the source. Its figures are means over the traced requests."""

    kernel: str
    block: tuple[int, ...]
    file: str
    line: int
    text: str
    space: Literal["global", "shared"]
    kind: Kind
    requests: float
    asked_bytes: float
    sectors: float
    least_sectors: float
    """The sectors needed if the access were fully coalesced."""
    ways: float
    worst_ways: int
    """The degree of its worst bank conflict. 1 is no conflict."""
    example: Request

    @property
    def efficiency(self) -> float:
        return self.asked_bytes / (SECTOR_BYTES * self.sectors)

    @property
    def place(self) -> str:
        return f"{self.file} line {self.line}"


class Problem(NamedTuple):
    """A fault that a trace found, such as a data race."""

    kind: Literal["race", "barrier", "out-of-bounds", "uninitialised", "fault"]
    text: str
    is_across_blocks: bool = False
    """For a race, which no barrier can then prevent."""


class Trace(NamedTuple):
    """The memory accesses and faults of a traced run."""

    accesses: tuple[Access, ...]
    """The accesses, with the costliest first."""
    problems: tuple[Problem, ...]
    blocks: int
    traced_blocks: int
    executed: float
    """The number of accesses that all the threads made."""
    least: float | None = None
    """The operations that the filter needs for the same input."""
    part: str = ""
    """The size of the crop that was traced."""
    takes_x_for_rows: bool = False
    """The kernel was launched with x along the columns, but its stores go down the rows with x."""

    @property
    def load_efficiency(self) -> float | None:
        """Bytes requested divided by bytes fetched, for global loads."""
        loads = [a for a in self.accesses if a.space == "global" and a.kind == "load"]
        fetched = sum(SECTOR_BYTES * each.sectors * each.requests for each in loads)
        return sum(each.asked_bytes * each.requests for each in loads) / fetched if loads else None

    @property
    def bank_conflict_ways(self) -> int:
        return max((each.worst_ways for each in self.accesses), default=1)

    def count_of(self, kind: str) -> int:
        return sum(each.kind == kind for each in self.problems)
