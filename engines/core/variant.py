"""One way to compute a filter on one engine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from kernelscope.engines.core.backend import LANGUAGES, NUMBA_CPU, Analysis, BackendSpec, Language
from kernelscope.engines.core.returned import Delivery
from kernelscope.engines.core.settings import Setting


class KernelFile(NamedTuple):
    """One version of a user's file."""

    path: str
    text: str
    checks_bounds: bool = False
    companions: str = ""
    """A hash of the headers and the other files of kernels that it names. It changes with them."""

    @property
    def name(self) -> str:
        return Path(self.path).name

    @property
    def language(self) -> Language:
        return LANGUAGES[Path(self.path).suffix.lower()]


Origin = tuple[KernelFile, ...]
"""The files whose filters a file may use, and then that file."""


@dataclass(frozen=True)
class Variant:
    """A variant's description, without its code. A process can hold it and load no kernel."""

    filter: str
    engine: str
    name: str
    idea: str
    """The first line of its docstring."""
    knobs: tuple[Setting, ...]
    """The engine's knobs, and any knobs and options of its own."""
    pitfall: bool
    built_in: bool
    backend: BackendSpec = field(default=NUMBA_CPU, repr=False)
    origin: Origin = field(default=(), repr=False)
    """Where it is from a file that the user loaded."""

    @property
    def uses_gpu(self) -> bool:
        return self.backend.uses_gpu

    def offers(self, analysis: Analysis) -> bool:
        return analysis in self.backend.analyses


class Implementation(NamedTuple):
    """A variant's code."""

    function: Any
    """What its backend runs. In Python it takes the inputs and `out`, then the values it names."""
    keywords: tuple[str, ...]
    """The parameters and knobs that it names, in its own order.
    It may also name `figures`, a dict for what it has to report, and on the CPU `team`."""
    operations: Callable[..., float] | None = None
    """(*inputs): how its work grows, where that is faster than the filter's least."""
    backend: BackendSpec = NUMBA_CPU
    built_in: bool = False
    delivery: Delivery = Delivery.FILLS
    """Whether a Python function takes `out`, and whether what it returns may be the output."""
