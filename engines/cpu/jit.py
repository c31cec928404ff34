"""Compiling for the CPU, with the options and the cache that every kernel shares."""

from collections.abc import Callable
from typing import Any

import numba

from kernelscope.engines.cache import cache_folder


def compile_cached(function: Callable[..., Any], **options: Any) -> Any:
    """A numba dispatcher that keeps its code in our cache folder, where there is one."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if folder := cache_folder():
        # The folder is read once, here, so the user's own cached functions stay where they are.
        theirs = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = theirs
    return dispatcher
