"""Measures how far a comparison can be trusted: `uv run python tests/benchmarks/clock.py [TRIES]`.

It is a benchmark, not a test. Each try is a whole comparison, made as the window makes it.
"""

import sys
from collections import Counter
from dataclasses import replace

from kernelscope.case import Case, Inputs
from kernelscope.cli.common import finish
from kernelscope.engines.core.image import Image
from kernelscope.engines.core.registry import registry
from kernelscope.io.samples import load_sample
from kernelscope.measure.timing import Comparison
from kernelscope.result import speedup
from kernelscope.scheduler.session import Session


def case_on(rows):
    definition, image = registry.find_filter("nlm"), load_sample("noisy-camera").pixels
    inputs = Inputs.of(definition, [Image(image[:rows, :256].copy())])
    return Case.of(
        registry.find_variant("nlm", "serial", "tuned"), inputs, {"window": 7, "patch": 3}
    )


def measure(tries):
    usual, larger, ratios = case_on(200), case_on(240), []
    with_itself, with_larger = Counter(), Counter()
    with Session() as session:
        for attempt in range(tries):
            cases = [
                replace(each, trial=3 * attempt + n)
                for n, each in enumerate((usual, usual, larger))
            ]
            first, again, longer = (each.result for each in finish(session, cases))
            gain = speedup(first, longer)
            with_itself[speedup(first, again).comparison.value] += 1
            is_different = gain.comparison is Comparison.DIFFERENT
            direction = "slower" if gain.ratio > 1 else "faster"
            with_larger[direction if is_different else gain.comparison.value] += 1
            ratios.append(gain.ratio)
    for name, answers in ("itself", with_itself), ("20% more rows", with_larger):
        counts = ", ".join(f"{answer} in {count}" for answer, count in answers.most_common())
        print(f"Against {name}, of {tries} tries: {counts}")
    print(f"The median of those ratios: {sorted(ratios)[tries // 2]:.3f}")


if __name__ == "__main__":
    measure(int(sys.argv[1]) if sys.argv[1:] else 100)
