"""Times the CUDA emulator on `nlm` `tuned`, beside that of another checkout, and prints a table.

    uv run python tests/benchmarks/emulator.py [OTHER_CHECKOUT]

The other checkout needs its own `uv sync`. Each round starts a process with an empty cache.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 3
TIMES = """
import json, sys, time
sys.path.insert(0, "tests")
import kernelscope as ks
from support import picture, trace_of

def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start

image = picture((256, 256))
run = lambda: ks.apply("nlm", image, engine="cuda", variant="tuned")
first, trace = seconds(run), seconds(lambda: trace_of("nlm", "cuda", "tuned", image))
warm = min(seconds(run) for _ in range(3))
print(json.dumps({"First picture": first, "Memory trace": trace, "Warm run": warm}))
"""
MEMORY = """
import resource
import numpy as np, psutil
import kernelscope as ks

image = np.full((8192, 8192, 3), 7, np.uint8)
before = psutil.Process().memory_info().rss
out = ks.apply("grey", image, engine="cuda", variant="tuned")
peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
used, arrays = peak - before + image.nbytes, image.nbytes + out.nbytes
print(f"Peak memory of grey, with the compiler: {used / 1e6:.0f} MB for {arrays / 1e6:.0f} MB")
"""


def output_of(script, checkout):
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"KERNELSCOPE_CACHE": cache, "CUDA_VISIBLE_DEVICES": ""}
        command = [checkout / ".venv" / "bin" / "python", "-c", script]
        return subprocess.check_output(command, cwd=checkout, env=variables, text=True)


def main():
    checkouts = [Path(__file__).parents[2], *(Path(each).resolve() for each in sys.argv[1:2])]
    rounds = [[json.loads(output_of(TIMES, each)) for each in checkouts] for _ in range(ROUNDS)]
    for name in rounds[0][0]:
        own, *other = (statistics.median(e[name] for e in one) for one in zip(*rounds, strict=True))
        beside = "".join(f" | {each:.2f} s | {each / own:.1f}×" for each in other)
        print(f"| {name} | {own:.2f} s{beside} |")
    print(output_of(MEMORY, checkouts[0]), end="")


if __name__ == "__main__":
    main()
