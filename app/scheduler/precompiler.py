"""Compiles the built-in CPU kernels while nothing else is wanted, once for each cache."""

from functools import partial
from typing import Any

from kernelscope.engines.core.variant import Variant
from kernelscope.scheduler.step import Priority, Step
from kernelscope.worker import precompile
from kernelscope.worker.main import Failure


class Precompiler:
    """A job that finds the variants which the cache lacks, and compiles them one at a time."""

    seconds = 1.0

    def __init__(self, variants: list[Variant]) -> None:
        self._variants, self._has_looked = variants, False

    @property
    def remaining(self) -> int:
        return len(self._variants) if self._has_looked else 0

    def next_step(self) -> Step[Any] | None:
        # Its subject is its own, so that no case ever waits for one of these steps.
        if not self._has_looked:
            task = partial(precompile.uncompiled, self._variants)
            return Step(task, self, Priority.IDLE, receive=self._looked)
        if not self._variants:
            return None
        compiling = partial(precompile.precompile, self._variants[0])
        return Step(compiling, self, Priority.IDLE, receive=self._compiled)

    def _looked(self, lacking: list[Variant], _alone: bool) -> None:
        self._variants, self._has_looked = lacking, True

    def _compiled(self, _answer: None, _alone: bool) -> None:
        del self._variants[0]

    def fail(self, failure: Failure) -> None:
        """Give up. A kernel that cannot compile says so when it is used."""
        self._looked([], False)

    def note_printed(self, text: str) -> None:
        """Nobody is shown it."""

    def run_out_of_time(self, limit: float) -> None:
        self._looked([], False)
