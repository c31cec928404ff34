"""Kernelscope: is a parallel image filter right, is it faster, and why?

The names below, and those in `kernelscope.kit`, are the public interface. The rest is private.
"""

# The names are imported on first use, because every command imports this package before it can
# handle Ctrl+C. Even `typing` is too slow to import here.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernelscope.api import apply, compile, filter, load, occupancy, run, variant
    from kernelscope.api_workflows import check, compare, load_results, sweep
    from kernelscope.engines.core.errors import InputError, KernelError
    from kernelscope.engines.cuda.occupancy import Occupancy
    from kernelscope.result import Result
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        homes = {
            "InputError": "engines.core.errors",
            "KernelError": "engines.core.errors",
            "Occupancy": "engines.cuda.occupancy",
            "Result": "result",
            **dict.fromkeys(("check", "compare", "load_results", "sweep"), "api_workflows"),
        }
        value = getattr(import_module(f"{__name__}.{homes.get(name, 'api')}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


del TYPE_CHECKING

__all__ = [
    "InputError",
    "KernelError",
    "Occupancy",
    "Result",
    "apply",
    "check",
    "compare",
    "compile",
    "filter",
    "load",
    "load_results",
    "occupancy",
    "run",
    "sweep",
    "variant",
]
