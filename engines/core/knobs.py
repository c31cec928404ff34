"""The engines by name, and the knobs that each gives to its variants."""

from kernelscope.engines.core.host import usable_cores, visible_cores
from kernelscope.engines.core.settings import Block, Integer, Setting
from kernelscope.engines.cuda.limits import MAX_GRID

CORES = usable_cores()

THREADS = Integer(
    name="threads",
    short="t",
    help="CPU threads, up to twice the cores.",
    default=CORES,
    high=2 * visible_cores(),  # A CPU quota makes more threads useless, but not impossible.
    is_hardware_limit=True,
    stops=range(1, 2 * CORES + 1),
)
CHUNK = Integer(
    name="chunk",
    help="Rows given to a thread at a time. Small chunks balance the load; large ones cost less.",
    default=None,
    high=1_000_000,
    stops=(None, *(2**power for power in range(11))),
)
BLOCK = Block(
    name="block",
    help="Threads in a CUDA block, as a count or as columns × rows.",
    default=(16, 16),
    stops=(
        *((32, 1), (8, 4)),
        *((64, 1), (32, 2), (8, 8)),
        *((128, 1), (32, 4), (16, 8)),
        *((256, 1), (128, 2), (64, 4), (32, 8), (16, 16), (8, 32)),
        *((512, 1), (32, 16)),
        *((1024, 1), (32, 32)),
    ),
)
LINE_BLOCK = BLOCK.starting_at((256, 1))
"""For a 1-D kernel."""
GRID = Integer(
    name="grid",
    help="CUDA blocks launched, for a kernel that strides over its input.",
    default=128,
    high=MAX_GRID[0],
    stops=tuple(2**power for power in range(15)),
)

MAX_REGISTERS = Integer(
    name="max-registers",
    help="The most registers for a CUDA thread. Fewer let more warps in, but may spill to memory.",
    default=None,
    low=16,
    high=255,
    stops=(None, 24, 32, 40, 48, 56, 64, 80, 96, 128, 168, 255),
)

CPU_ENGINES = ("serial", "multicore")
ENGINE_KNOBS: dict[str, tuple[Setting, ...]] = {
    "serial": (),
    "multicore": (THREADS, CHUNK),
    "cuda": (BLOCK, MAX_REGISTERS),
}
ENGINES = tuple(ENGINE_KNOBS)
ALL_KNOBS = (THREADS, CHUNK, BLOCK, GRID, MAX_REGISTERS)


def is_gpu_engine(engine: str) -> bool:
    return engine not in CPU_ENGINES
