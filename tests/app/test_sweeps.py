import json
import signal
import subprocess
import sys

import pytest

from kernelscope import Result
from kernelscope.engines.core.image import Image
from kernelscope.engines.core.registry import registry
from kernelscope.engines.cuda.gpu_specs import find_card
from kernelscope.results.file import SweptAxis, read_record
from kernelscope.scheduler.session import Session
from kernelscope.workflows.autotune import Search
from kernelscope.workflows.ranges import INPUT_SIZE, listed_values
from kernelscope.workflows.sweep import Curve, Plan, Sweep
from support import picture, wait_for


def test_a_sweep_checks_every_point_and_saves_what_it_prints(command, tmp_path):
    line = "sweep fft PHOTO --variant chunked --threads 1,2,100000 --json -o out.json -o out.csv"
    status, document, _ = command(line)
    points = [(r["knobs"]["threads"], r["status"], r["speedup"]) for r in document["results"]]
    assert (status, points) == (0, [(1, "ok", 1), (2, "wrong", None), (100000, "skipped", None)])
    assert json.loads((tmp_path / "out.json").read_text()) == document


def test_two_axes_and_sizes(command):
    _, document, _ = command("sweep nlm PHOTO -e serial -w 3,5 -n 3 --size 16,70x20 --json")
    points = [(each["parameters"]["window"], each["shape"]) for each in document["results"]]
    assert points == [(3, [16, 16]), (3, [20, 70]), (5, [16, 16]), (5, [20, 70])]
    assert [axis["name"] for axis in document["sweep"]["axes"]] == ["window", "size"]


def test_a_sweep_says_what_its_speedups_are_over(command):
    line = "sweep copy PHOTO -e serial --size 16,32"
    assert "over the first right result." in command(line)[1]
    assert "over serial:tuned at the same point." in command(f"{line} --baseline serial:tuned")[1]


def test_a_block_sweep_gives_occupancy_and_load_efficiency(command):
    status, document, _ = command(
        "sweep copy PHOTO -e cuda --block 32,256,64x64 --cc 8.6 --json --strict"
    )
    small, usual, impossible = document["results"]
    assert (status, small["occupancy"]) == (0, 1 / 3)
    assert (usual["occupancy"], usual["load_efficiency"]) == (1, 1)
    assert (usual["median_ms"] is None, impossible["status"]) == (usual["emulated"], "skipped")
    assert "over the limit of 1024" in impossible["message"]


def test_find_best_confirms_a_right_winner(command):
    _, document, _ = command(
        "sweep fft PHOTO --variant chunked --find-best --threads 1,2 --chunk 1,64 --json"
    )
    best = document["results"][document["sweep"]["best"]]
    assert (best["status"], best["knobs"]["threads"]) == ("ok", 1)
    assert "Timed again beside it, the runner-up" in document["sweep"]["conclusion"]


@pytest.mark.parametrize(
    ("intervals", "start", "end"),
    [
        ([(1, 1.02), (2, 2.02), (3, 3.02)], "Best: chunk 1,", "is 99% slower."),
        ([(1, 1.02), (1.01, 1.03), (3, 3.02)], "Best: chunk 1,", "no detectable difference."),
        ([(1, 1.02), (0.9, 3), (3, 3.02)], "It is too noisy to tell", "too noisy to tell from it."),
        ([(1, 1.02), (2, 2.02), (0.5, 9)], "It is too noisy to tell", "is 99% slower."),
    ],
)
def test_find_best_claims_a_winner_only_where_the_times_show_one(intervals, start, end):
    curve = Curve(registry.find_variant("copy", "multicore", "tuned"), {"chunk": 1})
    images, axes = [Image.from_array(picture((8, 8)))], [SweptAxis("chunk", [1, 2, 3])]
    search = Search(Plan(images, [curve], axes, find_card("T4")))
    for batch in search.batches():
        for place in batch:
            low, high = intervals[search.values_at(place)["chunk"] - 1]
            times = {"median_ms": (low + high) / 2, "interval_ms": [low, high], "samples": 20}
            search.results[place] = Result(filter="", variant="", engine="", status="ok", **times)
    assert search.conclusion.startswith(start)
    assert search.conclusion.endswith(end)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "nothing to sweep"),
        ("--threads 0,1", "threads must be"),
        ("-e serial --threads 1,2", "has no threads to sweep"),
        ("-w 3,5 -n 3,5 -s 1,2", "one axis or two"),
        ("-w 3,5 --find-best", "window is no knob"),
        ("-w 3,5 -o out.xls", "end it in .json"),
    ],
)
def test_a_bad_sweep_is_refused(command, flags, said):
    status, _, error = command(f"sweep nlm PHOTO {flags}")
    assert said in error
    assert status == 2


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_interrupted_sweep_keeps_its_points(tmp_path, name):
    line = "-m kernelscope sweep grey --size 16:400:8 -o out.json --json"
    with subprocess.Popen(
        [sys.executable, *line.split()], cwd=tmp_path, stdout=subprocess.PIPE
    ) as process:
        wait_for((tmp_path / "out.json").exists)
        process.send_signal(getattr(signal, name))
        printed = process.stdout.read()
    record = read_record(tmp_path / "out.json")
    assert 0 < len(record.results) < record.sweep.planned
    if name == "SIGINT":
        assert (process.returncode, json.loads(printed)) == (130, record.document())


@pytest.mark.parametrize(
    ("text", "sides"), [("1..256:128", [1, 129]), ("100..1000", [100, 200, 400, 800, 1000])]
)
def test_a_range_with_dots_takes_a_step_and_otherwise_reaches_its_end(text, sides):
    assert listed_values(INPUT_SIZE, text) == sides


def test_an_emulated_or_timed_point_shows_before_the_rest_of_its_batch():
    curves = [Curve(registry.find_variant("copy", "cuda", name), {}) for name in ("bytes", "tuned")]
    images, axes = [Image.from_array(picture((64, 64)))], [SweptAxis("block", [32, 64])]
    sweep, shown = Sweep(Plan(images, curves, axes, find_card("T4"))), set()
    with Session() as session:
        while not session.follow(sweep):
            shown.add(len(sweep.results))
            session.advance()
    shown.add(len(sweep.results))
    assert max(shown) == 4
    assert shown & {1, 2, 3}
