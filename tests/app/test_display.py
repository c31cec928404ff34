"""Levels, colours and regions, without the window."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelscope.engines.core.image import Image
from kernelscope.viewmodel.colormaps import SIGNED_TABLE, signed_codes
from kernelscope.viewmodel.difference import Against, Counterpart
from kernelscope.viewmodel.levels import Levels, histogram_of, levels_for, to_bytes
from kernelscope.viewmodel.pyramid import INFINITY_COLOUR, NAN_COLOUR, Picture
from kernelscope.viewmodel.region import Plane, Selection, Shape, cut_out, measure
from support import picture

WHOLE = slice(None), slice(None)


def ramp(low, high, dtype, side=100):
    return np.linspace(low, high, side * side).astype(dtype).reshape(side, side)


@pytest.mark.parametrize(
    ("pixels", "levels"),
    [
        (ramp(10, 240, "u1"), (0, 255)),
        (ramp(100, 3900, "u2"), (0, 4095)),
        (ramp(30_000, 31_000, "u2"), (30_000, 31_000)),
        (ramp(0.125, 0.75, "f4"), (0, 1)),
        (ramp(-2, 6, "f4"), (-2, 6)),
        (ramp(0, 1.99, "u1"), (0, 1)),
        (np.full((3, 3), 7, "u1"), (0, 255)),
        (np.full((3, 3), -7, "f4"), (-7, 0)),
        (np.full((3, 3), np.nan, "f4"), (0, 1)),
    ],
)
def test_automatic_levels(pixels, levels):
    assert levels_for(pixels) == levels


@given(st.integers(0, 999), st.integers(1, 50), st.sampled_from([1e9, -1e30, np.nan, np.inf, 9e4]))
def test_a_few_outliers_leave_the_levels_alone(seed, count, value):
    pixels = ramp(500, 900, "f4")
    places = np.random.default_rng(seed).integers(1, pixels.size - 1, count)
    pixels.flat[places] = value * (1 + places / pixels.size)
    assert levels_for(pixels) == (500, 900)


def test_hot_pixels_in_12_bit_data_and_a_large_no_data_area_leave_the_levels_alone():
    deep, heights = ramp(0, 4000, "u2", 1000), ramp(500, 900, "f4")
    deep[::97, ::89], deep[1::97, ::89], heights[20:60] = 65_535, 4200, -9999
    assert (levels_for(deep), levels_for(heights)) == ((0, 4095), (500, 900))


def test_a_histogram_counts_every_value_within_the_levels():
    pixels = picture((50, 60))
    assert histogram_of(pixels, Levels(0, 255)).counts.sum() == pixels.size


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "f4"])
def test_levels_and_gamma(dtype):
    values = np.array([[0, 100, 125, 200, 250]], dtype)
    assert to_bytes(values, Levels(100, 200)).tolist() == [[0, 0, 64, 255, 255]]
    assert to_bytes(values, Levels(100, 200), gamma=2).tolist() == [[0, 0, 128, 255, 255]]


@pytest.mark.parametrize("shape", [(999, 999), (999, 999, 3)])
def test_nan_and_infinity_have_their_own_colours_at_every_zoom(shape):
    values = np.zeros(shape, np.float32)
    values[0, 0], values[998, 998] = np.nan, -np.inf
    shown = Picture.of(to_bytes(values, Levels(0, 1)), values)
    for level in range(len(shown.copies)):
        pixels = shown.pixels(level, WHOLE)
        assert (tuple(pixels[0, 0]), tuple(pixels[-1, -1])) == (NAN_COLOUR, INFINITY_COLOUR)
        assert np.count_nonzero(pixels.any(axis=2)) == 2


def test_a_difference_is_blue_below_and_orange_above_and_the_largest_survives_zooming_out():
    errors = np.zeros((999, 999), np.float32)
    errors[0, :2], errors[998, :2] = (-4, 1), (-1, 4)
    pixels = Picture.of(signed_codes(errors, 8), errors, None, SIGNED_TABLE, True).pixels(2, WHOLE)
    (red, _, blue), (warm, _, cold) = pixels[[0, -1], 0].tolist()
    assert (blue > 2 * red, warm > 2 * cold) == (True, True)
    assert not pixels[1:-1].any()


places = st.tuples(*[st.integers(-5, 45)] * 4)


@given(places, st.sampled_from([None, 0, 2]))
def test_a_rectangles_figures_are_numpys(ends, channel):
    output, right = picture((30, 40, 3), np.uint16), picture((30, 40, 3), np.uint16)[::-1]
    selection = Selection(Shape.RECTANGLE, *ends).within(30, 40)
    _, top, left, bottom, last = selection
    part = np.s_[top : bottom + 1, left : last + 1, slice(None) if channel is None else [channel]]
    plane = Plane(output, other=Counterpart(Against.REFERENCE, right, None))
    found, values = measure(selection, plane, channel), output[part].astype(float)
    errors = values - right[part]
    assert found[:4] == pytest.approx((values.mean(), values.std(), values.min(), values.max()))
    assert found.errors[:2] == pytest.approx((errors.mean(), np.sqrt((errors**2).mean())))
    assert abs(found.errors.largest) == abs(errors).max()
    assert [p.x for p in found.profile] == list(range(left, last + 1))
    assert [p.y for p in found.profile] == pytest.approx(values.mean(axis=(0, 2)))


def test_a_line_reads_the_pixels_under_it_and_leaves_out_nan():
    values = np.arange(100, dtype=np.float32).reshape(10, 10)
    values[5, 5] = np.nan
    found = measure(Selection(Shape.LINE, 7, 7, 4, 4), Plane(values))
    assert [p.y for p in found.profile] == pytest.approx([77, 66, np.nan, 44], nan_ok=True)
    assert found.profile[-1].x == pytest.approx(3 * 2**0.5)
    assert (found.mean, found.non_finite) == (pytest.approx(187 / 3), 1)


def test_a_crop_or_a_map_is_measured_where_it_lies_on_the_input():
    values, selection = np.arange(16.0).reshape(4, 4), Selection(Shape.RECTANGLE, 0, 0, 20, 31)
    cropped = measure(selection, Plane(values, top=19, left=30))
    assert (cropped.mean, cropped.is_partial) == (values[:2, :2].mean(), True)
    assert measure(selection, Plane(values, top=21)) is None
    assert measure(selection, Plane(values, cell=16))[:4:3] == (values[:2, :2].mean(), 5)


def test_errors_leave_out_what_was_not_checked():
    output, tiles = np.ones((8, 8), np.uint8), [np.s_[0:2, 0:2]]
    other = Counterpart(Against.REFERENCE, np.where(np.indices((8, 8))[0] < 2, 4, 99), None, tiles)
    plane = Plane(output, other=other)
    assert measure(Selection(Shape.RECTANGLE, 0, 0, 7, 7), plane).errors == (-3, 3, -3, True)
    assert measure(Selection(Shape.LINE, 5, 0, 7, 7), plane).errors is None


def test_a_rectangle_is_cut_from_every_page_and_from_the_clean_image():
    stack, other = Image(picture((3, 9, 9)), is_stack=True), Image(picture((4, 5)))
    noisy = Image(picture((9, 9)), clean=Image(picture((9, 9))[::-1]))
    selection = Selection(Shape.RECTANGLE, 1, 2, 3, 5)
    pages, part, untouched = cut_out([stack, noisy, other], selection)
    assert np.array_equal(pages.pixels, stack.pixels[:, 1:4, 2:6])
    assert np.array_equal(part.clean.pixels, noisy.clean.pixels[1:4, 2:6])
    assert untouched is other
