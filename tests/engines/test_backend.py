"""A language is one module and one entry for its suffix. This file is such a module."""

import sys
import time
from pathlib import Path

import numpy as np
import pytest

import kernelscope as ks
from kernelscope.analysis.queries import code_query
from kernelscope.engines.core.backend import LANGUAGES, BackendSpec, Language
from kernelscope.engines.core.binding import TimingSample
from kernelscope.engines.core.code import Code
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.variant import Implementation, Variant
from kernelscope.engines.cuda.gpu_specs import find_card
from kernelscope.engines.user import loader
from kernelscope.engines.user.files import read_kernels
from support import ROOT, case_of, picture

WEIGHTS = BackendSpec("weights_language")


def load(file):
    """A `.weights` file has three percentages, for `grey`."""
    name = Path(file.path).stem
    variant = Variant("grey", "serial", name, "Weights.", (), False, False, WEIGHTS)
    registry.add_variant(variant, Implementation(file.text, (), backend=WEIGHTS))


class Weighing:
    emulated = False

    def __init__(self, code, inputs, out, _values):
        self.weights, self.image, self.out = np.int64(code.function.split()), inputs[0], out

    def run(self, inspected=False):
        self.out[:] = self.image @ self.weights // 100

    def time(self, loops):
        start = time.perf_counter()
        for _ in range(loops):
            self.run()
        return TimingSample((time.perf_counter() - start) / loops, None)


bind = Weighing


def compiled_code(code, _arrays, _values, _gpu):
    return Code(code.function)


@pytest.mark.usefixtures("own_catalogue")
def test_a_new_language_is_loaded_run_checked_timed_and_shown(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, WEIGHTS.module, sys.modules[__name__])
    monkeypatch.setitem(LANGUAGES, ".weights", Language("Weights", WEIGHTS.module))
    for name, text, status in ("rgb", "30 59 11", "ok"), ("bgr", "11 59 30", "wrong"):
        (path := tmp_path / f"{name}.weights").write_text(text)
        loader.activate((read_kernels(path),))
        result = ks.run("grey", picture((20, 30, 3)), variant=name)
        assert (result.status, result.median_ms > 0) == (status, True)
        query = code_query(case_of("grey", "serial", name), find_card("T4"))
        assert query.step.task().source == text


def test_nothing_above_the_engines_compares_an_engines_name():
    sources = [*(ROOT / "app").rglob("*.py"), *(ROOT / "ui").rglob("*.py")]
    comparisons = [
        f'{sign} "{name}"' for sign in ("==", "!=") for name in ("cuda", "serial", "multicore")
    ]
    assert [each for each in sources if any(map(each.read_text("utf-8").count, comparisons))] == []
