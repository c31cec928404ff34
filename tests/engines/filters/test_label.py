from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import filters, measure

import kernelscope as ks
from kernelscope.engines.core.knobs import ENGINES
from kernelscope.engines.filters.label import definition, patterns
from kernelscope.io.samples import load_sample
from kernelscope.io.write import write_image
from support import DATA, expected, picture, verdict_on


@pytest.mark.parametrize("connectivity", [4, 8])
def test_the_reference_agrees_with_scikit_image(connectivity):
    image = patterns.noise(60, 70)
    right = measure.label(image > 140, connectivity=connectivity // 4)
    assert np.array_equal(expected("label", image, threshold=140, connectivity=connectivity), right)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_otsu_agrees_with_scikit_image(dtype):
    image = picture((50, 50), dtype)
    assert definition.otsu(image) == filters.threshold_otsu(image)


@pytest.mark.parametrize("engine", ENGINES)
@given(
    rows=st.integers(1, 20),
    cols=st.sampled_from([1, 2, 15, 16, 17, 63, 64, 65, 128, 150]),
    threshold=st.sampled_from([-1, 0, 30, 100.5, 127, 220, 255, 1e9]),
    invert=st.booleans(),
    connectivity=st.sampled_from([4, 8]),
    chunk=st.sampled_from([None, 1, 3]),
)
def test_tuned_numbers_components_in_raster_order(engine, rows, cols, chunk, **parameters):
    image = patterns.noise(rows, cols)
    out = ks.apply("label", image, engine=engine, chunk=chunk, **parameters)
    assert np.array_equal(out, expected("label", image, **parameters))


@pytest.mark.parametrize("block", ["16x16", "1", "3x5", "32x1", "1x32"])
@pytest.mark.parametrize("connectivity", [4, 8])
def test_cuda_tuned_joins_runs_across_masks_and_blocks(block, connectivity):
    sparse_to_solid = patterns.noise(70, 530) + np.linspace(-90, 130, 530, dtype=np.float32)
    values = {"threshold": 127, "connectivity": connectivity}
    out = ks.apply("label", sparse_to_solid, engine="cuda", block=block, **values)
    assert np.array_equal(out, expected("label", sparse_to_solid, **values))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_dot_at_every_even_row_and_column(engine):
    assert ks.apply("label", ks.load(DATA / "awkward/dots.png"), engine=engine).max() == 65_536


def test_the_large_sample():
    result = ks.run("label", load_sample("large-blobs").pixels)
    assert (result.status, result.message, result.checked_share) == ("ok", "exact", 1)
    assert result.values == {"components": result.output.max()}


@pytest.mark.parametrize("invert", [False, True])
def test_nan_is_background_and_floats_compare_exactly(invert):
    image = np.float32([[np.nan, 0.1, np.nan, -np.inf, np.nan, np.inf]])
    out = ks.apply("label", image, threshold=0.1, invert=invert)  # float32(0.1) exceeds 0.1.
    assert out.tolist() == [[0, 0, 0, 1, 0, 0] if invert else [0, 1, 0, 0, 0, 2]]


def test_fixed_scans_passes_on_blobs_and_splits_the_serpentine():
    for sample, message in (
        ("blobs", "exact but for the numbering"),
        ("serpentine", "1 component is split"),
    ):
        image = load_sample(sample).pixels
        out = ks.apply("label", image, variant="fixed-scans")
        assert verdict_on(out, "label", image).message == message


@pytest.mark.parametrize("engine", ENGINES)
def test_until_stable_reports_its_scans(engine):
    result = ks.run("label", patterns.serpentine(30, 30, 2), engine=engine, variant="until-stable")
    assert (result.status, result.values["components"]) == ("ok", 1)
    assert result.values["scans"] > 3


def test_faults_are_told_in_the_filters_terms():
    right = np.int32([[1, 1, 0, 2, 0, 3, 0]])
    verdict = definition.compare(np.int32([[7, -5, 0, 99, 0, 99, 4]]), right, [])
    assert verdict.message == (
        "1 component is split; 1 label is shared by separate components; "
        "1 pixel is on the wrong side of the threshold"
    )


def test_a_component_has_one_colour_under_any_numbering():
    labels = expected("label", patterns.noise(30, 30), threshold=200)
    colours = definition.colours(labels)
    assert np.array_equal(colours, definition.colours(np.where(labels, 5000 - labels, 0)))
    assert np.array_equal(colours.any(axis=2), labels != 0)


def test_labels_save_as_png_only_where_they_fit(tmp_path):
    write_image(tmp_path / "few.png", np.int32([[0, 300]]))
    assert ks.load(tmp_path / "few.png").tolist() == [[0, 300]]
    with pytest.raises(ks.InputError, match=r"to 70,000: use \.tif or \.npy"):
        write_image(tmp_path / "many.png", np.int32([[0, 70_000]]))


@pytest.mark.parametrize("shape", [(2, 70_001), (3, 50_000), (131_073, 1), (429, 581), (400, 640)])
@pytest.mark.parametrize("connectivity", [4, 8])
def test_two_threads_in_one_loop_give_the_labels_that_one_does(shape, connectivity):
    noise, (rows, cols) = np.random.default_rng(0).random(shape), np.indices(shape)
    for mask in noise < 0.1, noise < 0.55, noise < 0, noise < 1, (rows + cols) % 2 == 0:
        label = partial(ks.apply, "label", mask, threshold=0, connectivity=connectivity)
        assert np.array_equal(label(threads=2), label(engine="serial"))
