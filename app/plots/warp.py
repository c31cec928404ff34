"""Which threads of a block make up one warp, and which addresses its lanes touch."""

import math

from kernelscope.analysis.format import counted, shape_text
from kernelscope.engines.cuda.limits import WARP_SIZE
from kernelscope.engines.cuda.traces import BANK_BYTES, BANKS, SECTOR_BYTES, Access, Request
from kernelscope.plots.spec import Axis, Box, Plot

LINE_BYTES = 128
LEAST_ROWS = 4
"""An axis has room for this many, so that a single row is not drawn as a wall."""


def _shade(lane: int) -> float:
    return 0.12 + 0.8 * lane / (WARP_SIZE - 1)


def _rows(title: str, names: list[str]) -> Axis:
    span = -0.5, max(len(names), LEAST_ROWS) - 0.5
    return Axis.of_names(title, names)._replace(span=span, downwards=True)


def _lane(request: Request, lane: int, offset: int, x: float, y: float, width: float) -> Box:
    tip = f"Lane {lane}: {counted(request.size, 'byte')} at byte {offset:,}"
    return Box(x, y, _shade(lane), width, 0.85, tip=tip)


def _block(access: Access) -> Plot:
    block, request = access.block, access.example
    threads = math.prod(block)
    cols = block[0] if threads > block[0] else min(threads, WARP_SIZE)  # Wrap a 1-D block.
    rows = math.ceil(threads / cols)
    boxes = [Box((cols - 1) / 2, (rows - 1) / 2, None, cols, rows)]
    for lane in request.lanes:
        row, col = divmod(thread := request.warp * WARP_SIZE + lane, cols)
        boxes.append(Box(col, row, _shade(lane), tip=f"Lane {lane}: thread {thread} of the block"))
    x, y = Axis.of_names("x", [*map(str, range(cols))]), _rows("y", [*map(str, range(rows))])
    return Plot(x, y, boxes=boxes, caption=f"Warp {request.warp} of a {shape_text(block)} block")


def _sectors(request: Request) -> Plot:
    """A global-memory access, with a row for each 128-byte cache line that it touches."""
    asked, fetched = len(set(request.offsets)) * request.size, request.cost * SECTOR_BYTES
    lines = sorted({offset // LINE_BYTES for offset in request.offsets})

    def place(offset: int, size: int) -> tuple[float, float]:
        line, within = divmod(offset, LINE_BYTES)
        return within + size / 2, lines.index(line)

    sectors = {offset - offset % SECTOR_BYTES for offset in request.offsets}
    boxes = [Box(*place(each, SECTOR_BYTES), None, SECTOR_BYTES, 0.85) for each in sectors]
    for lane, offset in zip(request.lanes, request.offsets, strict=True):
        boxes.append(_lane(request, lane, offset, *place(offset, request.size), request.size))
    caption = (
        f"{counted(request.cost, 'sector')} of 32 bytes for {counted(asked, 'byte')} asked for. "
        f"Grey bytes are fetched but unused: {1 - asked / fetched:.0%}."
    )
    ticks = range(0, LINE_BYTES + 1, SECTOR_BYTES)
    x = Axis("Byte in a cache line", ticks=ticks, span=(0, LINE_BYTES))
    y = _rows("Cache line", [f"+{(line - lines[0]) * LINE_BYTES:,}" for line in lines])
    return Plot(x, y, boxes=boxes, caption=caption)


def _passes(request: Request, phases: int) -> dict[int, int]:
    """The pass in which each lane is served. Lanes that use the same word share a pass."""
    passes: dict[int, int] = {}
    first_pass = 0
    for phase in range(phases):
        queues: dict[int, list[int]] = {}
        for lane, offset in zip(request.lanes, request.offsets, strict=True):
            if lane * phases // WARP_SIZE == phase:
                word = offset // BANK_BYTES
                if word not in (queue := queues.setdefault(word % BANKS, [])):
                    queue.append(word)
                passes[lane] = first_pass + queue.index(word)
        first_pass += max(map(len, queues.values()), default=0)
    return passes


def _banks(request: Request) -> Plot:
    """A shared-memory access, with each bank's requested words stacked in a column."""
    phases = max(1, request.size // BANK_BYTES)
    passes = _passes(request, phases)
    rows = 1 + max(passes.values())
    boxes = [Box(bank, (rows - 1) / 2, None, 1, rows) for bank in range(BANKS)]
    for lane, offset in zip(request.lanes, request.offsets, strict=True):
        middle = offset // BANK_BYTES % BANKS + (phases - 1) / 2
        boxes.append(_lane(request, lane, offset, middle, passes[lane], phases))
    verdict = f"{request.cost}-way bank conflict" if request.cost > 1 else "No bank conflict"
    how = f"{request.size}-byte lanes need at least {phases} passes." if phases > 1 else ""
    x = Axis("Bank", ticks=range(0, BANKS, 4), span=(-0.5, BANKS - 0.5))
    y = _rows("Pass", [str(row + 1) for row in range(rows)])
    return Plot(x, y, boxes=boxes, caption=f"{verdict}. {how or 'A bank serves one word a pass.'}")


def warp_plots(access: Access) -> list[Plot]:
    """One warp's place in its block, and its access. A lane has the same colour in both."""
    return [_block(access), (_banks if access.space == "shared" else _sectors)(access.example)]
