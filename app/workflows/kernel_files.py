"""Files of kernels: reading them, asking what they add, and making new ones."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from kernelscope.engines.core.errors import InputError, file_error
from kernelscope.engines.core.registry import Additions, registry
from kernelscope.engines.core.variant import KernelFile, Variant
from kernelscope.engines.user.export_variant import copy_of
from kernelscope.engines.user.filter import filter_of
from kernelscope.engines.user.loader import load
from kernelscope.io.samples import ASSETS
from kernelscope.scheduler.query import Query
from kernelscope.scheduler.step import Priority, Step
from kernelscope.worker import output_capture

TEMPLATES = {
    "cpu.py": "A CPU kernel",
    "openmp.c": "A C function",
    "openmp.cpp": "A C++ function",
    "openmp.f90": "A Fortran subroutine",
    "cuda.py": "A CUDA kernel",
    "cuda.cu": "A CUDA C kernel",
    "filter.py": "A new filter",
}


def _load(files: Sequence[KernelFile]) -> list[Additions]:
    output_capture.capture()
    return load(files)


def loading_query(files: Sequence[KernelFile]) -> Query[list[Additions]]:
    """What the files add, for `adopt`."""
    key = "load", *files
    return Query(
        key, "Loading kernels", Step(partial(_load, tuple(files)), key, Priority.QUICK_PICTURE)
    )


def adopt(loaded: Sequence[Additions]) -> None:
    """Let this process name and show what the files add."""
    registry.reclaim_names()
    for additions in loaded:
        for outline in additions.outlines:
            registry.add_filter(filter_of(outline), outline)
        registry.restore(additions)


def copying_query(variant: Variant, name: str) -> Query[str]:
    """The text of a file that holds a copy of the variant."""
    key = "copy", variant, name
    return Query(key, "Copying", Step(partial(copy_of, variant, name), key, Priority.QUICK_PICTURE))


def template(name: str) -> str:
    return (ASSETS / "templates" / name).read_text(encoding="utf-8")


def free_name(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}_{number}") for number in range(2, 10_000))
    return next(each for each in (path, *numbered) if not each.exists())


def create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(
            f"{path.name} exists, and is never replaced: choose another name"
        ) from None
    except OSError as error:
        raise file_error("write", path, error) from None


def editor_command(path: Path) -> list[str]:
    """The command that edits a file. The system's plain "open" would run it on Windows."""
    if chosen := os.environ.get("VISUAL", "").strip():
        words = shlex.shlex(chosen, posix=True)
        words.whitespace_split, words.commenters = True, ""
        if sys.platform == "win32":  # There a backslash or an apostrophe is part of a path.
            words.escape, words.quotes = "", '"'
        with suppress(ValueError):  # An unclosed quote leaves the usual editor.
            return [*words, str(path)]
    usual = {"win32": ["notepad"], "darwin": ["open", "-t"]}
    return [*usual.get(sys.platform, ["xdg-open"]), str(path)]
