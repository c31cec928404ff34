"""Catches what a user's kernel prints, in memory that the parent can read even after a crash."""

import ctypes
import io
import os
import sys
import threading
from contextlib import suppress

import numpy as np

from kernelscope.engines.core.image import Array

SIZE = 8192
"""Its first eight bytes count the others. What does not fit is dropped."""
_MARK = b"\0drained\0"
_buffer: Array = np.zeros(SIZE, np.uint8)
_drained = threading.Event()
_pipe: int | None = None


def share(buffer: Array) -> None:
    global _buffer
    _buffer = buffer


def clear(buffer: Array) -> None:
    buffer[:8] = 0


def text_in(buffer: Array) -> str:
    length = int(buffer[:8].view(np.int64)[0])
    text = buffer[8 : 8 + length].tobytes().decode(errors="replace")
    return f"{text}…" if 8 + length == SIZE else text


def _read(pipe: int) -> None:
    length = _buffer[:8].view(np.int64)
    while chunk := os.read(pipe, 1 << 16):
        kept = chunk.replace(_MARK, b"")[: SIZE - 8 - int(length[0])]
        _buffer[8 + length[0] :][: len(kept)] = np.frombuffer(kept, np.uint8)
        length += len(kept)
        if _MARK in chunk:
            _drained.set()


def capture() -> None:
    """Start capturing. It redirects the descriptors, so a C library's output is caught too."""
    global _pipe
    if _pipe is None:
        source, _pipe = os.pipe()
        for descriptor in 1, 2:
            os.dup2(_pipe, descriptor)
        sys.stdout = sys.stderr = io.TextIOWrapper(
            io.FileIO(_pipe, "w", closefd=False), "utf-8", "replace", line_buffering=True
        )
        threading.Thread(target=_read, args=(source,), daemon=True).start()


def discard() -> None:
    """Forget what has been printed so far."""
    drain()
    clear(_buffer)


def drain() -> None:
    """Wait until all that has been printed is in the buffer."""
    if _pipe is not None:
        with suppress(OSError, TypeError, ValueError, AttributeError):
            sys.stdout.flush()
            ctypes.CDLL(None).fflush(None)
        _drained.clear()
        os.write(_pipe, _MARK)
        _drained.wait(0.5)
