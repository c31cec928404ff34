"""Plots occupancy against block size, registers and shared memory, varying one at a time."""

from collections.abc import Sequence

from kernelscope.analysis.format import limiters_text, share_text
from kernelscope.engines.core.code import GpuKernel
from kernelscope.engines.cuda.limits import MAX_SHARED_BYTES, MAX_THREADS_PER_BLOCK, WARP_SIZE
from kernelscope.engines.cuda.occupancy import calculate
from kernelscope.plots.spec import Axis, Mark, Plot, Point, Series

PERCENT = Axis("Occupancy", False, "{:.0%}".format, (0, 0.25, 0.5, 0.75, 1), (0, 1.08))
_AXES = {
    "threads": (
        Axis("Threads in a block", ticks=range(0, 1025, 256), span=(0, 1040)),
        range(WARP_SIZE, MAX_THREADS_PER_BLOCK + 1, WARP_SIZE),
    ),
    "registers": (
        Axis("Registers for a thread", ticks=range(0, 257, 32), span=(0, 256)),
        (1, *range(8, 255, 8), 255),
    ),
    "shared": (
        Axis(
            "Shared memory for a block, KiB",
            text=lambda size: f"{size / 1024:g}",
            ticks=range(0, MAX_SHARED_BYTES + 1, 8192),
            span=(0, MAX_SHARED_BYTES),
        ),
        range(0, MAX_SHARED_BYTES + 1, 256),
    ),
}


def _series(kernel: GpuKernel, varied: str, values: Sequence[int], number: int) -> Series:
    now = {
        "threads": kernel.launch.threads_per_block,
        "registers": kernel.cubin.registers,
        "shared": kernel.shared_bytes,
    }
    points = []
    for value in sorted({*values, now[varied]}):
        found = calculate(kernel.card.architecture, **now | {varied: value})
        tip = f"{value:,}: {share_text(found.occupancy)}, limited by {limiters_text(found)}"
        mark: Mark = "ring" if value == now[varied] else ""
        points.append(Point(value, found.occupancy, mark, tip=f"{kernel.card.name}, at {tip}"))
    return Series(kernel.card.name, points, number, "dashed steps" if number else "steps")


def occupancy_plots(kernels: Sequence[GpuKernel]) -> list[Plot]:
    """Make the three plots. `kernels` holds one kernel, compiled for each GPU."""
    return [
        Plot(axis, PERCENT, [_series(each, varied, values, n) for n, each in enumerate(kernels)])
        for varied, (axis, values) in _AXES.items()
    ]
