"""The parent's handle on one compute process."""

import multiprocessing
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from typing import Any

import numpy as np
import psutil

from kernelscope import shared_array
from kernelscope.engines.core import cancellation
from kernelscope.shared_array import SharedArray
from kernelscope.worker import main as worker
from kernelscope.worker import output_capture
from kernelscope.worker.main import Answer, Failure, Interrupted

NICENESS = 5


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Defer Ctrl+C while a child starts, or either process could print a traceback."""
    arrived: list[int] = []
    with ExitStack() as restore:
        # Blocking the signal is not enough, since any other thread can take it for the main one.
        if threading.current_thread() is threading.main_thread():
            restore.callback(lambda: signal.raise_signal(signal.SIGINT) if arrived else None)
            usual = signal.signal(signal.SIGINT, lambda number, _frame: arrived.append(number))
            restore.callback(signal.signal, signal.SIGINT, usual)
        # The child inherits the block, so Ctrl+C cannot end it before it ignores Ctrl+C.
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # Its own start would lift the block.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


_LAST_WORDS = re.compile(r"(?:At line .*\n)?Fortran runtime error: .*|Assertion .* failed")


class ComputeProcess:
    """A child process that runs tasks. It sends `Ready`, and then one answer for each task.

    On Linux it ends with the thread that started it, so that thread must outlive its use.
    """

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=worker.serve, args=(theirs,), daemon=True)
        self._cells = SharedArray((cancellation.SIZE,), np.int64)
        self._printed = SharedArray((output_capture.SIZE,), np.uint8)
        with _interrupts_held():
            self._process.start()
        theirs.close()
        self.is_paused = False
        self._send((self._cells, self._printed))

    def lower_priority(self) -> None:
        """Let the window go first when the cores are busy. Windows does that by itself."""
        if sys.platform != "win32" and self.pid:
            with suppress(OSError):  # It may have ended already.
                os.setpriority(os.PRIO_PROCESS, self.pid, os.nice(0) + NICENESS)

    @property
    def pid(self) -> int | None:
        return self._process.pid

    @property
    def is_compiling(self) -> bool:
        return bool(self._cells.array[cancellation.COMPILING])

    @property
    def functions_compiled(self) -> int:
        """During its latest task."""
        return int(self._cells.array[cancellation.COMPILED])

    @property
    def progress(self) -> float | None:
        done, total = self._cells.array[[cancellation.DONE, cancellation.TOTAL]]
        return min(1.0, float(done / total)) if total else None

    @property
    def printed(self) -> str:
        """What it printed during its latest task."""
        return output_capture.text_in(self._printed.array)

    @property
    def resident_bytes(self) -> int:
        with suppress(psutil.Error):
            return int(psutil.Process(self.pid).memory_info().rss)
        return 0

    def start(self, task: Callable[[], Any]) -> None:
        self._cells.array[[cancellation.STOP, cancellation.DONE, cancellation.TOTAL]] = 0
        self._cells.array[cancellation.COMPILED] = 0
        output_capture.clear(self._printed.array)
        self.set_paused(False)
        self._send(task)

    def _send(self, message: object) -> None:
        with suppress(OSError):  # `answer` reports the death.
            shared_array.send(self.connection, message)

    def answer(self) -> Answer[Any] | Interrupted | Failure:
        """Read its reply. Call this once `connection` is ready."""
        try:
            reply: Answer[Any] | Interrupted | Failure = self.connection.recv()
        except (EOFError, OSError):
            self._process.join(1)
            cause = _cause(self._process.exitcode)
            # Compiled code prints its reason and exits, for an assertion or a Fortran error.
            said = _LAST_WORDS.findall(self.printed)[-1:]
            reason = "".join(f": {' '.join(each.split())}" for each in said)
            return Failure(f"the compute process died ({cause}){reason}", fatal=True)
        return reply

    def ask_to_stop(self) -> None:
        self._cells.array[cancellation.STOP] = 1

    def set_paused(self, paused: bool) -> None:
        """Freeze it, so that it takes no processor time from a timing.

        For its first moments it cannot be: if the parent were killed, it would stay frozen.
        """
        if paused != self.is_paused and self._cells.array[cancellation.DIES_WITH_PARENT]:
            self.is_paused = paused
            with suppress(psutil.Error):
                process = psutil.Process(self.pid)
                process.suspend() if paused else process.resume()

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def _cause(exit_code: int | None) -> str:
    if exit_code is None or exit_code >= 0:
        return f"exit status {exit_code}"
    if -exit_code == getattr(signal, "SIGKILL", None):
        return "Killed, as happens when memory runs out"
    return signal.strsignal(-exit_code) or f"signal {-exit_code}"
