"""The `check` command: a stress test of one variant."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.text import Text

from kernelscope.case import Inputs
from kernelscope.cli.common import CaseOptions, drive
from kernelscope.cli.output import print_json, show
from kernelscope.engines.core.image import Image
from kernelscope.io.write import check_target, write_image
from kernelscope.result import result_for
from kernelscope.results.file import Record
from kernelscope.workflows.kernel_files import free_name
from kernelscope.workflows.stress import Stress, outcome_text

TRIAL_SECONDS = 30
"""The timeout, where none is given, so that an endless loop cannot hold up the user's CI."""


def _save(images: Sequence[Image], path: Path, is_stack: bool) -> list[Path]:
    """Further inputs go beside the first, under names that are free."""
    paths = []
    for number, image in enumerate(images):
        paths.append(free_name(path) if number else path)
        write_image(paths[-1], (image if is_stack else image.first_page()).pixels, is_stack)
    return paths


def check_variant(
    engine: str | None, variant: str | None, output: Path | None, **arguments: Any
) -> int:
    asked = CaseOptions.of(arguments | {"timeout": arguments["timeout"] or TRIAL_SECONDS})
    with asked.session() as session:
        images = asked.filter.typed(asked.opened())
        case = asked.case(engine, variant, Inputs.of(asked.filter, asked.filter.accept(images)))
        like = images[0] if case.inputs.is_stack else images[0].first_page()
        if output:
            check_target(output, like.pixels.shape, like.pixels.dtype, like.is_stack)
            asked.check_not_input(output)
        fixed = [name.replace("_", "-") for name in asked.values]
        outcome = drive(session, Stress(case, images, asked.values, fixed))
        machine = session.wait_until_ready().machine
    failing = outcome.failing
    saved = _save(failing.images, output, like.is_stack) if failing and output else []
    if asked.as_json:
        is_emulated = case.variant.uses_gpu and not machine["gpu"]
        result = replace(
            result_for(failing.case if failing else case),
            notes=[],
            shape=list(failing.images[0].spatial_shape) if failing else [],
            status=outcome.status,
            message=outcome.message,
            emulated=is_emulated and outcome.status != "skipped",
            values={"trials": outcome.trials},
        )
        print_json(Record([result], machine).document())
    else:
        sign, colour = ("✓", "green") if outcome.status == "ok" else ("✗", "red")
        show(Text(f"{sign} {outcome_text(case.variant, outcome)}", colour))
        if failing:
            names = " and ".join(map(str, saved))
            smallest = "" if failing.is_given else "That is the smallest input that failed. "
            show(smallest + (f"It is saved as {names}." if saved else "-o FILE.npy saves it."))
    return int(outcome.status != "ok")
