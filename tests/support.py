"""Helpers that several test files use."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

import kernelscope as ks
from kernelscope.analysis.queries import code_query, trace_query
from kernelscope.case import Case, Inputs
from kernelscope.engines.core.image import Image, full_scale
from kernelscope.engines.core.knobs import CORES
from kernelscope.engines.core.registry import registry
from kernelscope.engines.cuda.gpu_specs import card_of_capability
from kernelscope.result import result_for, with_timing
from kernelscope.scheduler.state import JobState
from kernelscope.worker import tasks

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"


def picture(shape, dtype=np.uint8, seed=0):
    """Blocks with noise on them: alike enough to be averaged, with edges between."""
    generator = np.random.default_rng(seed)
    rows, cols = np.indices(shape[:2])
    blocks = generator.random((shape[0] // 6 + 1, shape[1] // 9 + 1, *shape[2:]))
    values = np.clip(blocks[rows // 6, cols // 9] + generator.normal(0, 0.05, shape), 0, 1)
    return (values * full_scale(np.dtype(dtype))).astype(dtype)


def expected(filter_name, *inputs, **parameters):
    definition = registry.find_filter(filter_name)
    accepted = definition.accept([Image.from_array(each) for each in inputs])
    arrays = [each.pixels for each in accepted]
    parameters = {each.keyword: each.default for each in definition.parameters} | parameters
    parameters = definition.settled(arrays, parameters)
    shape = definition.layout(*arrays).shape[: len(accepted[0].spatial_shape)]
    return definition.reference(*arrays, **parameters)(tuple(slice(0, size) for size in shape))


def verdict_on(output, filter_name, *inputs, **parameters):
    right = expected(filter_name, *inputs, **parameters)
    assert (output.shape, output.dtype) == (right.shape, right.dtype)
    definition = registry.find_filter(filter_name)
    accepted = definition.accept([Image.from_array(each) for each in inputs])
    return definition.compare(output, right, [each.pixels for each in accepted])


def assert_right(filter_name, *inputs, **values):
    """Apply a filter with these options, knobs and parameters, and compare with its reference."""
    keywords = {each.keyword for each in registry.find_filter(filter_name).parameters}
    parameters = {name: value for name, value in values.items() if name in keywords}
    output = ks.apply(filter_name, *inputs, **values)
    verdict = verdict_on(output, filter_name, *inputs, **parameters)
    assert verdict.right, (values, verdict.message)


def python(*arguments, cwd=None, **variables):
    """A fresh interpreter. A variable given as None is unset."""
    environment = {name: value for name, value in (os.environ | variables).items() if value}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment, cwd=cwd)


def without(folder, *packages):
    """Variables under which these packages are missing, in child processes too."""
    lines = ["import sys", *(f"sys.modules[{name!r}] = None" for name in packages)]
    if "numba_cuda" in packages:
        lines.append("sys.meta_path[:] = [f for f in sys.meta_path if 'NumbaCuda' not in repr(f)]")
    (folder / "sitecustomize.py").write_text("\n".join(lines))
    return {"PYTHONPATH": str(folder)}


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def write_video(path, levels):
    """An uncompressed video of 32×16 flat frames, whose levels are within 16…235."""
    frames = (b"FRAME\n" + bytes([level]) * 512 + bytes([128]) * 256 for level in levels)
    path.write_bytes(b"YUV4MPEG2 W32 H16 F25:1 Ip A1:1 C420jpeg\n" + b"".join(frames))
    return path


def case_of(filter_name, engine, variant, image=None, **values):
    definition = registry.find_filter(filter_name)
    image = picture((32, 128, 3)) if image is None else image
    inputs = Inputs.of(definition, definition.accept([Image.from_array(image)]))
    return Case.of(registry.find_variant(filter_name, engine, variant), inputs, values)


def code_of(*case, cc="8.6", **values):
    return code_query(case_of(*case, **values), card_of_capability(cc)).step.task()


def trace_of(*case, **values):
    return trace_query(case_of(*case, **values)).step.task()


def finished_state(case, timing=None, right=True):
    """The state of a case that has run, with an invented verdict and time."""
    work = tasks.least_work(case, None)
    estimate = tasks.Estimate(0, None, 1, False, 0, None, work, work, CORES)
    result = replace(result_for(case), status="ok" if right else "wrong")
    result = with_timing(result, timing) if timing else result
    return JobState(case, result, None, estimate=estimate)


OWN_BLUR = """
import kernelscope as ks

@ks.filter("blur", parameters={"radius": [1, 2], "sigma": [100, 200]}, grey=True)
def reference(image, radius=1, sigma=100):
    return image // radius

@ks.variant("blur", engine="serial")
def tuned(image, out, radius):
    out[...] = image // radius
"""
"""A user's file from before there was a built-in filter of this name."""
