"""OpenCV under the `threads` knob, for the `library` variants."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def opencv_on(threads: int) -> Iterator[Any]:
    import cv2

    usual = cv2.getNumThreads()
    cv2.setNumThreads(threads)
    try:
        yield cv2
    finally:
        cv2.setNumThreads(usual)
