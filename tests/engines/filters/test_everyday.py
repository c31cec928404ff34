"""`blur`, `sobel`, `median` and `histogram`, held to SciPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import kernelscope as ks
from kernelscope.engines.core.image import SAMPLE_TYPES, full_scale
from kernelscope.engines.core.registry import registry
from support import assert_right, expected, picture, trace_of, verdict_on

SHAPES = (1, 1), (2, 3), (1, 150), (150, 1), (131, 5, 3), (19, 67), (35, 301, 3)
LARGEST = np.finfo(np.float32).max
types = pytest.mark.parametrize("dtype", SAMPLE_TYPES, ids=str)


def noise(shape, dtype, seed=0):
    """Values over the type's whole range, with its ends."""
    values = np.random.default_rng(seed).uniform(-0.1, 1.1, shape).clip(0, 1)
    return (values * full_scale(np.dtype(dtype))).astype(dtype)


def outputs(name, image, engines=("multicore", "cuda"), **parameters):
    """The reference's output, then each tuned variant's."""
    yield expected(name, image, **parameters)
    for engine in engines:
        yield ks.apply(name, image, engine=engine, **parameters)


def assert_blurs_as_scipy(image, sigma, engines):
    radius = math.ceil(3 * sigma)
    right = ndimage.gaussian_filter(image.astype(float), sigma, radius=radius, axes=(0, 1))
    is_float = image.dtype.kind == "f"
    for output in outputs("blur", image, engines, sigma=sigma):
        error = abs(output - (right if is_float else np.rint(right))).max()
        assert output.dtype == image.dtype
        assert error <= (1e-5 * abs(image).max() if is_float else 1), image.shape


@types
@pytest.mark.parametrize("sigma", [0.3, 2.0])
def test_blur_is_scipys(dtype, sigma):
    for shape in SHAPES:
        assert_blurs_as_scipy(noise(shape, dtype), sigma, ["multicore", "cuda"])


@given(
    shape=st.sampled_from(SHAPES),
    dtype=st.sampled_from(SAMPLE_TYPES),
    sigma=st.floats(0.3, 50) | st.floats(15, 17),
)
def test_blur_is_scipys_however_far_it_reaches(shape, dtype, sigma):
    assert_blurs_as_scipy(noise(shape, dtype), sigma, ["serial"])


@pytest.mark.parametrize("sigma", [0.3, 1, 3, 16, 50])
def test_blur_leaves_each_flat_level_as_it_is(sigma):
    for level in 0, 1, 127, 254, 255:
        assert (ks.apply("blur", np.full((3, 200), level, np.uint8), sigma=sigma) == level).all()


@types
def test_sobel_is_scipys(dtype):
    for shape in SHAPES:
        image = noise(shape[:2], dtype)
        right = np.hypot(*(ndimage.sobel(image.astype(float), axis) for axis in range(2)))
        for output in outputs("sobel", image):
            assert output.dtype == np.float32
            assert abs(output - right).max() <= 1e-5 * image.max(), shape


@types
@pytest.mark.parametrize("window", [3, 5, 7, 15])
def test_median_is_scipys(dtype, window):
    for shape in SHAPES:
        image, radius = noise(shape, dtype) - (dtype.type(0.5) if dtype.kind == "f" else 0), 7
        # SciPy's own mirror goes wrong where a window reaches past several copies of the image.
        padded = np.pad(image, [(radius, radius)] * 2 + [(0, 0)] * (len(shape) - 2), "symmetric")
        right = ndimage.median_filter(padded, window, axes=(0, 1))[radius:-radius, radius:-radius]
        engines = ["multicore", "cuda"] if image.size < 2000 else ["multicore"]
        for output in outputs("median", image, engines, window=window):
            assert np.array_equal(output, right), shape


@types
def test_histogram_is_scipys(dtype):
    top = full_scale(dtype) + (dtype.kind != "f")
    for shape in (*SHAPES, (700, 1001)):
        image = noise(shape[:2], dtype)
        right = ndimage.histogram(image.astype(float), 0, top, 256)
        engines = ["multicore", "cuda"] if image.size < 20_000 else ["multicore"]
        for output in outputs("histogram", image, engines):
            assert (output.dtype, output.tolist()) == (np.int32, right.tolist()), shape


def right_variants(name):
    return [each for each in registry.variants_of(name, ["multicore", "cuda"]) if not each.pitfall]


def test_the_histogram_clips_floats_and_leaves_out_nan():
    image = np.float32([[-np.inf, -1, 0, 1 / 256, 0.999, 1, LARGEST, np.inf, np.nan]] * 3)
    for each in right_variants("histogram"):
        counts = ks.apply("histogram", image, engine=each.engine, variant=each.name)
        assert {int(at): counts[at] for at in np.flatnonzero(counts)} == {0: 9, 1: 3, 255: 12}


@pytest.mark.parametrize("name", ["blur", "sobel", "median"])
def test_nan_is_refused(name):
    with pytest.raises(ks.InputError, match="has 1 NaN"):
        ks.apply(name, np.float32([[1, np.nan]]))


@pytest.mark.parametrize("window", [3, 7])
def test_median_orders_infinities(window):
    image = np.random.default_rng(0).choice(np.float32([-np.inf, -1, 0, 2, np.inf]), (9, 70))
    for engine in "multicore", "cuda":
        assert_right("median", image, engine=engine, window=window)


@pytest.mark.parametrize(("name", "extreme"), [("blur", -LARGEST), ("sobel", 1e30)])
def test_an_extreme_value_spoils_no_variant_and_hides_no_error(name, extreme):
    image = picture((30, 70), np.float32)
    image[:9, :12] = extreme
    for each in right_variants(name):
        assert_right(name, image, engine=each.engine, variant=each.name)
    output = expected(name, image)
    output[25, 60] += 0.01
    assert not verdict_on(output, name, image).right


def test_the_racy_histogram_is_traced_as_a_race():
    trace = trace_of("histogram", "cuda", "racy", picture((16, 64)))
    assert any("race" in str(each).lower() for each in trace.problems)
