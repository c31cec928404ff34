"""Gives each register and constant its place in a warp's register file."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kernelscope.engines.cuda.limits import ALL_LANES, WARP_SIZE
from kernelscope.engines.cuda.ptx.frames import aligned
from kernelscope.engines.cuda.ptx.machine import GARBAGE, WARP
from kernelscope.engines.cuda.ptx.syntax import Number, Register
from kernelscope.engines.cuda.ptx.types import PRED, Kind, Type

_CACHE_LINE = 64


class Use(NamedTuple):
    """One appearance of a register."""

    register: Register
    is_written: bool
    block: int
    """It changes at each label."""


def bits_of(number: Number, type: Type) -> int:
    """A literal as an operand of this type."""
    if type.kind is Kind.FLOAT:
        number = np.dtype(f"f{type.size}").type(number)
    if isinstance(number, np.floating):
        return int.from_bytes(number.tobytes(), "little") % (1 << type.bits)
    return ALL_LANES * bool(number) if type == PRED else number % (1 << type.bits)


class RegisterFile:
    """The layout of a register file, and what it holds at the start."""

    def __init__(
        self, uses: Sequence[Use], fixed: dict[Register, int], kept: Iterable[Register]
    ) -> None:
        """`uses` are in the program's order, with a step's reads before its writes.

        A register that lives within one block shares its place with others, which keeps the file in
        the processor's cache. Only those of one width share, since other lanes may be elsewhere.
        """
        self.contents = bytearray(WARP.itemsize)
        self.offsets = dict(fixed)
        self._constants: dict[tuple[int, int], int] = {}
        first: dict[Register, Use] = {}
        last: dict[Register, int] = {}
        lasting = set(kept)
        for number, use in enumerate(uses):
            earliest, last[use.register] = first.setdefault(use.register, use), number
            if not earliest.is_written or use.block != earliest.block:
                lasting.add(use.register)
        free: dict[int, list[int]] = defaultdict(list)
        for number, (register, _, _) in enumerate(uses):
            pool = [] if register in lasting else free[register.bits]
            if register not in self.offsets:
                garbage = bytes([GARBAGE]) * (WARP_SIZE * register.bits // 8)
                self.offsets[register] = pool.pop() if pool else self._add(garbage)
            if number == last[register]:
                pool.append(self.offsets[register])

    def _add(self, content: bytes) -> int:
        offset = aligned(len(self.contents), min(len(content), _CACHE_LINE))
        self.contents += bytes(offset - len(self.contents)) + content
        return offset

    def constant(self, number: Number, type: Type) -> int:
        """The offset of a register that holds this number in every lane."""
        if (key := (bits_of(number, type), type.bits)) not in self._constants:
            size, count = (WARP_SIZE // 8, 1) if type == PRED else (type.size, WARP_SIZE)
            self._constants[key] = self._add(key[0].to_bytes(size, "little") * count)
        return self._constants[key]

    def initial_contents(self) -> bytes:
        return bytes(self.contents).ljust(aligned(len(self.contents), _CACHE_LINE), b"\0")
