"""A compiled C, C++ or Fortran file, as `ks.compile` returns it."""

import functools

from kernelscope.engines.core.backend import LANGUAGES
from kernelscope.engines.core.variant import KernelFile
from kernelscope.engines.native.c_program import CProgram
from kernelscope.engines.native.fortran_program import FortranProgram
from kernelscope.engines.native.function import Function
from kernelscope.engines.native.options import Options


def is_fortran(file: KernelFile) -> bool:
    return file.language is LANGUAGES[".f90"]


def program_of(file: KernelFile, options: Options) -> CProgram | FortranProgram:
    return FortranProgram(file, options) if is_fortran(file) else CProgram(file, options)


class Library:
    """The functions of a file: `library.name`, or for a template `library["name<float>"]`."""

    def __init__(self, file: KernelFile, options: Options) -> None:
        program = program_of(file, options)
        program.check()
        self._function = functools.cache(program.function)

    def __getitem__(self, name: str) -> Function:
        return self._function(name)

    def __getattr__(self, name: str) -> Function:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]
