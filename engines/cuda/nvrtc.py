"""Compiles CUDA C with NVRTC, which needs no driver."""

import functools
import re
from pathlib import Path
from typing import Any

from kernelscope.engines.core.compiling import flagged
from kernelscope.engines.core.errors import CompileError
from kernelscope.engines.cuda.numba_cuda_compat import Built

_BUILT_IN = (
    *("stdint.h", "cstdint", "stddef.h", "cstddef", "stdio.h", "cstdio", "math.h", "cmath"),
    *("stdlib.h", "cstdlib", "cuda.h", "cuda_runtime.h", "device_launch_parameters.h"),
)
"""Standard headers that NVRTC lacks, but whose definitions kernels get anyway."""
_ERROR = re.compile(r"^(.*)\((\d+)\): (?:catastrophic )?error[^:]*: (.*)$", re.MULTILINE)


def _text(nvrtc: Any, program: Any, what: str) -> bytes:
    _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
    getattr(nvrtc, f"nvrtcGet{what}")(program, content := bytearray(size))
    return bytes(content)


def _first_error(log: str, path: str) -> str:
    if found := _ERROR.search(log):
        return f"{Path(found[1]).name} line {found[2]}: {found[3]}"
    cause = next((line for line in log.splitlines() if "error" in line), "it does not compile")
    return f"{Path(path).name}: {' '.join(cause.split())}"


@functools.lru_cache(maxsize=64)
def build(source: str, path: str, kernel: str, target: str, cap: int | None) -> tuple[Built, str]:
    """Compile CUDA C, and return the code and the kernel's symbol. Raises CompileError."""
    from cuda.bindings import nvrtc

    options = [
        f"--gpu-architecture=sm_{target.replace('.', '')}",
        f"--include-path={Path(path).parent}",
        *("--ptxas-options=-v", "--no-cache"),
    ]
    if cap:
        options.append(f"--maxrregcount={cap}")
    names = [each.encode() for each in _BUILT_IN]
    _, program = nvrtc.nvrtcCreateProgram(
        source.encode(), path.encode(), len(names), [b"\n"] * len(names), names
    )
    try:
        if kernel:
            nvrtc.nvrtcAddNameExpression(program, kernel.encode())
        encoded = [each.encode() for each in options]
        with flagged():
            (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        log = _text(nvrtc, program, "ProgramLog").decode(errors="replace").rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(_first_error(log, path), log)
        symbol = nvrtc.nvrtcGetLoweredName(program, kernel.encode())[1].decode() if kernel else ""
        cubin, ptx = _text(nvrtc, program, "CUBIN"), _text(nvrtc, program, "PTX").decode()
        return Built(cubin, ptx, log), symbol
    finally:
        nvrtc.nvrtcDestroyProgram(program)
