"""Runs a user's `.py` file, whose decorators register its variants and filters."""

import itertools
import sys
from pathlib import Path
from types import ModuleType

from kernelscope.engines.core.variant import KernelFile
from kernelscope.engines.cuda.device import loading_user_code

_numbers = itertools.count()


def load(file: KernelFile) -> None:
    module = ModuleType(f"kernels_{next(_numbers)}")
    module.__file__, sys.modules[module.__name__] = file.path, module
    if (folder := str(Path(file.path).parent)) not in sys.path:
        sys.path.append(folder)
    for path in Path(folder).glob("*.py"):  # Unload its neighbours, which may have been edited too.
        if getattr(sys.modules.get(path.stem), "__file__", None) == str(path):
            del sys.modules[path.stem]
    with loading_user_code():
        exec(compile(file.text, file.path, "exec"), vars(module))
    if file.checks_bounds:
        from kernelscope.engines.cpu.numba_compat import enable_bounds_checks  # It loads numba.

        enable_bounds_checks(module)
