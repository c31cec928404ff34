"""PTX's data types."""

from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    """How a type's bits are read."""

    PREDICATE = auto()
    UNSIGNED = auto()
    """Untyped bits too."""
    SIGNED = auto()
    FLOAT = auto()
    NARROW_FLOAT = auto()
    """Half precision and the like, alone or in pairs. They are held as unsigned integers."""


class Type(NamedTuple):
    """A PTX type, such as `s32`."""

    name: str
    kind: Kind
    bits: int

    @property
    def size(self) -> int:
        return self.bits // 8

    @property
    def is_signed(self) -> bool:
        return self.kind is Kind.SIGNED

    @property
    def is_real(self) -> bool:
        return self.kind in (Kind.FLOAT, Kind.NARROW_FLOAT)

    @property
    def least(self) -> int:
        """The smallest value of an integer type."""
        return -(2 ** (self.bits - 1)) if self.is_signed else 0

    @property
    def most(self) -> int:
        """The largest value of an integer type."""
        return self.least + (1 << self.bits) - 1

    def resized(self, bits: int) -> "Type":
        """The integer type of this width that extends as this type does."""
        return integer(bits, self.is_signed)


def integer(bits: int, is_signed: bool = False) -> Type:
    if is_signed:
        return Type(f"s{bits}", Kind.SIGNED, bits)
    return Type(f"u{bits}", Kind.UNSIGNED, bits)


_WIDTHS = 8, 16, 32, 64
_NARROW_FLOATS = {
    **dict.fromkeys(("f16", "bf16", "e4m3x2", "e5m2x2"), 16),
    **dict.fromkeys(("f16x2", "bf16x2"), 32),
}
PRED = Type("pred", Kind.PREDICATE, 1)
F32, F64 = Type("f32", Kind.FLOAT, 32), Type("f64", Kind.FLOAT, 64)
U8, U16, U32, U64 = map(integer, _WIDTHS)
S32, S64 = integer(32, True), integer(64, True)
TYPES = {
    each.name: each
    for each in (
        *(PRED, F32, F64),
        *(integer(bits, is_signed) for bits in _WIDTHS for is_signed in (False, True)),
        *(Type(f"b{bits}", Kind.UNSIGNED, bits) for bits in _WIDTHS),
        *(Type(name, Kind.NARROW_FLOAT, bits) for name, bits in _NARROW_FLOATS.items()),
    )
}
