"""The `bench` command: the tuned variants beside their peers."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict

from rich.text import Text

from kernelscope.cli.output import print_json, show
from kernelscope.machine import describe_machine
from kernelscope.measure.timing import duration_text
from kernelscope.progress import progress_bar
from kernelscope.result import FORMAT
from kernelscope.results.table import table
from kernelscope.workflows.benchmark import (
    BenchmarkResult,
    Mean,
    PeerResult,
    benchmark_runs,
    means,
    run_benchmarks,
)

COMPUTE_BOUND = 10
"""Operations for each byte, past which arithmetic is the more telling rate."""
_NUMERIC = "Threads", "Ours", "Rate", "Extra MB", "Theirs", "Ratio", "Required"
_HEADINGS = "Filter", "Work", *_NUMERIC[:4], "Peer, fastest first", *_NUMERIC[4:]


def _target(required: float, met: bool, note: str) -> Text:
    if note:
        return Text(f"{required:g}× {note}", "yellow")
    return Text(f"{required:g}× {'✓' if met else '✗'}", "green" if met else "red")


def _rate(outcome: BenchmarkResult) -> str:
    if outcome.gflop_per_s > COMPUTE_BOUND * outcome.gb_per_s:
        return f"{outcome.gflop_per_s:.0f} GFLOP/s"
    return f"{outcome.gb_per_s:.1f} GB/s"


def _peer_cells(result: PeerResult) -> tuple[str | Text, ...]:
    return (
        result.peer,
        duration_text(result.peer_ms / 1000),
        "wrong" if result.ratio is None else f"{result.ratio:.2f}×",
        _target(result.required, result.is_beaten, result.ratio_note),
    )


def _rows(outcome: BenchmarkResult) -> Iterator[tuple[str | Text, ...]]:
    fastest, *slower = sorted(outcome.peers, key=lambda each: each.peer_ms)
    memory = f"{outcome.extra_mb:.1f} of {outcome.allowed_mb:.0f}"
    ours = (
        outcome.filter,
        outcome.work,
        str(outcome.threads),
        duration_text(outcome.median_ms / 1000),
        _rate(outcome),
        memory if outcome.extra_mb <= outcome.allowed_mb else Text(f"{memory} ✗", "red"),
    )
    yield *ours, *_peer_cells(fastest)
    for each in slower:
        yield *[""] * len(ours), *_peer_cells(each)


def _mean_row(mean: Mean) -> tuple[str | Text, ...]:
    ratio, threads = f"{mean.ratio:.2f}×", str(mean.threads)
    target = _target(mean.required, mean.ratio >= mean.required, mean.ratio_note)
    return mean.filter, "geometric mean", threads, "", "", "", mean.peer, "", ratio, target


def show_benchmarks(filter_names: Sequence[str], as_json: bool) -> None:
    planned, outcomes = benchmark_runs(filter_names), []
    with progress_bar() as bar, closing(run_benchmarks(planned)) as results:
        line = bar.add_task("", total=len(planned))
        for done, run in enumerate(planned):
            doing = f"{run.filter}, {run.benchmark.title}, {run.engine}"
            bar.update(line, completed=done, description=doing, refresh=True)
            outcomes.append(next(results))
    machine = describe_machine()
    if as_json:
        found, averages = list(map(asdict, outcomes)), [m._asdict() for m in means(outcomes)]
        print_json({"format": FORMAT, "machine": machine, "results": found, "means": averages})
        return
    if outcomes:
        show(Text(f"{machine['cpu']}, {machine['cores']} cores, {machine['vectors']}\n", "bold"))
        rows = [
            *(row for each in outcomes for row in _rows(each)),
            *map(_mean_row, means(outcomes)),
        ]
        show(table(_HEADINGS, rows, numeric=_NUMERIC), "")
    for name in filter_names:
        if not any(run.filter == name for run in planned):
            show(f"{name}: no library has it.")
    peers = (peer for run in planned for peer in run.benchmark.peers)
    if missing := sorted({str(peer.package) for peer in peers if not peer.is_installed}):
        show(
            f"Not installed, and perhaps faster: {', '.join(missing)}. "
            "`uv run --group peers kernelscope bench` includes them."
        )
