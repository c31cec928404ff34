"""Shapes and magnitudes at which a tuned kernel or a tolerance could give way."""

import numpy as np
import pytest

import kernelscope as ks
from kernelscope.engines.core.tolerance import sample_errors
from kernelscope.engines.filters.label import definition as label
from kernelscope.workflows.benchmark import FIXED_ALLOWANCE, peak_allocation
from support import verdict_on


@pytest.mark.parametrize(
    ("name", "shape", "factor"),
    [
        ("smooth", (1, 2**20), 2),
        ("smooth", (9, 1, 2**17), 2),
        ("fft", (2**20, 1), 4),
        ("fft", (2**16, 8), 4),
        ("fft", (2, 2**19), 4),
        ("matmul", (2, 2**20), 2),
        ("blur", (2**20, 1), 2),
        ("blur", (1, 2**20), 2),
    ],
)
def test_tuned_is_right_and_within_its_memory_on_a_thin_input(name, shape, factor):
    image = np.random.default_rng(0).standard_normal(shape, np.float32)
    out = ks.apply(name, image)
    assert verdict_on(out, name, image).right
    extra = peak_allocation(lambda: ks.apply(name, image, out=out))
    assert extra < FIXED_ALLOWANCE + factor * (image.nbytes + out.nbytes)


@pytest.mark.parametrize("name", ["fft", "matmul", "smooth", "frame-sums"])
def test_an_answer_that_overflows_is_never_called_right(name):
    result = ks.run(name, np.full((16, 16), 1e37, np.float32))
    assert (result.status, "overflows float32" in result.message) == ("wrong", True)


def test_an_integer_error_does_not_wrap():
    assert sample_errors(np.int32([-(2**31)]), np.int32([0])) == 2**31


def test_wide_integer_frames_get_one_type():
    frame = np.full((8, 8), 300)
    assert ks.apply("frame-sums", frame, frame * 0, frame)[:, 0, 0].tolist() == [0, 19200, 0, 19200]


def test_a_component_keeps_its_colour_in_a_crop_and_colours_vary_at_any_width():
    labels = np.zeros((251, 502), np.int32)
    labels[::4, 10:20] = np.arange(1, 64)[:, np.newaxis]
    whole = label.colours(labels)
    assert len(np.unique(whole[::4, 10], axis=0)) > 40
    assert np.array_equal(label.colours(labels[7:50, 5:60], (7, 5)), whole[7:50, 5:60])
