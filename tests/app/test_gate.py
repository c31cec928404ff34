"""`compare --against`. The rule is tested on invented times, and the command on edited files."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import kernelscope as ks
from kernelscope.cli.gate import cases_to_match
from kernelscope.results.file import Record, read_record
from kernelscope.results.regression import compare_records
from support import DATA, case_of, picture

pytestmark = pytest.mark.usefixtures("own_catalogue")
LINE = "compare copy PHOTO -e serial --variant tuned"
CROP = {"crop": [[0, 4], [0, 4]], "estimated_ms": 5000.0}


def result(ms=100.0, spread=0.005, samples=20, **changes):
    times = {"median_ms": ms, "interval_ms": [ms * (1 - spread), ms * (1 + spread)]}
    names = {"filter": "copy", "variant": "tuned", "engine": "serial", "shape": [48, 64]}
    return ks.Result(**names | times | {"status": "ok", "samples": samples} | changes)


def report_on(old, new, slower=10):
    return compare_records(Record(old, {"cpu": "A"}), Record(new, {"cpu": "A"}), slower)


def store(*results, **fields):
    Path("old.json").write_text(json.dumps(Record(list(results), **fields).document()))


@pytest.mark.parametrize(
    ("old", "new", "change", "passed"),
    [
        (result(), result(112), "slower", False),
        (result(), result(108), "within the limit", True),
        (result(), result(101), "no detectable difference", True),
        (result(), result(50), "faster", True),
        (result(), result(112, 0.05), "too noisy to tell", True),
        (result(spread=0.3), result(130), "too noisy to tell", True),
        (result(), result(100, 0.3), "too noisy to tell", True),
        (result(), result(112, 0, 1), "too noisy to tell", True),
        (result(), result(200, 0, 1), "slower", False),
        (result(), result(status="wrong"), "wrong", False),
        (result(), result(status="failed", median_ms=None), "failed", False),
        (result(), result(status="skipped", median_ms=None), "not run", False),
        (result(status="wrong"), result(900, status="wrong"), "still not right", True),
        (result(status="wrong"), result(900), "now right", True),
        (result(status="skipped"), result(900), "new", True),
        (result(**CROP), result(900), "times not compared", True),
        (result(), result(900, **CROP), "times not compared", True),
        (result(emulated=True), result(900), "times not compared", True),
        (result(), result(900, includes_host=True), "times not compared", True),
        (result(knobs={"threads": 8}), result(900), "times not compared", True),
        (result(knobs={"threads": 8}), result(status="wrong"), "wrong", False),
        (result(emulated=True), result(emulated=True, status="wrong"), "wrong", False),
    ],
)
def test_the_rule(old, new, change, passed):
    report = report_on([old], [new])
    assert ([each.change for each in report.cases], report.passed) == ([change], passed)


def test_a_skipped_case_fails_nothing_else_and_an_unused_limit_is_said():
    skipped = result(variant="other", status="skipped", median_ms=None)
    report = report_on([result(knobs={"threads": 8})], [result(900), skipped])
    assert report.passed
    assert report.warnings == ["no time could be compared, so --slower checked nothing"]


def test_without_a_limit_only_a_verdict_fails():
    assert report_on([result()], [result(900)], None).passed
    assert not report_on([result()], [result(status="wrong")], None).passed


def test_even_a_limit_of_zero_needs_a_detectable_difference():
    assert report_on([result()], [result(102)], 0).passed
    assert not report_on([result()], [result(105)], 0).passed


def test_a_case_is_matched_by_its_knobs_too_where_there_is_a_choice():
    old = [result(200, knobs={"threads": 1}), result(100, knobs={"threads": 2})]
    report = report_on(old, [result(200, knobs={"threads": 2}), result(parameters={"size": 3})])
    assert [each.change for each in report.cases] == ["slower", "new", "gone"]


def test_an_estimate_is_never_given_as_a_time():
    (case,) = report_on([result(**CROP)], [result()]).document()["cases"]
    assert (case["old_ms"], case["new_ms"], case["ratio"]) == (None, 100, None)


def test_differences_between_machines_and_inputs_are_named():
    old = read_record(DATA / "released" / "compare.json")
    assert compare_records(old, old, 10).warnings == []
    machine = old.machine | {"cores": 64, "gpu": {"name": "T4"}, "packages": {"numba": "9"}}
    machines, inputs = compare_records(old, replace(old, machine=machine, input="b"), 10).warnings
    assert machines.endswith(
        "cores was 2 and is 64; gpu was none and is T4; numba was 0.68.1 and is 9"
    )
    assert inputs.startswith("the inputs differ")


def test_a_slower_case_fails_the_command_and_the_results_are_still_saved(command):
    store(result(1e-9), result(variant="removed"), machine={"cpu": "Another"})
    status, out, err = command(f"{LINE},library --against old.json --slower 10 -o new.json")
    assert status == 1
    assert "✗ Failed, with a limit of 10% slower: 1 new, 1 slower, 1 gone." in out
    assert "the machines differ" in err
    assert "cpu was Another" in err
    assert len(ks.load_results("new.json")) == 2


def test_a_stored_run_passes_and_the_json_is_still_a_results_file(command):
    command(f"{LINE} -o old.json")
    status, printed, err = command(f"{LINE} --against old.json --slower 1e9 --json")
    assert (status, err, printed["against"]["passed"]) == (0, "", True)
    (case,) = printed["against"]["cases"]
    assert case["ratio"] == pytest.approx(case["new_ms"] / ks.load_results("old.json")[0].median_ms)
    Path("new.json").write_text(json.dumps(printed))
    assert ks.load_results("new.json")[0].median_ms == case["new_ms"]


def test_a_variant_that_has_become_wrong_fails_the_command(command):
    Path("mine.py").write_text(
        "import kernelscope as ks\n"
        "@ks.variant('copy', engine='serial')\n"
        "def mine(image, out):\n"
        "    out[...] = image // 2\n"
    )
    store(result(variant="mine"))
    line = "compare copy PHOTO --kernels mine.py --variant mine --against old.json --json"
    status, printed, _ = command(line)
    (case,) = printed["against"]["cases"]
    assert (status, case["change"], case["fails"]) == (1, "wrong", True)


def test_a_case_that_would_now_run_on_a_crop_is_measured_whole():
    cases = [case_of("copy", each, "tuned", picture((48, 64))) for each in ("serial", "cuda")]
    stored = Record([result(), result(engine="cuda")])
    assert [each.full for each in cases_to_match(cases, stored, False)] == [True, False]
    assert [each.full for each in cases_to_match(cases, stored, True)] == [True, True]
    assert not any(each.full for each in cases_to_match(cases, Record([result(**CROP)]), True))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--slower 10", "--slower needs --against"),
        ("--against old.json --slower -1", "must be a percentage"),
        ("--against old.json --slower nan", "must be a percentage"),
        ("--against missing.json", "cannot read missing.json"),
        ("--against cut.json", "cut short or damaged"),
        ("--against .", "cannot read"),
        ("--against old.json -o ./old.json", "is the --against file"),
        ("--against old.json", "no case in common"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(command, flags, message):
    store(result(shape=[5, 5]))
    Path("cut.json").write_text((stored := Path("old.json").read_text())[:50])
    Path("kept.json").write_text("kept")
    status, out, err = command(f"{LINE} -o kept.json {flags}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert (Path("old.json").read_text(), Path("kept.json").read_text()) == (stored, "kept")
