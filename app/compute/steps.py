"""What a job asks the scheduler for."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any


class Rank(IntEnum):
    """Earlier ranks go first. Only BACKGROUND steps share the machine with others."""

    QUICK_PICTURE = 0
    FIRST_TIMING = 1
    PICTURE = 2
    BACKGROUND = 3
    LONG_PICTURE = 4
    TIMING = 5


@dataclass(frozen=True)
class Step:
    rank: Rank
    order: float
    """Within a rank, the least goes first."""
    activity: str
    task: Callable[[], Any]
    """Picklable. It may be stopped and run again."""
    receive: Callable[[Any, bool], None]
    """Takes the task's answer, and whether it had the machine to itself throughout."""
    subject: Hashable
    """Two steps with one subject never run at once, as they would repeat each other's work."""
