"""Formats a kernel's `printf`."""

import re
import struct
from collections.abc import Callable
from typing import Any

from kernelscope.engines.cuda.ptx.frames import aligned

_CONVERSION = re.compile(r"%([-+ #0]*(?:\d+|\*)?(?:\.(?:\d+|\*)?)?)(hh|h|ll|l|z|j|t|)([a-zA-Z%])")


def formatted(template: str, arguments: memoryview, text_at: Callable[[int], str]) -> str:
    """`arguments` holds the values, promoted as in C and each aligned to its size."""
    position = 0

    def take(code: str) -> Any:
        nonlocal position
        size = struct.calcsize(code)
        position = aligned(position, size) + size
        return struct.unpack(
            code, arguments[position - size : position].tobytes().ljust(size, b"\0")
        )[0]

    def convert(found: re.Match[str]) -> str:
        options, length, letter = found.groups()
        options = re.sub(r"\*", lambda _: str(take("i")), options)
        if letter in "diuoxXc":
            size = 1 if letter == "c" else {"": 4, "h": 2, "hh": 1}.get(length, 8)
            bits = take("Q" if size == 8 else "I").to_bytes(8, "little")[:size]
            value = int.from_bytes(bits, "little", signed=letter in "di")
            return (f"%{options}{letter}" % (value,)).replace("0o", "0")
        if letter in "eEfFgG":
            return f"%{options}{letter}" % (take("d"),)
        if letter in "aA":
            return float.hex(take("d"))
        if letter in "sp":
            return f"%{options}s" % (text_at if letter == "s" else hex)(take("Q"))
        return "%" if letter == "%" else found[0]

    return _CONVERSION.sub(convert, template)
