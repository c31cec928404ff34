"""Loads Intel's TBB, the thread pool behind the multicore engine where it is installed."""

import ctypes
import functools
import importlib.metadata
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_LIBRARY = {"win32": "tbb12.dll", "darwin": "libtbb.12.dylib"}.get(sys.platform, "libtbb.so.12")
_MAX_ALLOWED_PARALLELISM = 0


class _GlobalControl(ctypes.Structure):
    """The layout of `tbb::global_control`, which is part of TBB's stable binary interface."""

    _fields_ = (("value", ctypes.c_size_t), ("reserved", ctypes.c_ssize_t), ("name", ctypes.c_int))


@functools.cache
def load() -> ctypes.CDLL | None:
    """Load the library, so that numba finds it too. The wheel puts it where no loader looks."""
    path = _LIBRARY
    with suppress(importlib.metadata.PackageNotFoundError):
        files = importlib.metadata.files("tbb") or ()
        path = next((str(each.locate()) for each in files if each.name == _LIBRARY), path)
    with suppress(OSError):
        return ctypes.CDLL(path)
    return None


def _control_call(library: ctypes.CDLL, verb: str, control: _GlobalControl) -> None:
    """Call `tbb::detail::r1::create` or `destroy`, by its mangled name."""
    name = f"_ZN3tbb6detail2r1{len(verb)}{verb}ERNS0_2d114global_controlE"
    if sys.platform == "win32":
        name = f"?{verb}@r1@detail@tbb@@YAXAEAVglobal_control@d1@23@@Z"
    library[name](ctypes.byref(control))


@contextmanager
def oversubscribed(threads: int) -> Iterator[None]:
    """Let TBB run this many threads at once. By itself it stops at one for each core."""
    control = _GlobalControl(threads, 0, _MAX_ALLOWED_PARALLELISM)
    if library := load():
        _control_call(library, "create", control)
    try:
        yield
    finally:
        if library:
            _control_call(library, "destroy", control)
