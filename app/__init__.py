"""Kernelscope: is a parallel image filter right, is it faster, and why?

The names below are the public interface. Everything in the sub-packages is private.
"""

from kernelscope.engines.cuda.occupancy import Occupancy
from kernelscope.engines.errors import InputError, KernelError
from kernelscope.library import apply, filter, load, occupancy, run, variant
from kernelscope.results import Result

__all__ = [
    "InputError",
    "KernelError",
    "Occupancy",
    "Result",
    "apply",
    "filter",
    "load",
    "occupancy",
    "run",
    "variant",
]
