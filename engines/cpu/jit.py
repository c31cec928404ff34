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


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function(start, stop, *arguments)`, whose rows a Team deals out."""
    return compile_cached(function, no_cfunc_wrapper=True)


def step(function: Callable[..., Any]) -> Any:
    """Compile a piece of a kernel. It is inlined, and can neither allocate nor return an array."""
    # Without the runtime, passing an array costs no atomic reference count.
    return numba.njit(
        forceinline=True,
        error_model="numpy",
        _nrt=False,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )(function)
