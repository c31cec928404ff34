"""The handlers, in a module for each family of instructions."""

import functools
import importlib
import pkgutil


@functools.cache
def register() -> None:
    """Fill the table of instructions. A launch whose handlers are all cached never needs it."""
    for family in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{family.name}")
