import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelscope as ks
from kernelscope.engines.core.image import SAMPLE_TYPES
from kernelscope.engines.core.knobs import ENGINES
from kernelscope.engines.core.registry import registry
from kernelscope.io.samples import load_sample
from kernelscope.io.write import write_image
from support import assert_right, expected, picture


@pytest.mark.parametrize("normalise", [False, True])
def test_the_reference_is_the_brute_force_sum(normalise):
    volume = picture((4, 6, 7))
    places = np.indices(volume.shape).reshape(3, -1).T / (1.5, 4, 4)
    weights = np.exp(-abs(places[:, np.newaxis] - places).sum(axis=2))
    right = weights @ volume.ravel() / (weights.sum(axis=1) if normalise else 1)
    got = expected("smooth", volume, horizontal=4, vertical=1.5, normalise=normalise)
    assert got.ravel() == pytest.approx(right, rel=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("normalise", [False, True])
def test_every_variant_on_a_volume(engine, normalise):
    volume = picture((5, 6, 9))
    for variant in registry.ladder("smooth", engine):
        assert_right("smooth", volume, engine=engine, variant=variant.name, normalise=normalise)


@pytest.mark.parametrize("engine", ENGINES)
@given(
    shape=st.tuples(st.integers(1, 12), st.integers(1, 18), st.sampled_from([1, 7, 8, 33, 70])),
    dtype=st.sampled_from(SAMPLE_TYPES),
    horizontal=st.sampled_from([0.05, 2, 300]),
    vertical=st.sampled_from([0.05, 2, 300]),
    normalise=st.booleans(),
)
def test_tuned_on_any_volume(engine, shape, dtype, **parameters):
    assert_right("smooth", picture(shape, dtype), engine=engine, **parameters)


def test_at_real_size_tuned_runs_whole_and_direct_on_a_crop():
    volume = load_sample("large-spheres").pixels
    tuned, direct = (ks.run("smooth", volume, variant=name) for name in ("tuned", "direct"))
    assert (tuned.status, tuned.crop, direct.status) == ("ok", None, "ok")
    terms = (volume.size / direct.output.size) ** 2
    assert direct.estimated_ms == pytest.approx(direct.median_ms * terms)


def test_a_volume_saves_as_pages_and_never_as_one_picture(tmp_path):
    volume = picture((4, 5, 6), np.float32)
    write_image(tmp_path / "out.tif", volume, is_stack=True)
    assert np.array_equal(ks.load(tmp_path / "out.tif"), volume)
    with pytest.raises(ks.InputError, match="all but one page"):
        write_image(tmp_path / "out.png", volume, is_stack=True)
