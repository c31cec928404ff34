"""The threads that keep work off the window's own."""

import time
from collections import deque
from collections.abc import Callable, Collection, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Qt, QThread, Signal

from kernelscope.case import Case
from kernelscope.engines.core.errors import InputError
from kernelscope.scheduler.session import Session
from kernelscope.scheduler.workflow import Answers, Progress, Wanted, Workflow

REFRESH_SECONDS = 0.15
"""Between updates that only move a figure or a progress bar. Repainting disturbs a timing."""


class Worker(QThread):
    """The thread that drives the session. Its public methods are for the window's thread."""

    ready = Signal(object)
    answered = Signal(object)
    """Emitted with the Answers to the latest request."""
    advanced = Signal(object, object, bool)
    """Emitted with a workflow, its outcome so far, and whether it is finished."""
    broke = Signal(str)
    precompiling = Signal(int)
    """Emitted with the number of variants that are left to compile in idle time."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._requests: deque[tuple[Wanted, Collection[Case]]] = deque()
        self._wanted = Wanted()
        self._workflows: Sequence[Workflow[object]] = ()
        self._followed: dict[Workflow[object], Progress | None] = {}
        """Each one's progress when it was last emitted, or None once it is finished."""
        self._stopping = False
        self._milestones: object = None
        self._published = 0.0
        self._left_to_precompile = 0

    def submit(self, wanted: Wanted, kept: Collection[Case]) -> None:
        self._requests.append((wanted, kept))
        self._session.wake()

    def follow(self, workflows: Sequence[Workflow[object]]) -> None:
        """Advance these, and no others. From now on, only this thread uses them."""
        self._workflows = workflows
        self._session.wake()

    def stop(self) -> None:
        self._stopping = True
        self._session.wake()
        self.wait()

    def run(self) -> None:
        while not self._stopping:
            try:
                self._take_requests()
                self._advance_workflows()
                self._publish()
                was_ready = self._session.ready is not None
                self._session.advance()
                if self._session.ready and not was_ready:
                    self.ready.emit(self._session.ready)
            except Exception as error:  # If this thread ended, the panes would freeze unexplained.
                self._session.halt()
                self._workflows, self._followed = (), {}
                self.broke.emit(f"the work could not go on: {error}. Press F5 to try again.")

    def _take_requests(self) -> None:
        while self._requests:
            wanted, kept = self._requests.popleft()
            self._session.keep(kept)
            self._session.submit(wanted, retry=wanted.cases != self._wanted.cases)
            self._wanted, self._milestones = wanted, None

    def _advance_workflows(self) -> None:
        workflows = self._workflows
        for dropped in self._followed.keys() - set(workflows):
            del self._followed[dropped]
            self._session.submit(Wanted(), dropped)
        for each in workflows:
            if shown := self._followed.setdefault(each, Progress()):
                is_finished = self._session.follow(each)
                self._followed[each] = None if is_finished else each.progress
                if is_finished or each.progress.done != shown.done:
                    self.advanced.emit(each, each.outcome(), is_finished)

    def _publish(self) -> None:
        if (left := self._session.left_to_precompile) != self._left_to_precompile:
            self._left_to_precompile = left
            self.precompiling.emit(left)
        (cases, queries), (states, replies) = self._wanted, self._session.answers()
        states = {case: states[case] for case in cases if case in states}
        replies = {query: replies[query] for query in queries if query in replies}
        stages = [
            (s.has_picture, s.result.status, s.activity, not s.timing) for s in states.values()
        ]
        milestones = stages, list(replies)
        if time.monotonic() - self._published > REFRESH_SECONDS or milestones != self._milestones:
            self._milestones, self._published = milestones, time.monotonic()
            self.answered.emit(Answers(states, replies))


@dataclass(frozen=True)
class _BackgroundTask:
    """A function for another thread, and the callback for its result."""

    topic: Hashable
    work: Callable[[], Any]
    then: Callable[[Any], None]


class BackgroundTasks(QObject):
    """Runs functions on other threads, and calls back on the window's. Tasks with one topic run
    one at a time, and only the newest is answered."""

    failed = Signal(str)
    _finished = Signal(object, object)

    def __init__(self, threads: int) -> None:
        super().__init__()
        self._threads = ThreadPoolExecutor(threads)
        self._newest: dict[Hashable, _BackgroundTask] = {}
        self._under_way: set[Hashable] = set()
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def is_running(self, topic: Hashable) -> bool:
        return topic in self._newest

    def run(self, topic: Hashable, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        self._newest[topic] = _BackgroundTask(topic, work, then)
        self._start(topic)

    def drop(self, topic: Hashable) -> None:
        self._newest.pop(topic, None)

    def finish(self) -> None:
        """Wait for what has started, such as a save, and answer nothing more."""
        self._threads.shutdown()
        self._newest.clear()

    def _start(self, topic: Hashable) -> None:
        if topic in self._newest and topic not in self._under_way:
            self._under_way.add(topic)
            task = self._newest[topic]
            future = self._threads.submit(task.work)
            future.add_done_callback(partial(self._finished.emit, task))

    def _deliver(self, task: _BackgroundTask, future: Future[Any]) -> None:
        self._under_way.discard(task.topic)
        if self._newest.get(task.topic) is not task:
            self._start(task.topic)
            return
        del self._newest[task.topic]
        if (error := future.exception()) is None:
            task.then(future.result())
        else:
            plain = isinstance(error, InputError)
            self.failed.emit(str(error) if plain else f"{type(error).__name__}: {error}")
