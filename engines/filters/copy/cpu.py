"""Copying on the CPU. Here a row, as `chunk` counts them, is 4 kB."""

import numpy as np

from kernelscope.engines.catalogue import variant
from kernelscope.engines.cpu.jit import kernel
from kernelscope.engines.cpu.streaming import STREAMING_BYTES, copy_bytes
from kernelscope.engines.cpu.team import Team
from kernelscope.engines.cpu.vectors import finish_streaming
from kernelscope.engines.image import Array
from kernelscope.engines.knobs import CPU_ENGINES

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
    """A cache line at a time. A large copy is stored past the cache, so nothing is read twice."""
    source, target = image.reshape(-1).view(np.uint8), out.reshape(-1).view(np.uint8)
    rows, streaming = -(-out.nbytes // ROW), out.nbytes > STREAMING_BYTES
    team.deal(_copy_rows, rows, source, streaming, target, band=BAND_ROWS)
