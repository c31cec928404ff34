"""Times the first launch beside another checkout's: `uv run python first_launch.py CHECKOUT`.

It is a benchmark, not a test. It needs a display, an idle machine, and `uv sync` in that checkout.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 5
EVENTS = "window", "multicore", "serial", "cuda"


def first_launch(checkout):
    """The seconds to the window and to each pane's picture, from an empty cache."""
    (script,) = (checkout / "tests").rglob("responsiveness.py")
    with tempfile.TemporaryDirectory() as folder:
        empty = {"KERNELSCOPE_CACHE": folder, "KERNELSCOPE_CONFIG": folder}
        command = [checkout / ".venv/bin/python", script, str(time.time())]
        printed = subprocess.check_output(command, text=True, env=os.environ | empty, cwd=folder)
    seconds = {name: float(value) for name, value in map(str.split, printed.splitlines())}
    return seconds | {"all": max(seconds.values())}


if __name__ == "__main__":
    checkouts = Path(__file__).resolve().parents[2], Path(sys.argv[1]).resolve()
    rounds = [[first_launch(each) for each in checkouts] for _ in range(ROUNDS)]
    print(f"{'':<12}{'this':>8}{'other':>8}   this / other: median, least, greatest")
    for name in *EVENTS, "all":
        this, other = (statistics.median(each[side][name] for each in rounds) for side in (0, 1))
        ratios = [ours[name] / theirs[name] for ours, theirs in rounds]
        spread = "  ".join(f"{pick(ratios):.2f}" for pick in (statistics.median, min, max))
        print(f"{name:<12}{this:>6.1f} s{other:>6.1f} s   {spread}")
