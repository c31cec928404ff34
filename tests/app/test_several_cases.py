"""`ks.compare`, `ks.sweep`, `ks.check` and `ks.load_results`, and the flags that they share."""

import csv
import json
from pathlib import Path

import numpy as np
import psutil
import pytest

import kernelscope as ks
from kernelscope.measure import timing
from support import DATA, picture

pytestmark = pytest.mark.usefixtures("own_catalogue")
IMAGE = picture((24, 32))
RELEASED = DATA / "released"
OWN = """
import numpy as np
import kernelscope as ks

@ks.filter("shift", parameters={"mode": ["wrap", "edge", "1-2"]}, grey=True)
def shift(image, mode="wrap"):
    return np.pad(image, 1, "edge" if mode == "edge" else "wrap")[:-2, :-2]

@ks.variant("shift", engine="serial")
def rolled(image, out):
    out[...] = np.roll(image, (1, 1), (0, 1))

@ks.filter("older", parameters={n: [1, 2, 3] for n in ("against", "slower", "ignore_border")})
def older(image, against=1, slower=1, ignore_border=1):
    return image // (against + slower + ignore_border)
"""


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr(timing, "BUDGET_SECONDS", 0.0)


@pytest.fixture
def own():
    exec(OWN, {})


@pytest.fixture
def with_file(command):
    Path("own.py").write_text(OWN)
    return lambda line: command(f"{line} PHOTO --kernels own.py --json")


def test_compare_gives_the_cases_and_verdicts_of_the_command(command):
    _, printed, _ = command("compare grey PHOTO -e serial,multicore --variant library,tuned --json")
    lists = {"engine": ["serial", "multicore"], "variant": ["library", "tuned"]}
    results = ks.compare("grey", ks.load("[b]photo.png"), **lists)
    names = "engine", "variant", "knobs", "shape", "status", "message"
    assert [[getattr(each, name) for name in names] for each in results] == [
        [each[name] for name in names] for each in printed["results"]
    ]
    assert (len(results), results[0].speedup, results[-1].output.shape) == (4, 1, (48, 64))
    assert [each.variant for each in results[:2]] == ["library", "tuned"]


def test_a_wrong_result_gets_no_speedup_and_a_named_baseline_is_added(own):
    base, wrong = ks.compare(
        "shift", IMAGE, variant="rolled", baseline="serial:reference", mode="edge"
    )
    assert (base.variant, base.speedup) == ("reference", 1)
    assert (wrong.status, wrong.speedup) == ("wrong", None)


@pytest.mark.parametrize("values", [["wrap", "edge"], ("wrap", "edge"), "wrap,edge"], ids=repr)
def test_a_list_makes_an_axis(own, values):
    results = ks.sweep("shift", IMAGE, mode=values, size=np.array([8, 16]))
    assert sorted((each.parameters["mode"], each.shape[0], each.status) for each in results) == [
        ("edge", 8, "wrong"),
        ("edge", 16, "wrong"),
        ("wrap", 8, "ok"),
        ("wrap", 16, "ok"),
    ]


def test_a_tuple_is_one_block_and_a_list_of_one_is_the_axis(tmp_path):
    results = ks.sweep("copy", IMAGE, engine="cuda", variant="bytes", size=[8], block=(64, 1))
    results.save(path := tmp_path / "one.json")
    assert json.loads(path.read_text())["sweep"]["axes"] == [{"name": "size", "values": [8]}]
    assert [(each.status, each.knobs["block"]) for each in results] == [("ok", "64")]


def test_a_long_sweep_lets_go_of_its_arrays():
    counts, process = [], psutil.Process()
    count = getattr(process, "num_fds", None) or process.num_handles

    @ks.filter("same", parameters={"step": range(60)})
    def same(image, step):
        counts.append(count())
        return image

    assert [each.status for each in ks.sweep("same", IMAGE, step=range(60))] == ["ok"] * 60
    assert max(counts) < counts[0] + 60


def test_a_size_sweep_keeps_the_type_that_the_filter_asks_for(command):
    Path("kept.py").write_text(
        "import kernelscope as ks\n"
        "@ks.filter('kept', keep_type=True)\n"
        "def kept(image):\n"
        "    assert image.dtype == 'float64'\n"
        "    return image\n"
    )
    np.save("wide.npy", IMAGE / 255)
    _, printed, _ = command("sweep kept wide.npy --kernels kept.py --size 8 --json")
    assert [each["status"] for each in printed["results"]] == ["ok"]


@pytest.mark.parametrize(
    ("function", "values", "message"),
    [
        (ks.sweep, {}, "nothing to sweep"),
        (ks.sweep, {"mdoe": ["wrap"]}, "did you mean 'mode'"),
        (ks.sweep, {"mode": []}, "is empty"),
        (ks.sweep, {"mode": ["wrap", "mirror"]}, "not 'mirror'"),
        (ks.sweep, {"threads": [1, 2]}, "has no threads to sweep"),
        (ks.sweep, {"size": range(1, 10**9)}, "over the limit"),
        (ks.compare, {"variant": ["roled"]}, "did you mean 'rolled'"),
        (ks.compare, {"mode": ["wrap", "edge"]}, "mode must be"),
        (ks.compare, {"baseline": "rolled"}, "ENGINE:VARIANT"),
        (ks.check, {"ignore_border": -1}, "ignore_border must be"),
    ],
)
def test_bad_values_are_refused(own, function, values, message):
    with pytest.raises(ks.InputError, match=message):
        function("shift", IMAGE, **values)


def test_check_gives_the_smallest_input_that_fails(own):
    passed, failed = (ks.check("shift", IMAGE, mode=each) for each in ("wrap", "edge"))
    assert (passed.ok, bool(passed), passed.inputs) == (True, True, [])
    assert "no fault found" in passed.message
    assert (failed.ok, bool(failed), failed.inputs[0].size) == (False, False, 2)
    assert repr(failed).startswith("✗ serial rolled fails on")


def test_the_functions_can_ignore_the_border(own):
    values = {"variant": "rolled", "mode": "edge", "ignore_border": 1}
    assert ks.compare("shift", IMAGE, **values)[0].status == "ok"
    assert ks.sweep("shift", IMAGE, size=[16], **values)[0].status == "ok"
    assert ks.check("shift", IMAGE, **values).ok


@pytest.mark.parametrize("name", ["run", "compare", "sweep", "check"])
def test_the_commands_can_ignore_the_border(with_file, name):
    line = f"{name} shift --variant rolled --mode edge"
    assert with_file(line)[1]["results"][0]["status"] == "wrong"
    assert with_file(f"{line} --ignore-border 1")[1]["results"][0]["status"] == "ok"


def test_inspect_takes_the_border_and_a_word(with_file):
    status, printed, _ = with_file("inspect shift --ignore-border 1 --mode edge")
    assert (status, printed["results"][0]["parameters"]) == (0, {"mode": "edge"})


def test_a_parameter_keeps_a_name_that_a_flag_also_has(with_file):
    status, printed, _ = with_file("compare older --against 2 --slower 3 --ignore-border 2")
    values = {"against": 2, "slower": 3, "ignore-border": 2}
    assert (status, printed["results"][0]["parameters"]) == (0, values)


def test_a_parameter_keeps_a_name_that_a_keyword_also_has(own):
    results = ks.sweep("older", IMAGE, ignore_border=[2, 3])
    assert [each.parameters["ignore-border"] for each in results] == [2, 3]


def test_words_are_swept_plotted_and_exported(with_file):
    outputs = " ".join(f"-o words.{each}" for each in ("json", "csv", "md", "html", "svg"))
    assert with_file(f"sweep shift --mode wrap,edge,1-2 {outputs}")[0] == 0
    words = ["wrap", "edge", "1-2"]
    assert [each.parameters["mode"] for each in ks.load_results("words.json")] == words
    rows = csv.DictReader(Path("words.csv").read_text("utf-8").splitlines())
    assert [row["mode"] for row in rows] == words
    assert all(f">{each}</text>" in Path("words.svg").read_text("utf-8") for each in words)
    assert all("mode edge" in Path(f"words.{each}").read_text("utf-8") for each in ("md", "html"))


@pytest.mark.parametrize("name", ["compare", "sweep", "heat-map", "search"])
def test_a_released_file_is_shown_and_saved_again_whole(name, tmp_path):
    results = ks.load_results(str(RELEASED / f"{name}.json"))
    results.save(str(tmp_path / "again.json"))
    old, new = (
        json.loads(each.read_text("utf-8"))
        for each in (RELEASED / f"{name}.json", tmp_path / "again.json")
    )
    for before, after in zip(old.pop("results"), new.pop("results"), strict=True):
        assert before.items() <= after.items()
    assert old == new
    page = results._repr_html_()
    assert page.count("<tr>") == len(results) + 1
    assert ("<img" in page) == (name != "compare")
    assert repr(results).count("✓ Right") == sum(each.status == "ok" for each in results)


@pytest.mark.parametrize(
    ("extension", "start"),
    [("csv", b"filter,"), ("md", b"**"), ("html", b"<!doc"), ("svg", b"<?xml"), ("png", b"\x89P")],
)
def test_results_are_saved_in_every_format(extension, start, tmp_path):
    ks.load_results(RELEASED / "sweep.json").save(path := tmp_path / f"saved.{extension}")
    assert path.read_bytes().startswith(start)


def test_other_files_are_refused(tmp_path):
    with pytest.raises(ks.InputError, match="missing required field `results`"):
        ks.load_results(RELEASED / "settings.json")
    with pytest.raises(ks.InputError, match="cannot read"):
        ks.load_results(tmp_path / "missing.json")
    with pytest.raises(ks.InputError, match="cannot tell a format"):
        ks.load_results(RELEASED / "sweep.json").save(tmp_path / "saved.txt")


def test_a_name_in_a_file_is_never_markup(tmp_path):
    stored = json.loads((RELEASED / "compare.json").read_text("utf-8"))
    (path := tmp_path / "odd.json").write_text(json.dumps(stored | {"input": "<i>[red]a"}))
    assert "&lt;i&gt;[red]a" in ks.load_results(path)._repr_html_()
    assert "<i>[red]a" in repr(ks.load_results(path))
