"""Lowers a kernel to LLVM's IR for the emulator, and compiles that to the PTX that is launched.

Only this, `numba_cuda_compat` and `numba_builtin_target` use numba-cuda's private API.
"""

import gc
import importlib
import re
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numba
from numba import types

from kernelscope.engines.cuda import numba_cuda_compat as compat
from kernelscope.engines.cuda.numba_cuda_compat import INSTALLED, Kernel, codegen, cuda, dispatcher

ERROR_CODE = "__errcode__"
"""The end of the name of the variable in which a kernel with `debug=True` leaves its exception."""
_Lower = importlib.import_module(
    "numba.cuda.lowering" if INSTALLED else "numba.core.lowering"
).Lower
_errors = importlib.import_module("numba.cuda.core.errors" if INSTALLED else "numba.core.errors")
_FOLDERS = [Path(each.__file__).parent for each in (numba, cuda)]
_SUBSCRIPTS = "getitem", "static_getitem"
_own_subroutines: dict[Any, Any] = {}
_own_overloads: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


def is_numbas_file(path: str) -> bool:
    return any(map(Path(path).is_relative_to, _FOLDERS)) or path.startswith("<string>")


def _operation(definition: Any) -> str:
    return str(getattr(definition, "op", ""))


def _constant(definition: Any) -> object:
    return None if _operation(definition) else getattr(definition, "value", None)


class Statement:
    """One statement of numba's IR, as it is being lowered. Variables are numba's own objects."""

    def __init__(self, lowering: Any, node: Any) -> None:
        self._lowering, self._node = lowering, node
        self._expression: Any = node.value if type(node).__name__ == "Assign" else None
        self.context, self.builder = lowering.context, lowering.builder
        self.function = lowering.func_ir.func_id.func
        self.file, self.line = node.loc.filename, node.loc.line

    def type_of(self, variable: Any) -> Any:
        return self._lowering.typeof(variable.name)

    def load(self, variable: Any) -> Any:
        return self._lowering.loadvar(variable.name)

    def array(self, variable: Any) -> Any:
        """The fields of an array, such as `data` and `shape`."""
        struct = self.context.make_array(self.type_of(variable))
        return struct(self.context, self.builder, self.load(variable))

    def text_constant(self, text: str) -> Any:
        return self.context.insert_string_const_addrspace(self.builder, text)

    def _definition(self, variable: Any) -> Any:
        try:
            return self._lowering.func_ir.get_definition(variable)
        except KeyError:  # It has several.
            return None

    def name_of(self, variable: Any) -> str:
        """Its name in the source, or for `a[y]` that of `a`. It is empty for other expressions."""
        if not variable.is_temp:
            return str(variable.unversioned_name)
        definition = self._definition(variable)
        if _operation(definition) in _SUBSCRIPTS:
            return self.name_of(definition.value)
        return "" if _operation(definition) else str(getattr(definition, "name", ""))

    def literals(self, index: Any) -> dict[int, int]:
        """The parts of an index that are written as numbers, by their position."""
        definition = self._definition(index)
        if _operation(definition) == "build_tuple":
            values = [_constant(self._definition(each)) for each in definition.items]
        else:
            values = list(value) if isinstance(value := _constant(definition), tuple) else [value]
        return {number: each for number, each in enumerate(values) if isinstance(each, int)}

    def _called(self) -> str:
        """The name of the function that it calls, as "atomic.add"."""
        if _operation(self._expression) != "call":
            return ""
        key = getattr(self.type_of(self._expression.func), "typing_key", None)
        return str(getattr(key, "__qualname__", "?"))

    def array_access(self) -> tuple[Any, Any]:
        """The array that it subscripts or passes first in a call, and any index. Or two Nones."""
        array = index = None
        node, kind = self._node, type(self._node).__name__
        if kind in ("SetItem", "StaticSetItem"):
            array, index = node.target, node.index if kind == "SetItem" else node.index_var
        elif (operation := _operation(self._expression)) in _SUBSCRIPTS:
            array = node.value.value
            index = node.value.index if operation == "getitem" else node.value.index_var
        elif (called := self._called()) and self._expression.args:
            array, *others = self._expression.args
            if called.startswith("atomic.") and called != "atomic.compare_and_swap":
                index = others[0]
        is_array = array is not None and isinstance(self.type_of(array), types.Array)
        return (array, index) if is_array else (None, None)

    def declared_array(self) -> Any:
        """The variable that it gives a new shared array, if any."""
        return self._node.target if self._called() == "shared.array" else None


class Lowered(NamedTuple):
    """A kernel in LLVM's IR."""

    library: Any
    entry: str
    modules: list[str]
    errors: list[str]
    """What each of its error codes means, from 1."""


def _hooked(before: Callable[[Statement], int], after: Callable[[Statement], None]) -> Any:
    usual = _Lower.lower_inst

    locations: dict[tuple[Any, int, int], Any] = {}

    def lower_statement(lowering: Any, node: Any) -> None:
        def mark(builder: Any, line: int) -> None:
            # numba's own way gives no column, and its hashing takes a fifth of the compile time.
            if (key := (lowering, line, column)) not in locations:
                place = {"line": line, "column": column, "scope": debug.subprograms[-1]}
                locations[key] = lowering.module.add_debug_info("DILocation", place)
            builder.debug_metadata = locations[key]

        statement, debug, column = Statement(lowering, node), lowering.debuginfo, 1
        if getattr(debug, "subprograms", None):
            debug.mark_location = mark
            # Only lines are wanted, and NVVM fails on some descriptions of variables.
            debug.mark_variable = debug.update_variable = lambda *_, **__: None
        debug.mark_location(lowering.builder, statement.line)
        column = before(statement)
        usual(lowering, node)
        after(statement)

    return lower_statement


def _separate_overloads() -> property:
    """Device functions are compiled afresh, and kept apart from those compiled for a GPU."""

    def overloads(function: Any) -> Any:
        if function._can_compile:
            return _own_overloads.setdefault(function, {})
        return vars(function)["overloads"]  # It has declared signatures.

    return property(overloads, lambda function, value: vars(function).update(overloads=value))


def _error_text(kind: type | None, arguments: Sequence[object] | None, place: Any) -> str:
    where = f"{Path(place[1]).name} line {place[2]}: " if place else ""
    detail = f": {arguments[0]}" if arguments else ""
    return f"{where}the kernel raised {kind.__name__ if kind else 'an exception'}{detail}"


@contextmanager
def _collector_paused() -> Iterator[None]:
    """numba makes millions of lasting objects, and scanning them takes a sixth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def lower(
    kernel: Kernel,
    signature: Sequence[object],
    target: str,
    before: Callable[[Statement], int],
    after: Callable[[Statement], None],
) -> Lowered:
    """Lower a kernel with line numbers. `before` and `after` may add to each statement.

    `before` returns the column that the statement's instructions get.
    """
    if not INSTALLED:
        from kernelscope.engines.cuda.numba_builtin_target import complete

        complete()
    usual = dispatcher.compile_cuda

    def compile_with_lines(*arguments: Any, **options: Any) -> Any:
        # A build for a debugger would come as several modules. Its error model is kept.
        options["nvvm_options"].pop("g", None)
        options["nvvm_options"]["opt"] = 3
        return usual(*arguments, **options | {"lineinfo": not options["debug"]})

    library_type = codegen.CUDACodeLibrary
    with compat.compiling_for(target):
        context = cuda.descriptor.cuda_target.target_context
    with (
        _collector_paused(),
        warnings.catch_warnings(action="ignore", category=_errors.NumbaDebugInfoWarning),
        compat.compiling_for(target),
        compat.replaced(dispatcher, {"compile_cuda": compile_with_lines}),
        compat.replaced(dispatcher.CUDADispatcher, {"overloads": _separate_overloads()}),
        compat.replaced(context, {"cached_internal_func": _own_subroutines}),
        # Only lines are wanted, and describing types is slow.
        compat.replaced(context.DIBuilder, {"_var_type": lambda *_, **__: None}),
        compat.replaced(_Lower, {"lower_inst": _hooked(before, after)}),
        # numba compiles the IR only to search the result for the names of functions.
        compat.replaced(library_type, {"get_asm_str": library_type.get_llvm_str}),
    ):
        options = kernel.targetoptions | {"lineinfo": not kernel.targetoptions["debug"]}
        built = dispatcher._Kernel(kernel.py_func, tuple(signature), **options)
    modules = [
        # CUDA C that is linked in, as for `reshape`, merges this flag by another rule.
        re.sub(r'i32 2(, !"Debug Info Version")', r"i32 1\1", each).replace(
            "FullDebug", "DebugDirectivesOnly"
        )
        for each in dict.fromkeys(built.library.llvm_strs)  # Two callers each bring their callee.
    ]
    if not INSTALLED:
        modules = list(map(cuda.cudadrv.nvvm.llvm_replace, modules))
    errors = [_error_text(*each) for each in built.call_helper.exceptions.values()]
    return Lowered(built.library, built.entry_name, modules, errors)


def launched_ptx(lowered: Lowered, modules: list[str], target: str) -> str:
    """Compile these modules in place of the kernel's own, with link-time optimisation."""
    library = lowered.library
    replacements = {"_llvm_strs": modules, "_ltoir_cache": {}, "_lto": True}
    with (
        compat.compiling_for(target),
        compat.replaced(library, replacements),
        warnings.catch_warnings(),
    ):
        # A call into such a file stays a call, which the executor refuses by name.
        warnings.filterwarnings("ignore", "Not adding .* not optimizable at link time")
        ptx: str = library.get_lto_ptx()
    return ptx
