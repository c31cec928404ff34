"""Sweeps that are too large, output that cannot be written, Ctrl+C, and hostile text."""

import json
import multiprocessing
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelscope as ks
from kernelscope import shared_array
from kernelscope.engines.core.registry import registry
from kernelscope.io.text import printable
from kernelscope.io.write import write_image
from kernelscope.results.export import FORMATS, export
from kernelscope.results.file import read_record
from kernelscope.viewmodel.workspace import Workspace, load_workspace, save_workspace, settings_path
from kernelscope.workflows.kernel_files import editor_command
from kernelscope.workflows.ranges import INPUT_SIZE, count_values, listed_values
from support import DATA, picture, python

posix = pytest.mark.skipif(sys.platform == "win32", reason="POSIX")
SIGMA = next(each for each in registry.find_filter("nlm").parameters if each.name == "sigma")
RAW = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e]")


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ("--sigma 0.001:1:0.000000001 --size 1:1000000000:1", 999_000_001 * 10**9),
        ("--size 1:2001:1", 2001),
        ("--size 1:1500:1,1001:2500:1", 2500),
        ("--size 1:1e6:1 -e serial,multicore", 2 * 10**6),
        ("--size 1:1000:1 --threads 1,2 -e serial,multicore", 3000),
        ("--sigma 1e-3:1:x1.000001", 6_907_759),
        ("--sigma 1e-3:1:1e-30", 999 * 10**27 + 1),
        ("--chunk 1:1e5:1 --threads 1,2 --find-best", 100_001),
    ],
)
def test_a_huge_sweep_is_refused_with_its_count_before_a_file_is_opened(command, flags, count):
    status, _, error = command(f"sweep nlm missing.png {flags}")
    assert error == f"kernelscope: that is {count:,} points, over the limit of 2,000\n"
    assert status == 2


@pytest.mark.parametrize(
    ("setting", "text", "values"),
    [
        (SIGMA, "1e-3:1e-1:x10", [0.001, 0.01, 0.1]),
        (SIGMA, "1E-2-3e-2:1e-2", [0.01, 0.02, 0.03]),
        (SIGMA, "1e-3", [0.001]),
        (INPUT_SIZE, "1e1:1.0e+3:x1e1", [10, 100, 1000]),
    ],
)
def test_scientific_notation(setting, text, values):
    assert listed_values(setting, text) == values


@pytest.mark.parametrize("text", ["1:1e999:1", "1:2:1e-999", "1e-999:1:x2", "0.001:1:1e-9"])
def test_an_endless_range_is_refused(text):
    with pytest.raises(ks.InputError, match="sigma"):
        listed_values(SIGMA, text)


@given(st.integers(1, 10**6), st.integers(0, 10**8), st.integers(1, 10**4))
def test_a_range_is_counted_as_python_counts_it(first, span, step):
    count = count_values(INPUT_SIZE, f"{first}:{first + span}:{step}")
    assert count == len(range(first, first + span + 1, step))


def shell(line, cwd=None):
    line = line.replace("KS", '"$0" -m kernelscope')
    return subprocess.run(
        ["sh", "-c", line, sys.executable], capture_output=True, text=True, cwd=cwd
    )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("line", ["--help", "list", "list --json"])
def test_a_full_disk_is_one_line(line):
    ran = shell(f"KS {line} > /dev/full")
    assert ran.stderr == "kernelscope: cannot go on: no space left on device\n"
    assert ran.returncode == 1


@posix
@pytest.mark.parametrize("flag", [[], ["--json"]])
def test_a_closed_pipe_is_silent(flag):
    reader, writer = os.pipe()
    os.close(reader)
    line = ["-m", "kernelscope", "occupancy", "--cc", "8.6", "--block", "64", "--registers", "32"]
    ran = subprocess.run([sys.executable, *line, *flag], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (1, b"")


@posix
def test_a_limit_on_file_size_spares_small_runs_and_refuses_large_ones(tmp_path):
    np.save(tmp_path / "small.npy", picture((20, 30)))
    np.save(tmp_path / "large.npy", np.zeros((2000, 2000), np.uint8))
    line = "ulimit -f 32; KERNELSCOPE_CACHE=cache KS run copy -e serial"
    small, large = (shell(f"{line} {name}.npy", tmp_path) for name in ("small", "large"))
    assert (small.returncode, small.stderr) == (0, "")
    assert (large.returncode, large.stderr.count("\n")) == (2, 1)
    assert "'ulimit -f': file too large" in large.stderr


INTERRUPTED_IN_IMPORT = """
import signal, sys

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def plainly():
    signal.raise_signal(signal.SIGINT)

def disguised():
    try:
        plainly()
    except KeyboardInterrupt:
        raise ImportError("as NumPy's extension does") from None

def interrupt(event, details):
    if event == "import" and details[0] == module and not done:
        done.append(True)
        globals()[how]()

module, how, done = sys.argv.pop(), sys.argv.pop(), []
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
sys.addaudithook(interrupt)
from kernelscope.cli import main
main()
"""


@pytest.mark.parametrize(
    ("how", "module"),
    [
        ("plainly", "kernelscope.cli.interrupts"),
        ("plainly", "numpy"),
        ("plainly", "rich"),
        ("plainly", "multiprocessing.popen_spawn_" + ("win32" if os.name == "nt" else "posix")),
        ("disguised", "numpy"),
        ("disguised", "rich"),
        ("Finalized", "numpy"),
    ],
)
def test_ctrl_c_during_any_import_is_one_line(how, module):
    ran = python("-c", INTERRUPTED_IN_IMPORT, "run", "copy", how, module)
    assert (ran.returncode, ran.stdout, ran.stderr) == (130, "", "kernelscope: interrupted\n")


def test_nothing_is_imported_before_ctrl_c_is_handled():
    script = "import sys; old = {*sys.modules}; import kernelscope.cli; print({*sys.modules} - old)"
    assert set(re.findall(r"[\w.]+", python("-c", script).stdout)) == {
        "kernelscope",
        "kernelscope.cli",
    }


def test_public_names_are_listed_and_found():
    assert [getattr(ks, name).__name__ for name in ks.__all__] == ks.__all__
    assert set(ks.__all__) <= set(dir(ks))
    assert not hasattr(ks, "nothing")


@pytest.mark.parametrize("depth", [300, 900, 100_000])
def test_deeply_nested_settings_start_afresh(depth):
    settings_path().parent.mkdir()
    settings_path().write_text("[" * depth)
    assert load_workspace() == Workspace()
    stored = json.loads((DATA / "settings-1.json").read_text())
    for setup in stored["setups"].values():
        setup["parameters"]["deep"] = setup["panes"][0]["knobs"]["deep"] = "HERE"
    stored["recent"] = ["HERE", "a\0b"]
    settings_path().write_text(json.dumps(stored).replace('"HERE"', "[" * depth + "]" * depth))
    save_workspace(load_workspace())
    assert "deep" not in settings_path().read_text()
    assert load_workspace().recent == []


def results_with(tmp_path, value):
    stored = json.loads((DATA / "results-1.json").read_text())
    stored["machine"]["cpu"] = "HERE"
    (path := tmp_path / "a.json").write_text(json.dumps(stored).replace('"HERE"', value))
    return path


@pytest.mark.parametrize(
    "value",
    ["NaN", '{"a": [-Infinity]}', "1e999", *("[" * n + "]" * n for n in (50, 900, 100_000))],
    ids=lambda value: f"{value[:9]}{len(value)}",
)
def test_a_machine_that_could_not_be_saved_again_is_refused(tmp_path, value):
    with pytest.raises(ks.InputError, match=r"a\.json is .*damaged"):
        read_record(results_with(tmp_path, value))


def test_control_characters_in_a_results_file_become_text(tmp_path):
    record = read_record(results_with(tmp_path, r'"a\u001b[2J\u009b\u202e\ud800"'))
    assert record.machine["cpu"] == r"a\x1b[2J\x9b\u202e\ud800"
    record.results[0].findings.append({"id": "\x1b", "text": "\x07\udcff"})
    for extension in FORMATS.keys() - {".png"}:
        export(record, path := tmp_path / f"out{extension}")
        assert not RAW.search(path.read_text(encoding="utf-8"))


@posix
def test_control_characters_in_a_name_are_shown_as_text(command, tmp_path):
    name, shown = "a\x1b]0;b\x07\x9b\u202e", r"a\x1b]0;b\x07\x9b\u202e"
    write_image(tmp_path / f"{name}.png", picture((20, 30)))
    exports = " ".join(f"-o {name}{each}" for each in (".csv", ".html", ".md", ".svg"))
    _, out, _ = command(f"sweep copy {name}.png -e serial --size 16,32 {exports}")
    assert f"copy on {shown}.png" in out
    assert f"Saved {shown}.csv" in out
    assert shown in (tmp_path / f"{name}.csv").read_text()
    for path in set(tmp_path.glob("a*")) - {tmp_path / f"{name}.png"}:
        assert not RAW.search(path.read_text(encoding="utf-8"))
    for line in f"run copy {name}.tif", f"run copy --kernels {name}.py", f"run copy --{name}":
        assert shown in command(line)[2]


@given(st.text(st.characters(exclude_categories=())))
def test_printable_text_is_one_encodable_line_that_stays_as_it_is(text):
    shown = printable(text)
    assert printable(shown.encode().decode()) == shown
    assert len(shown.splitlines()) <= 1
    assert not RAW.search(shown)


@pytest.mark.parametrize(
    ("system", "visual", "words"),
    [
        ("win32", r'"C:\Program Files\ed.exe" --wait', [r"C:\Program Files\ed.exe", "--wait"]),
        ("win32", r'\\pc\O\'Neil#\ed.exe --to="a b"', [r"\\pc\O\'Neil#\ed.exe", "--to=a b"]),
        ("win32", '"unclosed', ["notepad"]),
        ("linux", r"'/my apps/ed' a\ b", ["/my apps/ed", "a b"]),
    ],
)
def test_visual_is_split_as_the_systems_shell_would(monkeypatch, system, visual, words):
    path = Path("a.py")
    with monkeypatch.context() as patch:
        patch.setenv("VISUAL", visual)
        patch.setattr(sys, "platform", system)
        found = editor_command(path)
    assert found == [*words, "a.py"]


@posix
def test_sending_arrays_waits_for_no_answer(monkeypatch):
    # As on macOS. One thread plays both sides, so any wait would never end.
    monkeypatch.setattr("multiprocessing.reduction.ACKNOWLEDGE", True, raising=False)
    arrays = [shared_array.SharedArray((3,), np.uint8) for _ in range(2)]
    ours, theirs = multiprocessing.Pipe()
    with ours, theirs:
        shared_array.send(ours, arrays)
        for number, received in enumerate(shared_array.receive(theirs), 1):
            received.array[:] = number
        assert not ours.poll()
    assert [each.array.tolist() for each in arrays] == [[1] * 3, [2] * 3]
