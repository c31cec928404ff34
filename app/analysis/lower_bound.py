"""With no GPU: the floor on a CUDA case's time, and whether the CPU is already under it."""

from collections.abc import Mapping

from kernelscope.analysis.roofline import lower_bound_of
from kernelscope.engines.cuda.gpu_specs import GpuSpec
from kernelscope.measure.timing import TOO_NOISY, duration_text
from kernelscope.scheduler.state import JobState


def lower_bound_text(state: JobState, card: GpuSpec, others: Mapping[str, JobState]) -> str:
    """`others` are by name."""
    if (floor := lower_bound_of(state, card)) is None:
        return ""
    transfers, kernel = duration_text(floor.transfers), duration_text(floor.kernel)
    text = (
        f"A bound from the {card.name}'s specifications, not a time: at least {transfers} of "
        f"transfers and {kernel} of kernel."
    )
    timed = {
        name: each.timing
        for name, each in others.items()
        if each.is_right and each.timing and not each.crop
    }
    if not timed:
        return text
    name, timing = min(timed.items(), key=lambda item: item[1].median)
    if timing.high < sum(floor):
        outcome = "so the CPU wins"
    elif timing.low > sum(floor):
        outcome = "so that card might win"
    else:
        outcome = f"which is {TOO_NOISY} from that bound"
    return f"{text} {name} takes {duration_text(timing.median)}, {outcome}."
