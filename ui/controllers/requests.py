"""Gathers what the panes and panels want run, paces it to the worker, and keeps the replies."""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

from PySide6.QtCore import QElapsedTimer, QObject, Qt, QTimer, Signal

from kernelscope.case import Case
from kernelscope.scheduler.query import AnyQuery
from kernelscope.scheduler.session import Session
from kernelscope.scheduler.workflow import Answers, Outcome, Wanted, Workflow
from kernelscope.ui.controllers.threads import Worker
from kernelscope.viewmodel.workspace import Pane

DEBOUNCE_MS = 10
GRACE_MS = 70
"""How long a request has to deliver a picture before the next, so that a drag shows some."""


class Requests(QObject):
    """The window's side of the worker thread: what is wanted, and the answers so far."""

    changed = Signal()
    """Emitted when a state, a reply, or whether work is under way has changed."""
    ready = Signal(object)
    broke = Signal(str)
    precompiling = Signal(int)
    """These three pass on the worker's signals."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.cases: Mapping[Pane, Case] = {}
        self.submitted: Mapping[Pane, Case] = {}
        """What the worker has. It lags behind `cases` during a drag."""
        self.kept: Set[Case] = set()
        """Cases whose results should outlast their panes, for Back."""
        self.answers, self.is_stopped = Answers(), False
        self._by_asker: dict[object, Wanted] = {}
        self._workflows: dict[Workflow[Any], tuple[Callable[[Any, bool], None], Any]] = {}
        """Each one's listener, and its latest outcome."""
        self._since_submitted = QElapsedTimer()
        self._debounce = QTimer(self, singleShot=True)
        self._debounce.timeout.connect(self._submit)
        self._worker = Worker(session)
        self._worker.ready.connect(self.ready, Qt.ConnectionType.QueuedConnection)
        self._worker.precompiling.connect(self.precompiling, Qt.ConnectionType.QueuedConnection)
        self._worker.answered.connect(self._take_answers)
        self._worker.advanced.connect(self._take_outcome)
        self._worker.broke.connect(self._take_breakdown)
        self._worker.start()

    def close(self) -> None:
        self.stop()
        self._worker.stop()

    @property
    def is_busy(self) -> bool:
        is_waiting = not (self.is_stopped or self.answers.are_complete(self._wanted()))
        return is_waiting or bool(self._workflows)

    def run(self, cases: Mapping[Pane, Case], at_once: bool = False) -> None:
        """Run these in place of the panes' earlier cases. After a stop, all starts afresh.

        With `at_once`, the work starts before the window redraws, unless a drag is under way.
        """
        if self.is_stopped:
            self.is_stopped, self.answers = False, Answers()
        self.cases = cases
        if at_once and self._grace_ms() <= 0:
            self._submit()
        else:
            self._schedule()
        self.changed.emit()

    def want(self, asker: object, queries: Sequence[AnyQuery], cases: Sequence[Case] = ()) -> None:
        """Ask for these, in place of what that panel asked before."""
        if self._by_asker.get(asker, ([], [])) != (wanted := Wanted(list(cases), list(queries))):
            self._by_asker[asker] = wanted
            self._schedule()

    def start(self, workflow: Workflow[Outcome], listen: Callable[[Outcome, bool], None]) -> None:
        """`listen` gets each new outcome, and whether it is the last, as after a cancel."""
        self._workflows[workflow] = listen, workflow.outcome()
        self._worker.follow(list(self._workflows))
        self._take_outcome(workflow, self._workflows[workflow][1], False)

    def cancel(self, workflow: Workflow[Any] | None) -> None:
        if workflow in self._workflows:
            self._take_outcome(workflow, self._workflows[workflow][1], True)

    def stop(self) -> None:
        self._debounce.stop()
        self.is_stopped = True
        self._worker.submit(Wanted(), self.kept - set(self.cases.values()))
        for workflow in list(self._workflows):
            self.cancel(workflow)
        self.changed.emit()

    def _wanted(self) -> Wanted:
        others = self._by_asker.values()
        cases = [*self.cases.values(), *(case for each in others for case in each.cases)]
        return Wanted(cases, [query for each in others for query in each.queries])

    def _schedule(self) -> None:
        if not (self.is_stopped or self._debounce.isActive()):
            self._debounce.start(max(DEBOUNCE_MS, self._grace_ms()))

    def _grace_ms(self) -> int:
        return GRACE_MS - self._since_submitted.elapsed() if self._since_submitted.isValid() else 0

    def _submit(self) -> None:
        self._debounce.stop()
        if self.submitted != self.cases:
            self._since_submitted.start()
        self.submitted = self.cases
        self._worker.submit(self._wanted(), self.kept)

    def _take_answers(self, answers: Answers) -> None:
        if not self.is_stopped:
            self.answers = answers
            self.changed.emit()

    def _take_outcome(self, workflow: Workflow[Any], outcome: object, is_last: bool) -> None:
        if workflow in self._workflows:
            listen, _ = self._workflows.pop(workflow)
            if is_last:
                self._worker.follow(list(self._workflows))
            else:
                self._workflows[workflow] = listen, outcome
            listen(outcome, is_last)
            self.changed.emit()

    def _take_breakdown(self, reason: str) -> None:
        self.stop()
        self.broke.emit(reason)
