"""Work that is one task with one answer, such as compiling a kernel to read its code."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Generic, TypeAlias

from kernelscope.scheduler.step import Priority, Step
from kernelscope.worker.main import Answer, Failure, Value

Reply: TypeAlias = Answer[Value] | Failure
FIRST_QUERY_SECONDS = 5.0
"""A nominal duration for a quick query that has yet to compile, which lets pictures go first."""


class Retry(Enum):
    """Returned by a task that only compiled, and must be run again."""

    ASK_AGAIN = auto()


ASK_AGAIN = Retry.ASK_AGAIN


@dataclass(frozen=True)
class Query(Generic[Value]):
    """A request for one answer from a compute process."""

    key: Hashable
    """Equal keys have equal answers. It outlives the query, so it holds no arrays."""
    label: str = field(compare=False)
    """What to show while it runs."""
    step: Step[Value | Retry] = field(compare=False)


AnyQuery: TypeAlias = Query[Any]
AnyReply: TypeAlias = Reply[Any]
"""For collections of queries of several kinds."""


class PendingQuery:
    """A query with its reply so far. The scheduler treats it as a job of one step."""

    seconds = 0.3
    """A nominal duration, which puts queries after the quick runs and before the slow ones."""

    def __init__(
        self, query: AnyQuery, reply: AnyReply | None = None, is_first: bool = False
    ) -> None:
        """`is_first` says that no query on its subject has been answered, so it must compile."""
        self.query, self.reply = query, reply
        self._urgency = query.step.priority, self.seconds
        if is_first and query.step.priority == Priority.QUICK_PICTURE:
            self._urgency = Priority.LONG_WORK, FIRST_QUERY_SECONDS
        self.printed = ""

    def next_step(self) -> Step[Any] | None:
        if self.reply is not None:
            return None
        # Queries on one subject compile the same code, so they take turns.
        priority, order = self._urgency
        step = replace(self.query.step, priority=priority, order=order)
        return replace(step, receive=self._answered, exclusive=True)

    def _answered(self, value: Any, alone: bool) -> None:
        if (alone or not self.query.step.timed) and value is not ASK_AGAIN:
            self.reply = Answer(value)

    def fail(self, failure: Failure) -> None:
        self.reply = failure

    def note_printed(self, text: str) -> None:
        self.printed = text

    def run_out_of_time(self, limit: float) -> None:
        self.fail(Failure(f"stopped at the timeout of {limit:g} s"))
