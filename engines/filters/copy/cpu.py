"""Copying on the CPU. `chunk` counts rows of 4 kB."""

import numpy as np

from kernelscope.engines.core.image import Array
from kernelscope.engines.core.knobs import CPU_ENGINES
from kernelscope.engines.core.registry import variant
from kernelscope.engines.cpu.decorators import kernel
from kernelscope.engines.cpu.parallel_for import Team
from kernelscope.engines.cpu.simd import STREAMING_BYTES, copy_bytes, finish_streaming

ROW = 4096
BAND_ROWS = 512


@variant("copy", engine=CPU_ENGINES)
def library(image: Array, out: Array) -> None:
    """NumPy's `copyto`, which has one thread on either engine."""
    np.copyto(out, image)


@kernel
def _copy_rows(start: int, stop: int, source: Array, streaming: bool, target: Array) -> None:
    copy_bytes(source[start * ROW :], target[start * ROW : stop * ROW], streaming)
    finish_streaming()


@variant("copy", engine=CPU_ENGINES)
def tuned(image: Array, out: Array, team: Team) -> None:
    """A cache line at a time, with non-temporal stores for a large copy."""
    source, target = image.reshape(-1).view(np.uint8), out.reshape(-1).view(np.uint8)
    rows, streaming = -(-out.nbytes // ROW), out.nbytes > STREAMING_BYTES
    team.parallel_for(_copy_rows, rows, source, streaming, target, max_rows=BAND_ROWS)
