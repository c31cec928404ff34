import numpy as np
import pytest

import kernelscope as ks
from kernelscope.engines.core.knobs import ENGINES
from kernelscope.engines.core.registry import registry
from support import expected, picture


def test_the_reference_is_the_definition():
    pixels = np.array([[[200, 100, 50], [255, 0, 0], [255, 255, 255], [1, 1, 0]]], np.uint8)
    assert expected("grey", pixels).tolist() == [[124, 76, 255, 0]]
    assert expected("grey", np.full((1, 1, 3), (1000, 2000, 3000), np.uint16)) == 1810
    assert expected("grey", np.float32([[[1, 0.5, 0]]])) == np.float32(0.595)


@pytest.mark.parametrize("engine", ["serial", "multicore"])
def test_tuned_is_exact_for_every_8_bit_colour(engine):
    colours = np.moveaxis(np.indices((256, 256, 256), np.uint8), 0, -1).reshape(4096, 4096, 3)
    assert np.array_equal(ks.apply("grey", colours, engine=engine), expected("grey", colours))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_tuned_is_exact_over_the_whole_range(engine, dtype):
    largest = np.iinfo(dtype).max
    image = np.random.default_rng(0).integers(0, largest, (301, 203, 3), dtype, endpoint=True)
    image[0] = largest
    assert np.array_equal(ks.apply("grey", image, engine=engine), expected("grey", image))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_grey_input_comes_back_unchanged(engine):
    image = picture((9, 11))
    for variant in registry.ladder("grey", engine):
        assert np.array_equal(ks.apply("grey", image, engine=engine, variant=variant.name), image)


def test_the_verdict_counts_the_pixels_that_floats_truncate_differently():
    image = picture((64, 64, 3))
    result = ks.run("grey", image, variant="float-planar")
    differing = np.count_nonzero(result.output != expected("grey", image))
    assert differing > 0
    assert result.status == "ok"
    assert result.message == f"{differing} of 4,096 pixels differ, by at most 1 level"


def test_nan_stays_in_its_own_pixel():
    image = picture((8, 8, 3), np.float32)
    image[2, 3, 1], image[4, 4, 0] = np.nan, np.inf
    result = ks.run("grey", image)
    assert result.status == "ok"
    assert np.argwhere(~np.isfinite(result.output)).tolist() == [[2, 3], [4, 4]]
