"""Measuring and keeping the ceilings. The rounds and the figures here are invented."""

from types import SimpleNamespace

import pytest

from kernelscope.analysis import roofline
from kernelscope.analysis.roofline import ceilings_query
from kernelscope.cli import doctor
from kernelscope.engines.core import disk_cache
from kernelscope.engines.cpu import microbench
from kernelscope.engines.cpu.microbench import Reading, Round, best_of
from kernelscope.worker.main import attempt
from support import python


@pytest.mark.parametrize(
    ("rounds", "is_disturbed"),
    [
        ([(25, 50)] * 5, False),
        ([(25, 50)] * 3 + [(90, 50)] * 2, False),  # A hiccup.
        ([(25, 31), (25, 31), (25, 62), (26, 62), (26, 62)], False),  # A coarse CPU clock.
        ([(25, 25)] * 5, True),  # Another program has one of the two cores throughout.
        ([(25, 50)] + [(40, 80)] * 4, True),  # Nothing bears the best round out.
    ],
)
def test_disturbed_rounds_are_told_from_sound_ones(rounds, is_disturbed):
    assert best_of([Round(*each) for each in rounds], threads=2) == (25, is_disturbed)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Two cores whose readings, cache sizes and clock the test sets, and an empty cache."""
    state = SimpleNamespace(rates={1: 4e10, 2: 7e10}, is_busy=False, readings=0, now=1000.0)
    state.sizes = {"L1": 2**15}

    def read(*arguments):
        state.readings += 1
        return Reading(state.rates[arguments[-1]], state.is_busy)

    for name in "_peak", "_bandwidth":
        monkeypatch.setattr(microbench, name, read)
    monkeypatch.setattr(microbench, "_region_seconds", lambda: Reading(2e-5, False))
    monkeypatch.setattr(microbench, "cache_sizes", lambda: state.sizes)
    monkeypatch.setattr(microbench, "load_kernels", lambda: None)
    monkeypatch.setattr(microbench, "CORES", 2)
    monkeypatch.setattr(roofline, "time", SimpleNamespace(time=lambda: state.now))
    monkeypatch.setattr(disk_cache, "cache_folder", lambda: tmp_path)
    # The invented machine is in this process, so the doctor's queries are answered here.
    monkeypatch.setattr(doctor, "ask", lambda _, query: attempt(query.step.task))
    return state


def test_sound_ceilings_are_measured_once_and_kept(machine):
    first, readings = ceilings_query().step.task(), machine.readings
    assert (first.float32, first.disturbed) == ((4e10, 7e10), ())
    assert ceilings_query().step.task() == ceilings_query(to_show=True).step.task() == first
    assert machine.readings == readings


def test_disturbed_ceilings_are_raw_and_do_not_replace_the_kept_ones(machine):
    kept = ceilings_query().step.task()
    machine.rates[2] = 2e10
    again = ceilings_query(1).step.task()
    assert again.float32 == (4e10, 2e10)
    assert "float32" in again.disturbed
    assert ceilings_query().step.task() == kept


def test_a_busy_machine_gives_up_early_and_waits_ever_longer(machine):
    def readings_after(seconds):
        machine.now, machine.readings = machine.now + seconds, 0
        assert ceilings_query().step.task() is None
        return machine.readings

    machine.is_busy, wait, tries = True, roofline.FIRST_WAIT_SECONDS, 1 + microbench.RETRIES
    assert [readings_after(each) for each in (0, 1, wait, wait)] == [tries, 0, tries, 0]
    assert ceilings_query(to_show=True).step.task().disturbed
    machine.is_busy, machine.now = False, machine.now + roofline.LONGEST_WAIT_SECONDS
    assert ceilings_query().step.task().float32 == (4e10, 7e10)


def test_the_doctor_marks_disturbed_figures_and_assumed_sizes(machine, command):
    text, fields = command("doctor --ceilings")[1], command("doctor --ceilings --json")[1]
    assert "GFLOP/s *" not in text
    assert fields["ceilings"]["disturbed"] is fields["ceilings"]["cache_sizes_assumed"] is False
    machine.is_busy, machine.sizes = True, {}
    text, fields = command("doctor --ceilings")[1], command("doctor --ceilings --json")[1]
    assert "L1 (32 kB, assumed), GB/s *" in text
    assert "* Disturbed by other work" in text
    assert fields["ceilings"]["disturbed"] is fields["ceilings"]["cache_sizes_assumed"] is True


def test_the_real_benchmarks_run_without_cuda():
    script = """
import sys
from kernelscope.analysis.roofline import ASK_AGAIN, ceilings_query
while (found := ceilings_query(1).step.task()) is ASK_AGAIN:
    pass
assert found.levels[-1].name == "memory"
assert min(found.region_seconds, *found.float64, *found.levels[0].bandwidth) > 0
assert not {"numba.cuda", "kernelscope.engines.cuda.numba_cuda_compat"} & sys.modules.keys()
"""
    finished = python("-c", script)
    assert finished.returncode == 0, finished.stderr
