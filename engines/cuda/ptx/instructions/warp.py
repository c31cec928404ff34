"""Shuffles, votes and the other instructions at which the lanes of a warp meet.

The compiler may copy one such instruction into several branches, so lanes can meet at different
addresses, with different registers. Each lane therefore leaves its operands in the warp's state.
The last to arrive works out everyone's results, which the next steps move to their destinations.
The mask of members is always the last operand.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from kernelscope.engines.cuda.ptx import codegen
from kernelscope.engines.cuda.ptx.codegen import Value, finish, per_lane, when, where
from kernelscope.engines.cuda.ptx.handler import Operation, instruction, integer_instruction
from kernelscope.engines.cuda.ptx.machine import Status
from kernelscope.engines.cuda.ptx.types import PRED, S32, U32, U64


@contextmanager
def _meeting(op: Operation, offered: Value | None = None) -> Iterator[Value]:
    """Wait for the members. The body gets their mask, and runs once they have all arrived."""
    warp, members, kind = op.warp, op.read(-1, U32), zlib.crc32(op.form.opcode.encode())
    if offered is not None:
        warp.cell("offered").set_lanes(op.mask, offered.to(U64))
    warp.cell("members").set_lanes(op.mask, members)
    warp.cell("meeting_kinds").set_lanes(op.mask, kind)
    wanted = members[codegen.first_lane(op.mask)]
    alike = ((warp["members"] == wanted) & (warp["meeting_kinds"] == kind)).mask
    # Running lanes with another mask meet next.
    op.park(op.pc, "ready", op.mask & ~alike)
    warp["meeting"] |= op.mask & alike
    group = warp["meeting"] & alike
    with when(group & ~wanted != 0, is_likely=False):
        op.stop(Status.MISSING_LANES)
    warp.cell("pcs").set_lanes(op.mask, op.pc)
    with when(wanted & warp["alive"] == group, is_likely=True):
        yield group
        warp["meeting"] &= ~group
        with when(group == op.mask, is_likely=True):
            op.jump(op.next_pc)
        op.park(warp["pcs"] + op.form.record_bytes, "ready", group)
    finish(Status.RESCHEDULE)


def _give(op: Operation, group: Value, value: Value | None, flag: Value | None = None) -> None:
    if value is not None:
        op.warp.cell("met_value").set_lanes(group, value)
    if flag is not None:
        op.warp["met_flag"] = op.warp["met_flag"] & ~group | flag.broadcast().mask & group


@instruction("syncwarp")
def synchronise(op: Operation) -> None:
    with _meeting(op):
        pass


@instruction("activemask")
def active_mask(op: Operation) -> None:
    op.write(0, op.mask)


@instruction("shfl")
def shuffle(op: Operation) -> None:
    mode, lane = op.one_of("up", "down", "bfly", "idx"), codegen.lane_numbers(S32)
    distance, limits = op.read(1, S32) & 31, op.read(2, S32)
    segment = limits >> 8 & 31
    bound = lane & segment | limits & 31 & ~segment
    source = {
        "up": lane - distance,
        "down": lane + distance,
        "bfly": lane ^ distance,
        "idx": lane & segment | distance & ~segment,
    }[mode]
    is_in_range = source >= bound if mode == "up" else source <= bound
    op.warp.cell("source_lanes").set_lanes(op.mask, where(is_in_range, source, lane))
    _give(op, op.mask, None, is_in_range)
    with _meeting(op, op.read(0).bits) as group:
        offered = op.warp.cell("offered")
        sources = op.warp["source_lanes"]
        _give(op, group, per_lane(group, U32, lambda each: offered[each].value.to(U32), sources))


@instruction("vote")
def vote(op: Operation) -> None:
    with _meeting(op, op.read(0, PRED)) as group:
        ballot = (op.warp["offered"] != 0).mask & group
        outcomes = {
            "ballot": None,
            "all": ballot == group,
            "any": ballot != 0,
            "uni": (ballot == group) | (ballot == 0),
        }
        _give(op, group, ballot, outcomes[op.one_of(*outcomes)])


@instruction("match")
def match(op: Operation) -> None:
    with _meeting(op, op.read(0)) as group:
        offered = op.warp["offered"]
        equals = per_lane(group, U32, lambda each: (offered == each).mask & group, offered)
        if op.one_of("any", "all") == "any":
            _give(op, group, equals)
        else:
            _give(op, group, where(equals == group, equals, 0), equals == group)


@integer_instruction("redux")
def reduce_across_lanes(op: Operation) -> None:
    name, type = op.one_of("add", "min", "max", "and", "or", "xor"), op.type
    neutral = {"min": type.most, "max": type.least, "and": -1}.get(name, 0)
    if name in ("min", "max"):
        name = ("s" if type.is_signed else "u") + name
    with _meeting(op, op.read(0)) as group:
        values = where(group.lanes, op.warp["offered"].to(type), neutral)
        _give(op, group, codegen.reduce(name, values))
