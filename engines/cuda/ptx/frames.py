"""Where a function's local variables and parameters lie in its stack frame.

A frame holds the return address, the results, the parameters, the variables, and last the registers
that a recursive call must keep. Arguments are written straight into the frame of the callee.
"""

from collections.abc import Iterable

from kernelscope.engines.cuda.ptx.syntax import Function, Operand, Unsupported, Variable

RETURN_ADDRESS_BYTES, REGISTER_BYTES, FRAME_ALIGNMENT = 4, 8, 32


def aligned(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def laid_out(operands: Iterable[Operand], end: int = 0) -> tuple[dict[Variable, int], int]:
    """The offset of each variable among the operands, after `end`, and where the last one ends."""
    offsets = {}
    for each in operands:
        if isinstance(each, Variable):
            offsets[each] = aligned(end, each.alignment)
            end = offsets[each] + each.size
    return offsets, end


class Frame:
    """The layout of one function's frame."""

    def __init__(self, function: Function, calls: list[list[Operand]], saved: int) -> None:
        """`calls` has the results and arguments of each call. `saved` counts registers."""
        passed = {each for call in calls for each in call if isinstance(each, Variable)}
        own = [each for each in function.variables if each not in passed]
        if function.is_kernel:
            self.offsets, self.saved_offset = laid_out(own)
        else:
            listed = (*function.results, *function.parameters, *own)
            self.offsets, self.saved_offset = laid_out(listed, RETURN_ADDRESS_BYTES)
        self.saved_offset = aligned(self.saved_offset, REGISTER_BYTES)
        self.size = aligned(self.saved_offset + REGISTER_BYTES * saved, FRAME_ALIGNMENT)
        self.reach = self.size if calls else self.saved_offset
        """How far the function itself writes, with the arguments of its calls."""
        for call in calls:
            offsets, end = laid_out(call, self.size + RETURN_ADDRESS_BYTES)
            self.reach = max(self.reach, end)
            for variable, offset in offsets.items():
                if self.offsets.setdefault(variable, offset) != offset:
                    raise Unsupported(f"passing {variable.name} in two different calls")
