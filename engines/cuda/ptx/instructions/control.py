"""Branches, barriers and the end of a thread. `lowering` reduces all control flow to these."""

from kernelscope.engines.cuda.ptx.codegen import either, finish, lane_count, when, where
from kernelscope.engines.cuda.ptx.handler import Operation, instruction
from kernelscope.engines.cuda.ptx.machine import Status
from kernelscope.engines.cuda.ptx.scheduler import PATIENCE
from kernelscope.engines.cuda.ptx.types import PRED, U32, U64


@instruction("goto")
def goto(op: Operation) -> None:
    op.jump(op.literal(0))


@instruction("branch")
def branch(op: Operation) -> None:
    condition, taken, otherwise = op.read(0, PRED), op.literal(1), op.literal(2)
    with when(condition.mask & op.mask == op.mask):
        op.jump(taken)
    with when(condition.mask & op.mask == 0):
        op.jump(otherwise)
    op.park(where(condition, taken, otherwise))
    finish(Status.RESCHEDULE)


@instruction("repeat", "call")
def repeat(op: Operation) -> None:
    """A jump that can recur without end, and so uses up the time slice.

    A loop that `polls` memory may be waiting for another thread, so its lanes sleep now and then.
    """
    target = op.literal(0)
    if op.has("polls"):
        op.warp["patience"] -= 1
        with when(op.warp["patience"] == 0, is_likely=False):
            op.warp["patience"], op.warp["has_slept"] = PATIENCE, 1
            op.park(target, "asleep")
            finish(Status.RESCHEDULE)
    op.machine["budget"] -= 1
    with when(op.machine["budget"] <= 0, is_likely=False):
        op.park(target)
        finish(Status.PAUSED)
    op.jump(target)


@instruction("return")
def return_to_caller(op: Operation) -> None:
    op.park(op.read(0, U32))
    finish(Status.RESCHEDULE)


@instruction("exit")
def end_thread(op: Operation) -> None:
    op.warp["alive"] &= ~op.mask
    # Lanes at a shuffle may have been waiting for these, so they try again.
    op.warp["ready"] |= op.warp["meeting"]
    op.warp["meeting"] = 0
    finish(Status.RESCHEDULE)


@instruction("request")
def request(op: Operation) -> None:
    """Hand the operands to Python, and then go on."""
    for index in range(op.form.operands):
        op.register(index, U64)
    op.park(op.next_pc)
    op.stop(Status.REQUEST)


@instruction("barrier")
def barrier(op: Operation) -> None:
    """Wait for the block, with a vote. An `aligned` barrier must be the same one for all."""
    machine, votes, line = op.machine, op.read(0, PRED).mask & op.mask, op.literal(1)
    is_aligned = op.has("aligned")
    with either(machine["arrived"] == 0) as (is_first, is_later):
        with is_first:
            machine["barrier_pc"], machine["barrier_line"] = op.pc, line
        with is_later, when((line != machine["barrier_line"]) & is_aligned, is_likely=False):
            op.stop(Status.DIFFERENT_BARRIERS)
    # Lanes that slept have been parted from their warp by the scheduler, and not by the kernel.
    is_late = (op.warp["at_barrier"] != 0) & (op.warp["has_slept"] == 0)
    with when((is_late | (op.pc != machine["barrier_pc"])) & is_aligned, is_likely=False):
        machine["stragglers"] += lane_count(op.mask)
    machine["arrived"] += lane_count(op.mask)
    machine["votes"] += lane_count(votes)
    op.park(op.next_pc, "at_barrier")
    finish(Status.RESCHEDULE)


@instruction("barrier_result")
def barrier_result(op: Operation) -> None:
    votes = op.machine["passed_votes"]
    results = {"popc": votes, "and": votes == op.machine["passed_threads"], "or": votes != 0}
    op.write(0, results[op.one_of(*results)])
