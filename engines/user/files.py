"""Reads the user's files of kernels from disk."""

import hashlib
import importlib
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from kernelscope.engines.core.backend import LANGUAGES
from kernelscope.engines.core.errors import InputError, file_error
from kernelscope.engines.core.variant import KernelFile

_COMPILED = [suffix for suffix, language in LANGUAGES.items() if language.is_compiled]
_SOURCE_SUFFIXES = "|".join(
    map(re.escape, (*_COMPILED, ".cuh", ".h", ".hh", ".hpp", ".inc", ".inl"))
)
_QUOTED_SOURCE = re.compile(rf"""["'<]([^"'<>\n]+(?:{_SOURCE_SUFFIXES}))["'>]""")


def is_kernel_file(path: Path) -> bool:
    return path.suffix.lower() in LANGUAGES


def read_kernels(path: Path) -> KernelFile:
    if not is_kernel_file(path):
        raise InputError(
            f"{path.name} is no file of kernels, which ends in one of {', '.join(LANGUAGES)}"
        )
    try:
        content = path.read_bytes()
        is_python = path.suffix.lower() == ".py"
        text = decode_source(content) if is_python else content.decode("utf-8-sig", "replace")
    except OSError as error:
        raise file_error("read", path, error) from None
    except (SyntaxError, UnicodeError):
        raise InputError(f"{path.name} is not UTF-8 text") from None
    text = text.replace("\r\n", "\n")
    return KernelFile(str(path.absolute()), text, companions=_companions_digest(path, text))


def _companions_digest(path: Path, text: str) -> str:
    """A hash of the sources and headers that a file names in quotes, and of those they name."""
    digest, files, seen = hashlib.sha256(), [(path, text)], {path.resolve()}
    for file, content in files:
        for name in _QUOTED_SOURCE.findall(content):
            with suppress(OSError, ValueError):
                if (named := (file.parent / name).resolve()) not in seen:
                    seen.add(named)
                    files.append((named, named.read_text("utf-8", "replace")))
                    digest.update(files[-1][1].encode())
    return digest.hexdigest() if files[1:] else ""


def compiled_library(path: Path, defines: Mapping[str, object]) -> Any:
    """Compile a file in one of the compiled languages, for `ks.compile`."""
    if path.suffix.lower() not in _COMPILED:
        raise InputError(
            f"{path.name} cannot be compiled: it must end in one of {', '.join(_COMPILED)}"
        )
    file = read_kernels(path)
    return importlib.import_module(file.language.module).compile_library(file, defines)
