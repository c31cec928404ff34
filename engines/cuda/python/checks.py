"""Adds to a user's kernel what the emulator needs to find its mistakes.

In PTX, `a[y, x + 1]` past the end of a row is an ordinary address, and a shared array that nothing
writes has been optimised away. So as numba lowers the kernel, a marker call is added for each index
and each shared array. The checked build gives the markers a body, and the other deletes them.
"""

import linecache
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from kernelscope.engines.cuda.numba_cuda_lowering import Statement
from kernelscope.engines.cuda.ptx.steps import Request

_CHECK_INDEX, _KEEP_IN_MEMORY = "kernelscope_check_index", "kernelscope_keep_in_memory"
_WORD, _POINTER = ir.IntType(64), ir.IntType(8).as_pointer()
_BODIES = {
    _CHECK_INDEX: f"""(i64 %index, i64 %size, i8* %text) alwaysinline {{
  %outside = icmp uge i64 %index, %size
  br i1 %outside, label %fault, label %fine
fault:
  call void asm sideeffect "{Request.BAD_INDEX.value} $0, $1, $2;",
    "l,l,l"(i64 %index, i64 %size, i8* %text)
  br label %fine
fine:
  ret void
}}""",
    _KEEP_IN_MEMORY: """(i8* %array) alwaysinline {
  call void asm sideeffect "// $0", "l,~{memory}"(i8* %array)
  ret void
}""",
}


def with_checks(module: str) -> str:
    for name, body in _BODIES.items():
        definition = f'define internal void @"{name}"{body}'
        module = re.sub(rf'^declare void @"{name}".*', definition, module, flags=re.MULTILINE)
    return module


def without_checks(module: str) -> str:
    return re.sub(rf'^.* @"({_CHECK_INDEX}|{_KEEP_IN_MEMORY})".*', "", module, flags=re.MULTILINE)


def is_users(function: Any) -> bool:
    return not (function.__module__ or "").startswith(("kernelscope.", "numba."))


def _call(statement: Statement, name: str, *values: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [each.type for each in values])
    builder = statement.builder
    builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _integer_indices(statement: Statement, index: Any) -> Iterator[tuple[int, Any]]:
    """Each axis that an integer selects from, with that integer. A negative literal is left out."""
    type, value = statement.type_of(index), statement.load(index)
    is_tuple = isinstance(type, types.BaseTuple)
    kinds = list(type) if is_tuple else [type]
    values = cgutils.unpack_tuple(statement.builder, value, len(kinds)) if is_tuple else [value]
    literals = statement.literals(index)
    for axis, (kind, each) in enumerate(zip(kinds, values, strict=True)):
        if not isinstance(kind, types.Integer | types.SliceType):
            return  # An ellipsis or a new axis moves the rest.
        if isinstance(kind, types.Integer) and literals.get(axis, 0) >= 0:
            yield axis, statement.context.cast(statement.builder, each, kind, types.intp)


def _check_indices(statement: Statement, array: Any, index: Any) -> None:
    shape, name = statement.array(array).shape, statement.name_of(array) or "an array"
    for axis, value in _integer_indices(statement, index):
        place = f"{PurePath(statement.file).name} line {statement.line}"
        text = statement.text_constant(f"{place}\naxis {axis} of {name}")
        _call(statement, _CHECK_INDEX, value, statement.builder.extract_value(shape, axis), text)


def before(statement: Statement) -> int:
    """Check a statement's indices. Returns the column of its array, which numba does not keep."""
    array, index = statement.array_access()
    if array is None:
        return 1
    if index is not None and is_users(statement.function):
        _check_indices(statement, array, index)
    name, line = statement.name_of(array), linecache.getline(statement.file, statement.line)
    found = name and re.search(rf"\b{name}\b", line)
    return found.start() + 1 if found else 1


def after(statement: Statement) -> None:
    if is_users(statement.function) and (array := statement.declared_array()):
        pointer = statement.builder.bitcast(statement.array(array).data, _POINTER)
        _call(statement, _KEEP_IN_MEMORY, pointer)
