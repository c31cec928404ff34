import numpy as np
import pytest

import kernelscope as ks
from kernelscope.engines.core.knobs import ENGINES
from kernelscope.engines.core.registry import registry


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("rows", "depth", "cols"), [(1, 1, 1), (7, 300, 33), (200, 5, 65), (130, 17, 68)]
)
def test_every_variant_multiplies_two_matrices(engine, rows, depth, cols):
    generator = np.random.default_rng(0)
    left, right = generator.integers(0, 9, (rows, depth)), generator.integers(0, 9, (depth, cols))
    for variant in registry.ladder("matmul", engine):
        out = ks.apply("matmul", left, right, engine=engine, variant=variant.name)
        assert np.array_equal(out, left @ right), variant.name


def test_two_matrices_of_other_shapes_are_estimated_and_checked():
    result = ks.run("matmul", np.ones((90, 40), np.float32), np.ones((40, 200), np.float32))
    assert (result.status, result.output.shape, result.output[0, 0]) == ("ok", (90, 200), 40)


def test_one_input_is_multiplied_by_its_transpose():
    assert ks.apply("matmul", [[1, 2], [3, 4]]).tolist() == [[5, 11], [11, 25]]


def test_sizes_that_do_not_fit_are_refused():
    with pytest.raises(ks.InputError, match="has 5 columns, but input 2 has 2 rows"):
        ks.apply("matmul", np.ones((2, 5)), np.ones((2, 5)))


def test_a_small_error_in_large_sums_comes_with_its_tolerance():
    right = np.float32([[6e6, 0]])
    inputs = [np.float32([[1]]), right]
    verdict = registry.find_filter("matmul").compare(right + np.float32([68, 0]), right, inputs)
    assert verdict.message == "1 of 2 elements differs, by at most 68 (600 allowed)"
