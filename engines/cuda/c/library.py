"""A compiled `.cu` file, as `ks.compile` returns it."""

from pathlib import Path

from numpy.typing import ArrayLike

from kernelscope.engines.compiled.parameters import plain_name
from kernelscope.engines.core.errors import InputError, unknown_name
from kernelscope.engines.cuda.c.builds import Builds
from kernelscope.engines.cuda.c.kernel import CKernel
from kernelscope.engines.cuda.c.signatures import kernels_in


class Library:
    """The kernels of a `.cu` file: `library.name`, or for a template `library["name<float>"]`."""

    def __init__(self, builds: Builds) -> None:
        self._builds, self._kernels = builds, dict[str, CKernel]()
        self._sources = [each for text in builds.code.texts.values() for each in kernels_in(text)]

    def _kernel(self, name: str) -> CKernel:
        plain, file = (
            plain_name(name),
            Path(self._builds.code.path).name,
        )
        sources, compiled = (
            [e for e in self._sources if e.name == plain],
            self._builds.symbols(plain),
        )
        if not (sources or compiled):
            known = dict.fromkeys(each.name for each in self._sources)
            raise InputError(f"{file}: {unknown_name('kernel', plain, known)}")
        if (
            "<" not in name
            and not compiled
            and (listed := ", ".join(sources[0].template_parameters))
        ):
            raise InputError(
                f"{file}: {name} is a template: give its arguments, as in {name}<{listed}>"
            )
        if name == plain and len(compiled) > 1:
            raise InputError(
                f"{file}: {len(compiled)} kernels are named {name}: give the namespace or the "
                "template arguments, or rename an overload"
            )
        return CKernel(self._builds, name, sources)

    def __getitem__(self, name: str) -> CKernel:
        if name not in self._kernels:
            self._kernels[name] = self._kernel(name)
        return self._kernels[name]

    def __getattr__(self, name: str) -> CKernel:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def set_constant(self, name: str, values: ArrayLike) -> None:
        """Fill the start of a `__constant__` or `__device__` variable, for later launches.

        The values are converted to its type. For a struct, their bytes are used as they are.
        """
        on_host = values.copy_to_host() if hasattr(values, "copy_to_host") else values
        self._builds.set_variable(name, on_host)
