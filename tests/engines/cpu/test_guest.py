"""The library leaves its host program as it found it, and holds a user's threads to the knobs."""

import json
import shutil
import subprocess
import sys

import pytest

from kernelscope.engines.core.host import usable_cores, visible_cores
from kernelscope.engines.cpu import tbb
from support import python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it relies on Linux")
needs_tbb = pytest.mark.skipif(not tbb.load(), reason="TBB has no wheel for this system")
WITHOUT_TBB = "from kernelscope.engines.cpu import tbb; tbb.load = lambda: None"


def printed(folder, script, **variables):
    """What a script, which is run from a file, prints as JSON on its last line."""
    (folder / "script.py").write_text(script)
    ran = python(folder / "script.py", **variables)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout.splitlines()[-1])


def test_the_environment_and_every_thread_count_are_left_alone(tmp_path):
    script = """
import json, os, threading
environment = dict(os.environ)
import numba, numpy as np, kernelscope as ks

@ks.variant("grey", engine="multicore")
@numba.njit(parallel=True)
def mine(image, out):
    for row in numba.prange(len(out)):
        out[row] = numba.get_num_threads()

image = np.zeros((8, 8, 3), np.uint8)
inside = int(ks.apply("grey", image, variant="mine", threads=2)[0, 0])
for case in {}, {"variant": "library"}, {"engine": "cuda"}:
    ks.apply("grey", image, threads=2, **case)
changed = sorted(name for name, _ in set(os.environ.items()) ^ set(environment.items()))

import cv2, threadpoolctl
def counts():
    found = [numba.get_num_threads(), cv2.getNumThreads(), threadpoolctl.threadpool_info()]
    thread = threading.Thread(target=lambda: found.append(numba.get_num_threads()))
    thread.start(), thread.join()
    return found
cv2.setNumThreads(3)
before = counts()
for name, variant in ("grey", "library"), ("matmul", "library"), ("grey", "mine"):
    ks.apply(name, image, variant=variant, threads=2)
print(json.dumps([inside, changed, counts() == before, before[0], before[-1]]))
"""
    found = printed(tmp_path, script, NUMBA_NUM_THREADS="1", NUMBA_ENABLE_CUDASIM="1")
    assert found == [2, [], True, 1, 1]


@linux_only
@pytest.mark.parametrize("prelude", ["", WITHOUT_TBB], ids=["tbb", "python"])
def test_a_forked_pool_works_after_the_parent_has_run(tmp_path, prelude):
    script = f"""
import json, multiprocessing, numpy as np, kernelscope as ks
{prelude}
image = np.full((300, 400, 3), 7, np.uint8)
def total(_):
    return int(ks.apply("grey", image, threads=2, chunk=7).sum())
first = total(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(json.dumps([first, *pool.map_async(total, range(4)).get(100), total(0)]))
"""
    assert printed(tmp_path, script) == [7 * 300 * 400] * 6


def test_without_tbb_pythons_threads_share_the_rows_and_report_an_error(tmp_path):
    script = f"""
import json, numpy as np, kernelscope as ks
{WITHOUT_TBB}
from kernelscope.engines.cpu.thread_pool import pool_name
from kernelscope.kit.cpu import Team, kernel

@kernel
def visit(start, stop, visits):
    visits[start:stop] += 1
    if stop > 100:
        raise ValueError

Team(3, 7).parallel_for(visit, 100, visits := np.zeros(101, np.int64), max_rows=3)
found = [pool_name(), visits.tolist()]
try:
    Team(2).parallel_for(visit, 101, visits)
except ks.KernelError as error:
    print(json.dumps([*found, "visit raised" in str(error)]))
"""
    assert printed(tmp_path, script) == ["Python's threads", [1] * 100 + [0], True]


@linux_only
@pytest.mark.skipif(not shutil.which("gcc"), reason="it needs a C compiler")
def test_threads_governs_a_users_openmp_and_blas(tmp_path):
    source = """
#include <omp.h>
int team(void) {
    int size = 0;
#pragma omp parallel
#pragma omp single
    size = omp_get_num_threads();
    return size;
}
"""
    build = ["gcc", "-fopenmp", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "team.so"]
    subprocess.run(build, input=source, text=True, check=True)
    script = f"""
import ctypes, json, numpy as np, threadpoolctl, kernelscope as ks
library = ctypes.CDLL({str(tmp_path / "team.so")!r})

@ks.variant("copy", engine=["serial", "multicore"])
def sizes(image, out):
    pools = threadpoolctl.threadpool_info()
    out[0] = library.team(), max(p["num_threads"] for p in pools if p["user_api"] == "blas")

cases = {{"engine": "serial"}}, {{"threads": 1}}, {{"threads": 2}}
found = [ks.apply("copy", np.uint8([[0, 0]]), variant="sizes", **c)[0].tolist() for c in cases]
print(json.dumps([*found, library.team()]))
"""
    assert printed(tmp_path, script, OMP_NUM_THREADS="5") == [[1, 1], [1, 1], [2, 2], 5]


@needs_tbb
def test_chunk_lets_a_free_thread_take_the_rest_of_a_users_prange(tmp_path):
    script = """
import json, time, numba, numpy as np, kernelscope as ks

def wait(out):
    end = time.monotonic() + 20
    while not out[len(out) // 2 - 1, 0] and time.monotonic() < end:
        time.sleep(0.01)

@numba.njit
def stall(out):
    with numba.objmode():
        wait(out)

@ks.variant("copy", engine="multicore")
@numba.njit(parallel=True, nogil=True)
def owners(image, out):
    for row in numba.prange(len(out)):
        if row == 0:
            stall(out)
        out[row, 0] = 1 + numba.get_thread_id()

out = np.zeros((64, 1), np.uint8)
ks.apply("copy", out.copy(), out=out, variant="owners", threads=2, chunk=1)
print(json.dumps(int(out[0, 0] != out[31, 0])))
"""
    # With equal halves, the thread that is held up in row 0 would own row 31 too.
    assert printed(tmp_path, script) == 1


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "90000000 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
    ],
)
def test_the_cores_follow_a_containers_quota(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == min(cores or visible_cores(), visible_cores())


@linux_only
def test_the_cores_follow_affinity(tmp_path):
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from kernelscope.engines.core.knobs import THREADS
print([THREADS.default, THREADS.high])
"""
    assert printed(tmp_path, script) == [1, 2]


def test_a_variant_may_change_numbas_variables_and_call_the_library_from_its_threads(tmp_path):
    script = """
import faulthandler, json, os, numba, numpy as np, threadpoolctl, kernelscope as ks
from concurrent.futures import ThreadPoolExecutor
faulthandler.dump_traceback_later(100, exit=True)

@ks.variant("copy", engine="multicore")
def inner(image, out):
    os.environ["NUMBA_BOUNDSCHECK"] = "0"
    out[...] = numba.njit(lambda: 7)()

@ks.variant("copy", engine="multicore")
def outer(image, out):
    cases = ("copy", "inner"), ("matmul", "library"), ("blur", "library")
    def run(case):
        return ks.apply(case[0], image, variant=case[1], threads=1)
    out[...] = list(ThreadPoolExecutor(3).map(run, cases))[0]

def counts():
    pools = threadpoolctl.threadpool_info()
    return numba.config.NUMBA_NUM_THREADS, {p["filepath"]: p["num_threads"] for p in pools}

before = counts()
value = int(ks.apply("copy", np.uint8([[0]]), variant="outer", threads=2)[0, 0])
print(json.dumps([value, before[0] == counts()[0], before[1].items() <= counts()[1].items()]))
"""
    if not tbb.load():
        pytest.skip("on numba's workqueue layer, variants take turns")
    assert printed(tmp_path, script) == [7, True, True]


def test_a_pool_that_cannot_grow_is_a_warning(tmp_path):
    script = """
import json, warnings, numba, numpy as np, kernelscope as ks
ks.variant("copy", engine="multicore")(lambda image, out: out.fill(numba.get_num_threads()))
with warnings.catch_warnings(record=True) as told:
    out = ks.apply("copy", np.uint8([[0]]), variant="<lambda>", threads=2)
print(json.dumps([int(out[0, 0]), "get 1 of 2 threads" in str(told[-1].message)]))
"""
    variables = {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "1"}
    assert printed(tmp_path, script, **variables) == [1, True]
