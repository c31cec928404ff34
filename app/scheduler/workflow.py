"""Long work that decides what to run next from the answers so far."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVar

from kernelscope.case import Case
from kernelscope.scheduler.job import Job
from kernelscope.scheduler.query import AnyQuery, AnyReply, PendingQuery, Query, Reply
from kernelscope.scheduler.reference import References
from kernelscope.scheduler.state import JobState
from kernelscope.scheduler.step import Activity, Schedulable
from kernelscope.worker import tasks
from kernelscope.worker.main import Answer, Failure, Value, attempt

Outcome = TypeVar("Outcome", covariant=True)
_running = threading.RLock()
"""One workflow runs at a time, since two would disturb each other's timings."""


class Wanted(NamedTuple):
    """The cases to run, and the queries to answer."""

    cases: Sequence[Case] = ()
    queries: Sequence[AnyQuery] = ()


class Progress(NamedTuple):
    """How far a workflow has come, for a progress bar."""

    label: str = "Starting"
    done: int = 0
    total: int | None = None


class Answers(NamedTuple):
    """A snapshot of a session: each case's state, and the replies that have arrived."""

    states: Mapping[Case, JobState] = {}
    replies: Mapping[AnyQuery, AnyReply] = {}

    def reply(self, query: Query[Value]) -> Reply[Value] | None:
        return self.replies.get(query)

    def progress(self, wanted: Wanted) -> Progress:
        states = [self.states.get(case) for case in wanted.cases]
        labels = [each.label for each in wanted.queries if each not in self.replies]
        total = len(states) + len(wanted.queries)
        done = total - len(labels) - sum(bool(each is None or each.activity) for each in states)
        for state in filter(None, states):
            if state.activity not in (None, Activity.WAITING, Activity.STARTING):
                share = "" if state.progress is None else f" {state.progress:.0%}"
                label = f"{state.activity} {state.result.engine} {state.result.variant}{share}"
                return Progress(label, done, total)
        return Progress(next(iter(labels), "Starting"), done, total)

    def are_complete(self, wanted: Wanted) -> bool:
        progress = self.progress(wanted)
        return progress.done == progress.total


class Workflow(Protocol[Outcome]):
    """Long work that runs nothing itself. It is finished once all that it wants is answered."""

    progress: Progress

    def advance(self, answers: Answers) -> Wanted:
        """Take in the answers so far, and say what is wanted now."""

    def outcome(self) -> Outcome:
        """What it has found so far."""


class Fetch:
    """The simplest workflow: it waits for a fixed set of cases and queries."""

    def __init__(self, cases: Sequence[Case] = (), queries: Sequence[AnyQuery] = ()) -> None:
        self._wanted, self._answers, self.progress = Wanted(cases, queries), Answers(), Progress()

    def advance(self, answers: Answers) -> Wanted:
        self._answers, self.progress = answers, answers.progress(self._wanted)
        return self._wanted

    def outcome(self) -> Answers:
        return self._answers


def _finish(work: Schedulable) -> None:
    while step := work.next_step():
        reply = attempt(step.task)
        if isinstance(reply, Answer):
            step.receive(reply.value, True)
        elif isinstance(reply, Failure):
            work.fail(reply)


def run_in_process(workflow: Workflow[Outcome]) -> Outcome:
    """Run a workflow in the caller's process, which sees the variants that were defined there."""
    states: dict[Case, JobState] = {}
    replies: dict[AnyQuery, AnyReply] = {}
    references, answers = References(), Answers(states, replies)
    with _running:
        try:
            while not answers.are_complete(wanted := workflow.advance(answers)):
                for case in (each for each in wanted.cases if each not in states):
                    _finish(job := Job(case, references))
                    states[case] = replace(job.state, activity=None)
                for query in (each for each in wanted.queries if each not in replies):
                    _finish(pending := PendingQuery(query))
                    assert pending.reply is not None
                    replies[query] = pending.reply
        finally:
            tasks.forget()
    return workflow.outcome()
