"""A parallel loop over a kernel's rows, such that one compiled kernel serves both CPU engines."""

from dataclasses import dataclass
from typing import Any

from kernelscope.engines.core import cancellation
from kernelscope.engines.core.cancellation import STOP
from kernelscope.engines.core.errors import KernelError
from kernelscope.engines.core.image import Array
from kernelscope.engines.cpu.decorators import inline
from kernelscope.engines.cpu.intrinsics import atomic_load
from kernelscope.engines.cpu.thread_pool import Schedule, run_in_parallel

CALL_PIXELS = 1 << 19
"""Pixels per kernel call: enough to outweigh the call's overhead, and few enough to cancel fast."""


def rows_per_call(pixels_per_line: int) -> int:
    """A `max_rows` that suits a kernel which does little to each pixel."""
    return max(1, CALL_PIXELS // pixels_per_line)


@dataclass(frozen=True)
class Team:
    """The threads given to a variant with a `team` argument. `threads` is None when serial."""

    threads: int | None = None
    chunk: int | None = None

    def parallel_for(self, kernel: Any, rows: int, *arguments: object, max_rows: int = 1) -> None:
        """Call `kernel(start, stop, *arguments)` on ranges that together cover `rows` rows.

        No call covers more than `max_rows` rows, and a request to stop is seen between calls.
        A kernel whose call can be long also takes `control_cells()`, and returns on `stop_asked`.
        """
        if self.threads is None:
            max_rows = _even_share(rows, max_rows, 1)
            for start in range(0, rows, max_rows):
                cancellation.report(start, rows)
                kernel(start, min(start + max_rows, rows), *arguments)
            cancellation.checkpoint()
            return
        chunk = self.chunk or _even_share(rows, max_rows, self.threads)
        failed = run_in_parallel(kernel, arguments, Schedule(rows, chunk, max_rows, self.threads))
        cancellation.checkpoint()
        if failed:
            raise KernelError(f"{kernel.__name__} raised an error; the serial engine will show it")

    def deal(self, kernel: Any, rows: int, *arguments: object, band: int = 1) -> None:
        """The old name of `parallel_for`, which the first release's copies of variants call."""
        self.parallel_for(kernel, rows, *arguments, max_rows=band)


ALONE = Team()


@inline
def stop_asked(cells: Array) -> bool:
    return bool(atomic_load(cells, STOP))


def _even_share(rows: int, max_rows: int, threads: int) -> int:
    """The largest chunk within `max_rows` that gives every thread the same number of chunks."""
    chunks = -(-rows // (max_rows * threads))
    return -(-rows // (chunks * threads))
