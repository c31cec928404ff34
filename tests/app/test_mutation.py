"""Proves the checker: right outputs of every filter are damaged, and each must be caught."""

import zlib

import numpy as np
import pytest
import scipy.fft
from hypothesis import given
from hypothesis import strategies as st

import kernelscope as ks
from kernelscope.engines.core.image import SAMPLE_TYPES, Image, full_scale
from kernelscope.engines.core.registry import registry
from kernelscope.engines.user.filter import Outline, filter_of
from kernelscope.io.samples import load_sample
from kernelscope.measure import checking, poison
from support import expected, picture

SIDE = 128
PARAMETERS = {"nlm": {"window": 5, "patch": 3}, "dnlm": {"window": 5, "patch": 3}}
BUILT_IN = [name for name, each in registry.filters.items() if each.built_in]


def inputs_of(name, kind, seed=0):
    """As the filter's variants get them."""
    if kind == "photograph":
        corner = 100 + 20 * seed
        arrays = [load_sample("coffee").pixels[corner : corner + SIDE, 200 : 200 + SIDE]]
    else:
        arrays = [picture((SIDE, SIDE, 3), np.float32 if kind == "outlier" else kind, seed)]
    if kind == "outlier":
        arrays[0][5, 5] = 1e5
    definition = registry.find_filter(name)
    arrays += [picture(arrays[0].shape, arrays[0].dtype, seed + n) for n in (7, 8)]
    images = map(Image.from_array, arrays[: max(definition.input_counts)])
    return [each.pixels for each in definition.accept(list(images))]


def right_output(name, inputs):
    return expected(name, *inputs, **PARAMETERS.get(name, {}))


def verdict(name, inputs, output, right):
    definition = registry.find_filter(name)
    axes = checking.axes_of(definition, inputs, right, None, is_stack=False)
    return checking.judge(definition, inputs, output, right, axes)


def nudged(values, typical):
    """By a few levels, or a twentieth of themselves and of a typical value. Labels swap sides."""
    if values.dtype == np.int32:
        return np.where(values == 0, 10**6, 0).astype(np.int32)
    if values.dtype.kind == "u":
        step = int(full_scale(values.dtype) / 100)
        return np.where(values > step, values - step, values + step)
    return values + (abs(values) + typical) / 20


def one_pixel(planes, generator):
    at = (..., *map(generator.integers, planes.shape[-2:]))
    planes[at] = nudged(planes[at], np.median(abs(planes)))


def seam(planes, _generator):
    rows = slice(3, None, max(4, planes.shape[-2] // 4))
    planes[..., rows, :] = np.roll(planes, 1, -2)[..., rows, :]


def border(planes, _generator):
    planes[..., -1, :] = planes[..., -2, :]
    planes[..., :, -1] = planes[..., :, -2]


def transposition(planes, _generator):
    planes[...] = planes.swapaxes(-1, -2).reshape(planes.shape).copy()


def shift(planes, _generator):
    planes[...] = np.roll(planes, 1, -1)


def lost_column(planes, generator):
    planes[..., generator.choice(np.flatnonzero(planes.reshape(-1, planes.shape[-1]).any(0)))] = 0


def unwritten(planes, _generator):
    poison.poison(marked := np.empty(planes.shape, planes.dtype), poison.FIRST_POISON)
    planes[..., 2:6, 2:6] = marked[..., 2:6, 2:6]


@pytest.mark.parametrize("kind", [*SAMPLE_TYPES, "photograph", "outlier"], ids=str)
@pytest.mark.parametrize("name", [each for each in BUILT_IN if each != "histogram"])
def test_every_damage_to_a_right_output_is_caught(name, kind):
    inputs = inputs_of(name, kind)
    if (name, kind) == ("label", "outlier"):
        inputs = inputs_of(name, np.float32)  # The outlier alone would be over the threshold.
    right = right_output(name, inputs)
    assert verdict(name, inputs, right.copy(), right).right
    assert not verdict(name, inputs, right_output(name, inputs_of(name, kind, 1)), right).right
    generator = np.random.default_rng(zlib.crc32(f"{name} {kind}".encode()))
    for damage in (*[one_pixel] * 20, seam, border, transposition, shift, lost_column, unwritten):
        output = right.copy()
        is_colour = output.ndim == 3 and not registry.find_filter(name).maps
        damage(np.moveaxis(output, 2, 0) if is_colour else output, generator)
        assert not verdict(name, inputs, output, right).right, damage.__name__


@pytest.mark.parametrize("dtype", SAMPLE_TYPES, ids=str)
def test_one_count_moved_in_a_histogram_is_caught(dtype):
    right = right_output("histogram", inputs := inputs_of("histogram", dtype))
    assert verdict("histogram", inputs, right.copy(), right).right
    for place in range(0, 255, 17):
        output = right.copy()
        output[place : place + 2] += 1, -1
        assert not verdict("histogram", inputs, output, right).right


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8"])
@given(data=st.data())
def test_damage_of_any_value_is_wrong_in_a_users_filter(dtype, data):
    definition = filter_of(Outline("own", "", (), ("image",), False, None))
    right = np.zeros((3, 4), dtype)
    right[0, 0] = 100
    if right.dtype.kind == "f":
        values = st.sampled_from([np.nan, np.inf, -np.inf, np.finfo(dtype).min, 0.02])
    else:
        values = st.sampled_from([np.iinfo(dtype).max, np.iinfo(dtype).min or 2, 1])
    output = right.copy()
    output[data.draw(st.integers(1, 2)), data.draw(st.integers(0, 3))] = data.draw(values)
    assert not definition.compare(output, right, [right]).right


def test_a_large_value_hides_no_error_in_a_users_filter():
    definition, image = (
        filter_of(Outline("own", "", (), ("image",), False, None)),
        picture((64, 64), "f4"),
    )
    marked, ratio = image.copy(), 1 / (image + 1).astype(np.float64)
    marked[:40], ratio[0, 0] = -9999, 1e12
    faint = 1e-60 * (1 + image.astype(np.float64))
    for source, right in (marked, marked), (image, ratio), (image, faint):
        output = right.copy()
        output[50:] *= 0.9
        assert not definition.compare(output, right, [source]).right


def spectra():
    generator, (rows, cols) = np.random.default_rng(0), np.indices((256, 256))
    yield load_sample("camera").pixels
    yield 30000 + 100 * generator.standard_normal((1024, 1024))
    yield 3e4 * np.sin(2 * np.pi * (37 * cols + 5 * rows) / 256) + generator.normal(
        0, 100, cols.shape
    )
    yield 30000 + 5 * generator.standard_normal((256, 256))
    yield 1000 + generator.random((1, 2**16))


@pytest.mark.parametrize("image", [*spectra()], ids=["photo", "dc", "peak", "faint", "line"])
def test_a_large_frequency_hides_no_other_and_numpys_own_fft_passes(image):
    inputs = [image.astype(np.float32)]
    right = expected("fft", *inputs)
    for transform in np.fft.rfft2, scipy.fft.rfft2:
        assert verdict("fft", inputs, transform(inputs[0]), right).right
    largest_only = np.where(abs(right) > abs(right).max() / 2, right, 0)
    without_last = np.hstack([right[:, :-3], 0 * right[:, -3:]])
    without_first = right.copy()
    without_first[1:, 0] = without_first[0, 1:9] = 0
    for output in largest_only, without_last, without_first:
        assert not verdict("fft", inputs, output, right).right


def test_blas_passes_where_the_terms_cancel_and_a_large_element_hides_no_other():
    generator = np.random.default_rng(0)
    basis = np.linalg.qr(generator.standard_normal((256, 256)))[0].astype(np.float32)
    large = generator.random((64, 64), np.float32)
    large[20:] *= 1e6
    for left, right in (basis[:128], basis[128:].T.copy()), (large, large.T.copy()):
        product = expected("matmul", left, right)
        assert verdict("matmul", [left, right], left @ right, product).right
        product_with_error = product.copy()
        product_with_error[10, 12] += 0.01
        assert not verdict("matmul", [left, right], product_with_error, product).right


@pytest.mark.parametrize("region", [np.s_[20, 20], np.s_[:30, :25]], ids=["pixel", "region"])
@pytest.mark.parametrize("name", ["nlm", "dnlm"])
def test_a_no_data_marker_spoils_no_variant_and_hides_no_error(name, region):
    image = picture((40, 44), np.float32)
    image[region] = np.finfo(np.float32).min
    right = right_output(name, [image])
    for each in (v for e in ("multicore", "cuda") for v in registry.ladder(name, e)):
        output = ks.apply(name, image, engine=each.engine, variant=each.name, **PARAMETERS[name])
        found = verdict(name, [image], output, right)
        assert found.right != each.pitfall, (each.engine, each.name, found.message)
    output = right.copy()
    output[35, 35] += 0.01
    assert not verdict(name, [image], output, right).right
