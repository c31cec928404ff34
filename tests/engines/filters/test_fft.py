import numpy as np
import pytest

import kernelscope as ks
from kernelscope.engines.core.knobs import ENGINES
from kernelscope.engines.filters.fft.definition import whole_spectrum
from support import assert_right, expected, picture


def test_the_reference_is_the_definition_on_the_padded_input():
    image = picture((3, 7))
    down, across = (np.exp(-2j * np.pi * np.outer(range(n), range(n)) / n) for n in (4, 8))
    right = down[:, :3] @ image @ across[:7]
    assert expected("fft", image) == pytest.approx(right[:, :5], abs=1e-3)
    assert whole_spectrum(expected("fft", image)) == pytest.approx(np.fft.fftshift(right), abs=1e-3)
    assert ks.run("fft", image).notes == ["Padded with zeros to 8×4."]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "shape",
    [*((1, 2**bits) for bits in (1, 2, 9, 15)), (2, 2), (8192, 2), (2, 8192), (64, 128), (2048, 8)],
)
def test_tuned_on_signals_without_a_mean_to_hide_behind(engine, shape):
    image = np.random.default_rng(0).standard_normal(shape, np.float32)
    assert_right("fft", image, engine=engine)


def test_chunked_is_wrong_as_soon_as_there_are_two_pieces():
    results = [ks.run("fft", picture((1, 256)), variant="chunked", threads=n) for n in (1, 2)]
    assert [each.status for each in results] == ["ok", "wrong"]
