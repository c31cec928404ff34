"""The compiled loop that takes a launch through its blocks, and a block through its warps.

Within a warp, the lanes with the lowest program counter run first, which makes them reconverge.
A warp runs until all its lanes wait. A round ends when every warp has had a turn.
"""

from collections.abc import Iterator

from kernelscope.engines.cuda.ptx import codegen
from kernelscope.engines.cuda.ptx.codegen import (
    Record,
    Value,
    constant,
    each_index,
    either,
    finish,
    repeat_while,
    variable,
    when,
    where,
)
from kernelscope.engines.cuda.ptx.handler import enter
from kernelscope.engines.cuda.ptx.machine import GARBAGE, MACHINE, NOWHERE, WARP, Status
from kernelscope.engines.cuda.ptx.types import PRED, U32, U64

PATIENCE = 256
"""The iterations of a loop that may be waiting for another thread, before others get a turn."""
_ROUND_COST = 16
"""What a round takes from the time slice, in iterations of a loop."""


def _warp(machine: Record, number: Value) -> Record:
    return Record(machine["warps"] + number.to(U64) * machine["warp_bytes"], WARP)


def _each_warp(machine: Record) -> Iterator[Record]:
    return (_warp(machine, number) for number in each_index(machine["warp_count"]))


def _run_warp(machine: Record, warp: Record) -> None:
    warp["patience"] = PATIENCE
    with repeat_while(lambda: warp["ready"] != 0):
        pcs = where(warp["ready"].lanes, warp["pcs"], NOWHERE)
        lowest = codegen.reduce("umin", pcs)
        mask = (pcs == lowest).mask
        warp["ready"] &= ~mask
        warp["next_pc"] = codegen.reduce("umin", where(mask.lanes, NOWHERE, pcs))
        status = enter(machine["code"] + lowest.to(U64), warp, mask, machine, is_tail=False)
        with when(status != Status.RESCHEDULE.value, is_likely=False):
            finish(status)


def _tick(machine: Record) -> None:
    machine["clock"] += 1
    machine["barrier_clock"] = machine["clock"]


def _start_next_block(machine: Record) -> None:
    with when(machine["block"] + 1 >= machine["end_block"]):
        finish(Status.FINISHED)
    machine["block"] += 1
    _tick(machine)
    machine["block_clock"] = machine["clock"]
    codegen.fill(machine["shared"], GARBAGE, machine["shared_bytes"])
    block, across, down = machine["block"], machine["grid_x"], machine["grid_y"]
    indices = block % across, block // across % down, block // across // down
    for warp in _each_warp(machine):
        for axis, index in zip("xyz", indices, strict=True):
            warp[f"block_{axis}"] = index.to(U32)
        warp["pcs"], warp["has_slept"] = machine["entry"], 0
        warp["ready"] = warp["alive"] = warp["launched"]


def _pass_barrier(machine: Record) -> None:
    together = machine["arrived"] - machine["stragglers"]
    with when((together != machine["threads"]) & (machine["partial_pc"] == NOWHERE)):
        machine["partial_pc"], machine["partial_threads"] = machine["barrier_pc"], together
    machine["passed_threads"], machine["passed_votes"] = machine["arrived"], machine["votes"]
    machine["arrived"] = machine["stragglers"] = machine["votes"] = 0
    _tick(machine)
    for warp in _each_warp(machine):
        warp["ready"], warp["at_barrier"] = warp["at_barrier"], 0


def _end_round(machine: Record) -> None:
    """Wake the lanes that sleep. If there are none, pass the barrier or start the next block."""
    woken = variable(constant(U32, 0))
    for warp in _each_warp(machine):
        warp["ready"], warp["asleep"] = warp["asleep"], 0
        woken.value |= warp["ready"]
    with when(woken.value == 0):
        for warp in _each_warp(machine):
            with when(warp["meeting"] != 0, is_likely=False):
                lane = codegen.first_lane(warp["meeting"])
                machine["stopped_pc"] = warp.cell("pcs")[lane].value
                finish(Status.MISSING_LANES)
        with either(machine["arrived"] != 0) as (at_barrier, has_ended):
            with at_barrier:
                _pass_barrier(machine)
            with has_ended:
                _start_next_block(machine)


def emit(address: Value) -> None:
    """The body of `run(machine)`. Called again, it goes on from where it returned."""
    machine = Record(address, MACHINE)
    with repeat_while(lambda: constant(PRED, 1)):
        with repeat_while(lambda: machine["warp"] < machine["warp_count"]):
            _run_warp(machine, _warp(machine, machine["warp"]))
            machine["warp"] += 1
        _end_round(machine)
        machine["warp"] = 0
        machine["budget"] -= _ROUND_COST
        with when(machine["budget"] <= 0, is_likely=False):
            finish(Status.PAUSED)
    finish(Status.FINISHED)
