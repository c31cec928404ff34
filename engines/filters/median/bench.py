"""`median` against OpenCV and kornia-rs, whose borders differ but cost the same."""

from functools import partial

import cv2

from kernelscope.engines.core.benchmark import Benchmark, Peer, kornia_peer


def _benchmark(window: int) -> Benchmark:
    return Benchmark(
        title=f"1920×1080 grey, {window}×{window}",
        inputs=lambda sample: (cv2.resize(sample, (1920, 1080)),),
        parameters={"window": window},
        peers=(
            Peer(
                "cv2.medianBlur",
                lambda image, out, _threads: partial(cv2.medianBlur, image, window, out),
                1.3,
            ),
            kornia_peer("median_blur", window, takes_out=True),
        ),
    )


BENCHMARKS = (_benchmark(3), _benchmark(5))
