"""Runs the kernel files that the user has loaded. Only a compute process may do so."""

import functools
import importlib
import linecache
from collections.abc import Sequence

from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.registry import Additions, registry
from kernelscope.engines.core.variant import KernelFile, Origin


@functools.lru_cache(maxsize=32)
def _additions(origin: Origin) -> Additions:
    file = origin[-1]
    with registry.collecting(origin) as additions:
        importlib.import_module(file.language.module).load(file)
    return additions


def forget() -> None:
    """Have every file run again when it is next needed."""
    _additions.cache_clear()


def activate(origin: Origin) -> Additions:
    """Register the variants of these versions of the files, and return what the last file adds."""
    registry.reclaim_names()
    for count, file in enumerate(origin, 1):
        # Messages quote a kernel's source, and the file on disk may have changed since.
        linecache.cache[file.path] = len(file.text), None, file.text.splitlines(True), file.path
        additions = _additions(origin[:count])
        registry.restore(additions)
    return additions


def load(files: Sequence[KernelFile]) -> list[Additions]:
    """Run the files in order, so that a later one may add variants to an earlier one's filters."""
    loaded: list[Additions] = []
    for file in files:
        earlier = (each.origin[-1] for each in loaded if each.outlines)
        loaded.append(activate((*earlier, file)))
        if not loaded[-1].variants:
            raise InputError(f"{file.name} adds nothing: put @ks.variant(...) over a function")
    return [each.without_code() for each in loaded]
