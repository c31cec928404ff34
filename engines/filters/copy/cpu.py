"""Copying on the CPU. Here a row, as `chunk` counts them, is 4 kB."""

import numpy as np

from kernelscope.engines.catalogue import variant
from kernelscope.engines.cpu.jit import kernel
from kernelscope.engines.cpu.team import Team
from kernelscope.engines.cpu.vectors import finish_streaming, load, store, stream
from kernelscope.engines.image import Array
from kernelscope.engines.knobs import CPU_ENGINES

LINE, ROW = 64, 4096
BAND_ROWS = 512
STREAMING_BYTES = 16 * 2**20
"""Past this the copy would not stay in cache anyway."""


@variant("copy", engine=CPU_ENGINES)
def library(image: Array, out: Array) -> None:
    """NumPy's `copyto`, which has one thread on either engine."""
    np.copyto(out, image)


@kernel
def _copy_rows(start: int, stop: int, source: Array, streaming: bool, target: Array) -> None:
    first, last = start * ROW, min(stop * ROW, len(target))
    aligned: int = min(first + -(int(np.intp(target.ctypes.data)) + first) % LINE, last)
    rest = last - (last - aligned) % LINE
    for at in range(first, aligned):
        target[at] = source[at]
    if streaming:
        for at in range(aligned, rest, LINE):
            stream(target, at, load(source, at, LINE))
        finish_streaming()
    else:
        for at in range(aligned, rest, LINE):
            store(target, at, load(source, at, LINE))
    for at in range(rest, last):
        target[at] = source[at]


@variant("copy", engine=CPU_ENGINES)
def tuned(image: Array, out: Array, team: Team) -> None:
    """A cache line at a time. A large copy is stored past the cache, so nothing is read twice."""
    source, target = image.reshape(-1).view(np.uint8), out.reshape(-1).view(np.uint8)
    rows, streaming = -(-out.nbytes // ROW), out.nbytes > STREAMING_BYTES
    team.deal(_copy_rows, rows, source, streaming, target, band=BAND_ROWS)
