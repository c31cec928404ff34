"""The progress bar, and running a workflow under it in the caller's process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from kernelscope.scheduler.workflow import (
    Answers,
    Outcome,
    Progress,
    Wanted,
    Workflow,
    run_in_process,
)

KEPT_ANSWERS = 16
"""Answers hold arrays, so they are dropped in time. That drops the cached references too."""


def progress_bar() -> progress.Progress:
    """A bar on standard error, which is drawn only on a terminal."""
    console = Console(stderr=True)
    return progress.Progress(
        progress.BarColumn(bar_width=24),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        # It is redrawn between measurements, never by a thread of its own during one.
        auto_refresh=False,
        # What a user's kernel prints must stay on standard output.
        redirect_stdout=False,
        disable=console.is_jupyter or not console.is_terminal,
    )


@contextmanager
def _drawing(bar: progress.Progress) -> Iterator[Callable[[], None]]:
    """Show the bar, and yield the function that redraws it."""
    if not bar.console.is_jupyter:
        with bar:
            yield bar.refresh
        return
    # rich's own live display needs ipywidgets, which a notebook may lack.
    from IPython.display import DisplayHandle

    handle = DisplayHandle()
    handle.display(bar)
    try:
        yield lambda: handle.update(bar)
    finally:
        handle.update({"text/plain": "", "text/html": ""}, raw=True)


class _Stepwise:
    """Passes on a workflow's cases and queries one at a time, and reports before each.

    It pauses once the workflow has moved on from all the answers so far. `run_in_process` then
    returns and frees their arrays, which a long sweep would otherwise keep to its end.
    """

    def __init__(self, workflow: Workflow[object], report: Callable[[Progress], None]) -> None:
        self._workflow, self._report = workflow, report
        self.progress, self.is_finished = workflow.progress, False

    def advance(self, answers: Answers) -> Wanted:
        wanted = self._workflow.advance(answers)
        self.is_finished = answers.are_complete(wanted)
        answered = {*answers.states, *answers.replies}
        has_moved_on = answered.isdisjoint([*wanted.cases, *wanted.queries])
        if self.is_finished or (has_moved_on and len(answered) >= KEPT_ANSWERS):
            return Wanted()
        if case := next((each for each in wanted.cases if each not in answered), None):
            label, step = f"Running {case.variant.engine} {case.variant.name}", Wanted([case])
        else:
            query = next(each for each in wanted.queries if each not in answered)
            label, step = query.label, Wanted(queries=[query])
        self.progress = self._workflow.progress._replace(label=label)
        self._report(self.progress)
        return step

    def outcome(self) -> None:
        """The workflow itself has the outcome, once it is finished."""


def run_with_progress(workflow: Workflow[Outcome]) -> Outcome:
    """`run_in_process`, under a progress bar if there is a terminal or a notebook to show it."""
    bar = progress_bar()
    line = bar.add_task(workflow.progress.label, total=None)
    with _drawing(bar) as redraw:

        def report(now: Progress) -> None:
            bar.update(line, completed=now.done, total=now.total, description=now.label)
            redraw()

        steps = _Stepwise(workflow, report)
        while not steps.is_finished:
            run_in_process(steps)
    return workflow.outcome()
