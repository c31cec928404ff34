"""The threads that keep work off the window's own."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from PySide6.QtCore import QObject, QThread, Signal

from kernelscope.cases import Case
from kernelscope.compute.session import Session
from kernelscope.engines.errors import InputError, KernelError

REFRESH_SECONDS = 0.15
"""Between updates that only move a figure or a progress bar. Repainting disturbs a timing."""


class Worker(QThread):
    """Drives the session. `submit` and `stop` are for the window's thread."""

    ready = Signal(object)
    reported = Signal(object)
    """A dict of the latest request's reports, by case."""
    broke = Signal(str)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._lock = threading.Lock()
        self._request: Sequence[Case] | None = None
        self._forget = False
        self._stopping = False
        self._milestones: object = None
        self._published = 0.0

    def submit(self, cases: Sequence[Case]) -> None:
        with self._lock:
            self._request = cases
            self._forget |= not cases
        self._session.wake()

    def stop(self) -> None:
        self._stopping = True
        self._session.wake()
        self.wait()

    def run(self) -> None:
        announced = False
        while not self._stopping:
            with self._lock:
                request, self._request = self._request, None
                forget, self._forget = self._forget, False
            if forget:
                self._session.submit([])
            if request is not None:
                self._session.submit(request)
                self._milestones = None
            self._publish()
            try:
                self._session.advance()
            except (KernelError, OSError, MemoryError) as error:
                self._session.submit([])
                self.broke.emit(f"the work could not go on: {error}")
            if self._session.ready and not announced:
                announced = True
                self.ready.emit(self._session.ready)

    def _publish(self) -> None:
        reports = self._session.reports()
        milestones = [
            (r.has_picture, r.verdict, r.activity, r.timing is None) for r in reports.values()
        ]
        due = time.monotonic() - self._published > REFRESH_SECONDS
        if due or milestones != self._milestones:
            self._milestones, self._published = milestones, time.monotonic()
            self.reported.emit(reports)


class Errands(QObject):
    """Runs functions on other threads, and calls back on the window's. Of several errands with
    one topic, only the newest is answered."""

    failed = Signal(str)
    _finished = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._threads = ThreadPoolExecutor(max_workers=4)
        self._newest: dict[Hashable, object] = {}
        self._finished.connect(self._deliver)

    def is_running(self, topic: Hashable) -> bool:
        return topic in self._newest

    def run(self, topic: Hashable, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        self._newest[topic] = ticket = object()

        def attempt() -> None:
            if self._newest.get(topic) is not ticket:
                return
            try:
                self._finished.emit((topic, ticket, then, work()))
            except Exception as error:  # Nothing may end a thread unseen.
                text = (
                    str(error)
                    if isinstance(error, InputError)
                    else f"{type(error).__name__}: {error}"
                )
                self._finished.emit((topic, ticket, self.failed.emit, text))

        self._threads.submit(attempt)

    def drop(self, topic: Hashable) -> None:
        self._newest.pop(topic, None)

    def finish(self) -> None:
        """Wait for what has started, such as a save, and answer nothing more."""
        self._threads.shutdown()
        self._newest.clear()

    def _deliver(self, outcome: tuple[Hashable, object, Callable[[Any], None], object]) -> None:
        topic, ticket, then, value = outcome
        if self._newest.get(topic) is ticket:
            del self._newest[topic]
            then(value)
