"""Calls NVRTC, which compiles CUDA C and needs no driver."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kernelscope.engines.core.compiling import flagged
from kernelscope.engines.cuda.numba_cuda_compat import Built

UNSET = re.compile(r'^(.*)\((\d+)\): warning[^:]*: variable "(\w+)" is used before', re.MULTILINE)
"""The warning for a variable that is read before it has a value."""
_ERROR = re.compile(r"^(.*)\((\d+)\): (?:catastrophic )?error[^:]*: (.*)$", re.MULTILINE)


class Diagnostic(NamedTuple):
    """One of the compiler's errors."""

    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{Path(self.file).name} line {self.line}: {self.text}"


class Output(NamedTuple):
    """What one compilation gave. `built` is None if it failed."""

    built: Built | None
    symbols: dict[str, str]
    log: str

    @property
    def errors(self) -> list[Diagnostic]:
        return [Diagnostic(file, int(line), text) for file, line, text in _ERROR.findall(self.log)]


@functools.cache
def include_folders() -> list[Path]:
    """Those of NVIDIA's wheels, for headers such as `cuda_fp16.h` and `cooperative_groups.h`."""
    from cuda.pathfinder import find_nvidia_header_directory

    found = map(find_nvidia_header_directory, ("cudart", "cccl", "nvcc"))
    return [Path(each) for each in dict.fromkeys(found) if each]


def _text(nvrtc: Any, program: Any, what: str) -> bytes:
    _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
    getattr(nvrtc, f"nvrtcGet{what}")(program, content := bytearray(size))
    return bytes(content)


@flagged()
def compile_source(
    path: str,
    source: str,
    headers: Mapping[str, str],
    kernels: Sequence[str],
    options: Sequence[str],
) -> Output:
    """`kernels` are names such as `blur<float>`, which are instantiated and given symbols."""
    from cuda.bindings import nvrtc

    folders = (f"--include-path={each}" for each in (Path(path).parent, *include_folders()))
    # Without the default, a class that kernels use could have no unmarked member functions.
    encoded = [each.encode() for each in (*options, *folders, "-default-device", "--no-cache")]
    texts, names = ([each.encode() for each in part] for part in (headers.values(), headers))
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), path.encode(), len(names), texts, names)
    try:
        for each in kernels:
            nvrtc.nvrtcAddNameExpression(program, each.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        log = _text(nvrtc, program, "ProgramLog").decode(errors="replace").rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            return Output(None, {}, log)
        symbols = {e: nvrtc.nvrtcGetLoweredName(program, e.encode())[1].decode() for e in kernels}
        cubin, ptx = _text(nvrtc, program, "CUBIN"), _text(nvrtc, program, "PTX")
        return Output(Built(cubin, ptx.decode(errors="replace"), log), symbols, log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
