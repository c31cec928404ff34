"""Writes LLVM IR in Python's own notation: `a + b` emits an addition, for one lane or for all 32.

The executor's compiled parts are written this way, and not in numba, because they then compile in
milliseconds. An address is an unsigned 64-bit value.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from llvmlite import ir

from kernelscope.engines.cuda.limits import WARP_SIZE
from kernelscope.engines.cuda.ptx.types import F32, F64, PRED, U32, U64, Kind, Type, integer

_builder: ContextVar[Any] = ContextVar("builder")
_REALS = {F32: ir.FloatType(), F64: ir.DoubleType()}


def _llvm_type(type: Type, is_vector: bool = False) -> Any:
    element = _REALS.get(type) or ir.IntType(type.bits)
    return ir.VectorType(element, WARP_SIZE) if is_vector else element


def _binary(unsigned: str, signed: str = "", real: str = "") -> Callable[..., "Value"]:
    def emit(self: "Value", other: "Value | float") -> "Value":
        name = {Kind.SIGNED: signed, Kind.FLOAT: real}.get(self.type.kind) or unsigned
        return Value(getattr(_builder.get(), name)(*_nodes(self, other)), self.type)

    return emit


def _comparison(symbol: str) -> Callable[..., "Value"]:
    def emit(self: "Value", other: "Value | float") -> "Value":
        real = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {Kind.SIGNED: "icmp_signed", Kind.FLOAT: real}.get(self.type.kind, "icmp_unsigned")
        return Value(getattr(_builder.get(), name)(symbol, *_nodes(self, other)), PRED)

    return emit


class Value:
    """A value in the code being emitted: a scalar, or a vector with one element for each lane.

    An operation has the type of its left operand. A scalar beside a vector is broadcast.
    """

    def __init__(self, node: Any, type: Type) -> None:
        self.node, self.type = node, type
        self.is_vector = isinstance(node.type, ir.VectorType)

    __add__ = _binary("add", real="fadd")
    __sub__ = _binary("sub", real="fsub")
    __mul__ = _binary("mul", real="fmul")
    __truediv__ = _binary("fdiv")
    __floordiv__ = _binary("udiv", "sdiv")
    """As in C, a signed quotient is rounded toward zero."""
    __mod__ = _binary("urem", "srem")
    __and__, __or__, __xor__ = _binary("and_"), _binary("or_"), _binary("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("lshr", "ashr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]

    def __bool__(self) -> bool:
        raise TypeError("the value is known only when the code runs: use `when` or `where`")

    def __invert__(self) -> "Value":
        return self ^ -1

    def __neg__(self) -> "Value":
        if self.type.kind is Kind.FLOAT:
            return Value(_builder.get().fneg(self.node), self.type)
        return self.like(0) - self

    def __getitem__(self, lane: "Value") -> "Value":
        return Value(_builder.get().extract_element(self.node, lane.node), self.type)

    def like(self, number: float) -> "Value":
        """A constant of the same type and shape."""
        return constant(self.type, number, self.is_vector)

    def broadcast(self) -> "Value":
        if self.is_vector:
            return self
        empty = ir.Constant(_llvm_type(self.type, True), ir.Undefined)
        first = _builder.get().insert_element(empty, self.node, constant(U32, 0).node)
        return Value(
            _builder.get().shuffle_vector(first, empty, constant(U32, 0, True).node), self.type
        )

    def to(self, type: Type) -> "Value":
        """Convert the number, as a cast does in C."""
        is_wider, is_signed = type.bits > self.type.bits, self.type.is_signed
        if self.type.kind is Kind.FLOAT and type.kind is Kind.FLOAT:
            name = "bitcast" if type == self.type else "fpext" if is_wider else "fptrunc"
        elif self.type.kind is Kind.FLOAT:
            name = "fptosi" if type.is_signed else "fptoui"
        elif type.kind is Kind.FLOAT:
            name = "sitofp" if is_signed else "uitofp"
        else:
            name = ("sext" if is_signed else "zext") if is_wider else "trunc"
        target = _llvm_type(type, self.is_vector)
        return Value(getattr(_builder.get(), name)(self.node, target), type)

    def view(self, type: Type) -> "Value":
        """The same bits, as another type."""
        return Value(_builder.get().bitcast(self.node, _llvm_type(type, self.is_vector)), type)

    @property
    def bits(self) -> "Value":
        return self.view(integer(self.type.bits))

    @property
    def mask(self) -> "Value":
        """A vector of predicates, as one word with a bit for each lane."""
        return Value(_builder.get().bitcast(self.node, _llvm_type(U32)), U32)

    @property
    def lanes(self) -> "Value":
        """A mask, as a vector of predicates."""
        return Value(_builder.get().bitcast(self.node, _llvm_type(PRED, True)), PRED)


def constant(type: Type, number: float, is_vector: bool = False) -> Value:
    if type.kind is Kind.FLOAT:
        number = float(number)
    return Value(ir.Constant(_llvm_type(type, is_vector), number), type)


def lane_numbers(type: Type = U32) -> Value:
    return Value(ir.Constant(_llvm_type(type, True), list(range(WARP_SIZE))), type)


def _nodes(*given: "Value | float", is_vector: bool = False) -> list[Any]:
    """The nodes of values and plain numbers, all with the same shape."""
    values = [each for each in given if isinstance(each, Value)]
    is_vector = is_vector or any(each.is_vector for each in values)
    return [
        (each.broadcast() if is_vector else each).node
        if isinstance(each, Value)
        else constant(values[0].type, each, is_vector).node
        for each in given
    ]


def where(condition: Value, chosen: Value | float, otherwise: Value | float) -> Value:
    nodes = _nodes(chosen, otherwise, is_vector=condition.is_vector)
    typed = next(each for each in (chosen, otherwise) if isinstance(each, Value))
    return Value(_builder.get().select(condition.node, *nodes), typed.type)


def _call(name: str, result: Any, nodes: list[Any]) -> Any:
    module, signature = _builder.get().module, ir.FunctionType(result, [n.type for n in nodes])
    callee = module.globals.get(name) or ir.Function(module, signature, name)
    return _builder.get().call(callee, nodes)


def _suffix(node: Any, type: Type) -> str:
    lanes = f"v{WARP_SIZE}" if isinstance(node.type, ir.VectorType) else ""
    return f"{lanes}{'f' if type.kind is Kind.FLOAT else 'i'}{type.bits}"


def intrinsic(name: str, first: Value, *others: Value | float) -> Value:
    """Call one of LLVM's intrinsics whose operands and result all have one type."""
    nodes = _nodes(first, *others)
    flags = [constant(PRED, 0).node] if name in ("ctlz", "cttz", "abs") else []
    called = _call(f"llvm.{name}.{_suffix(nodes[0], first.type)}", nodes[0].type, nodes + flags)
    return Value(called, first.type)


def external(name: str, result: Type | None, *arguments: Value) -> Value:
    """Call a function by its full name. Without a `result`, what is returned is of no use."""
    returned = _llvm_type(result) if result else ir.VoidType()
    return Value(_call(name, returned, [each.node for each in arguments]), result or PRED)


def reduce(name: str, vector: Value) -> Value:
    full_name = f"llvm.vector.reduce.{name}.{_suffix(vector.node, vector.type)}"
    return external(full_name, vector.type, vector)


def minimum(first: Value, second: Value | float) -> Value:
    return intrinsic("smin" if first.type.is_signed else "umin", first, second)


def maximum(first: Value, second: Value | float) -> Value:
    return intrinsic("smax" if first.type.is_signed else "umax", first, second)


def clamp(value: Value, type: Type) -> Value:
    """Convert an integer to another integer type, with saturation."""
    if type.least > value.type.least:
        value = maximum(value, type.least)
    if type.most < value.type.most:
        value = minimum(value, type.most)
    return value.to(type)


def first_lane(mask: Value) -> Value:
    return intrinsic("cttz", mask)


def lane_count(mask: Value) -> Value:
    return intrinsic("ctpop", mask)


def has_lane(mask: Value, lane: Value) -> Value:
    return mask >> lane & 1 != 0


class Cell:
    """A scalar or a vector in memory."""

    def __init__(self, address: Value, type: Type, is_vector: bool = False) -> None:
        self.address, self.type, self._is_vector = address, type, is_vector

    def _pointer(self) -> Any:
        pointee = _llvm_type(self.type, self._is_vector)
        return _builder.get().inttoptr(self.address.node, pointee.as_pointer())

    @property
    def value(self) -> Value:
        return Value(_builder.get().load(self._pointer(), align=1), self.type)

    @value.setter
    def value(self, value: Value | float) -> None:
        value = value if isinstance(value, Value) else constant(self.type, value)
        node = (value.broadcast() if self._is_vector else value).node
        _builder.get().store(node, self._pointer(), align=1)

    def __getitem__(self, index: Value | int) -> "Cell":
        """One lane of a vector, or an element of the array that starts here."""
        index = index.to(U64) if isinstance(index, Value) else constant(U64, index)
        return Cell(self.address + index * self.type.size, self.type)

    def set_lanes(self, mask: Value, value: Value | float) -> None:
        self.value = where(mask.lanes, value, self.value)


def variable(initial: Value) -> Cell:
    """A cell on the stack, for a value that changes in a loop or a branch."""
    builder, block = _builder.get(), _builder.get().block
    builder.position_at_start(builder.function.entry_basic_block)
    pointer = builder.alloca(initial.node.type)
    pointer.align = 16
    builder.position_at_end(block)
    address = Value(builder.ptrtoint(pointer, _llvm_type(U64)), U64)
    cell = Cell(address, initial.type, initial.is_vector)
    cell.value = initial
    return cell


class Record:
    """A struct in memory, laid out by a NumPy dtype so that Python can read and write it too."""

    def __init__(self, address: Value, layout: np.dtype[Any], index: Value | None = None) -> None:
        self.address = address if index is None else address + index.to(U64) * layout.itemsize
        self._fields: Any = layout.fields or {}

    def cell(self, name: str) -> Cell:
        dtype, offset = self._fields[name][:2]
        type = integer(8 * dtype.base.itemsize, dtype.base.kind == "i")
        return Cell(self.address + offset, type, dtype.shape == (WARP_SIZE,))

    def __getitem__(self, name: str) -> Value:
        return self.cell(name).value

    def __setitem__(self, name: str, value: Value | float) -> None:
        self.cell(name).value = value


def fill(address: Value, byte: int, size: Value) -> None:
    pointer = _builder.get().inttoptr(address.node, ir.IntType(8).as_pointer())
    nodes = [pointer, ir.IntType(8)(byte), size.node, constant(PRED, 0).node]
    _call("llvm.memset.p0.i64", ir.VoidType(), nodes)


def when(condition: Value, is_likely: bool | None = None) -> AbstractContextManager[None]:
    block: AbstractContextManager[None] = _builder.get().if_then(condition.node, is_likely)
    return block


def either(condition: Value) -> AbstractContextManager[tuple[Any, Any]]:
    """Gives two context managers: for where the condition holds, and for where it does not."""
    blocks: AbstractContextManager[tuple[Any, Any]] = _builder.get().if_else(condition.node)
    return blocks


def _loop(
    start: Value, goes_on: Callable[[Value], Value], advance: Callable[[Value], Value]
) -> Iterator[Value]:
    """The body of a Python `for` over this becomes the body of a compiled loop."""
    builder, before = _builder.get(), _builder.get().block
    head, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(head)
    builder.position_at_end(head)
    current = Value(builder.phi(start.node.type), start.type)
    current.node.add_incoming(start.node, before)
    builder.cbranch(goes_on(current).node, body, after)
    builder.position_at_end(body)
    yield current
    current.node.add_incoming(advance(current).node, builder.block)
    builder.branch(head)
    builder.position_at_end(after)


def each_index(stop: Value, step: Value | int = 1) -> Iterator[Value]:
    return _loop(stop.like(0), lambda index: index < stop, lambda index: index + step)


def each_lane(mask: Value) -> Iterator[Value]:
    return map(first_lane, _loop(mask, lambda left: left != 0, lambda left: left & left - 1))


@contextmanager
def repeat_while(condition: Callable[[], Value]) -> Iterator[None]:
    for _ in _loop(constant(U32, 0), lambda _: condition(), lambda same: same):
        yield


def per_lane(mask: Value, result: Type, compute: Callable[..., Value], *vectors: Value) -> Value:
    """Apply a scalar computation to the lanes in `mask`, for what has no vector instruction."""
    results, cells = variable(constant(result, 0, True)), [variable(each) for each in vectors]
    for lane in each_lane(mask):
        results[lane].value = compute(*(each[lane].value for each in cells))
    return results.value


def call_address(address: Value, *arguments: Value, is_tail: bool = False) -> Value:
    """Call a function like those that `function` defines. A tail call also returns its status."""
    signature = ir.FunctionType(_llvm_type(U32), [each.node.type for each in arguments])
    callee = _builder.get().inttoptr(address.node, signature.as_pointer())
    nodes = [each.node for each in arguments]
    status = Value(_builder.get().call(callee, nodes, tail=is_tail and "musttail"), U32)
    if is_tail:
        finish(status)
    return status


def finish(status: Value | int) -> None:
    _builder.get().ret((status if isinstance(status, Value) else constant(U32, int(status))).node)


def is_finished() -> bool:
    return bool(_builder.get().block.is_terminated)


@contextmanager
def function(module: Any, name: str, *parameters: Type) -> Iterator[list[Value]]:
    """Define a function that returns a status, and give its arguments."""
    signature = ir.FunctionType(_llvm_type(U32), list(map(_llvm_type, parameters)))
    defined = ir.Function(module, signature, name)
    defined.attributes.add("nounwind")
    outer = _builder.set(ir.IRBuilder(defined.append_basic_block()))
    try:
        yield [Value(*each) for each in zip(defined.args, parameters, strict=True)]
    finally:
        _builder.reset(outer)
