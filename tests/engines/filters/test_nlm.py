"""`nlm` and `dnlm`, whose kernels are shared."""

import numpy as np
import pytest
from scipy import signal
from skimage import data, metrics

import kernelscope as ks
from kernelscope.engines.core.knobs import ENGINES
from kernelscope.engines.core.registry import registry
from kernelscope.io.samples import load_sample
from kernelscope.workflows.benchmark import FIXED_ALLOWANCE, peak_allocation
from support import assert_right, expected, picture


def brute_force(image, values, window, patch, sigma):
    radius, half = window // 2, patch // 2
    margin = radius + half
    widths = (margin, margin), (margin, margin), (0, 0)
    guide, values = (
        np.pad(np.atleast_3d(a).astype(float), widths, "symmetric") for a in (image, values)
    )
    out = np.zeros(np.atleast_3d(image).shape)
    for row, col in np.ndindex(image.shape[:2]):
        own = guide[row + radius :, col + radius :][:patch, :patch]
        total = weights = 0
        for down, across in np.ndindex(window, window):
            other = guide[row + down :, col + across :][:patch, :patch]
            weight = np.exp(-((own - other) ** 2).mean(axis=2).sum() / (2 * sigma**2))
            total += weight * values[row + down + half, col + across + half]
            weights += weight
        out[row, col] = total / weights
    return out.reshape(image.shape)


@pytest.mark.parametrize("shape", [(7, 9), (6, 5, 3), (2, 1)])
def test_the_nlm_reference_is_the_definition(shape):
    image = picture(shape, np.float32)
    right = brute_force(image, image, 5, 3, 0.2)
    assert expected("nlm", image, window=5, patch=3, sigma=0.2) == pytest.approx(right, abs=1e-6)
    levels = (image * 255).astype(np.uint8)
    right = np.rint(255 * brute_force(levels / 255, levels / 255, 5, 3, 0.2))
    assert np.array_equal(expected("nlm", levels, window=5, patch=3, sigma=0.2), right)


@pytest.mark.parametrize("shape", [(11, 13), (10, 12, 3)])
def test_the_dnlm_reference_is_the_definition(shape):
    image, width = picture(shape, np.float32), 1.3
    squared = np.add.outer(*[np.arange(-2, 3) ** 2] * 2)
    gaussian = np.exp(-squared / (2 * width**2))
    h = gaussian / gaussian.sum() * (squared - 2 * width**2) / width**4
    planes = np.moveaxis(np.atleast_3d(image), 2, 0)
    edges = np.dstack([signal.convolve2d(p, -(h - h.mean()), "same", "symm") for p in planes])
    sharpened = image + 0.7 * image.max() / abs(edges).max() * edges.reshape(shape)
    got = expected(
        "dnlm", image, window=5, patch=3, sigma=0.2, sharpen=0.7, log_size=5, log_sigma=width
    )
    assert got == pytest.approx(brute_force(image, sharpened, 5, 3, 0.2), abs=1e-6)


@pytest.mark.parametrize("name", ["nlm", "dnlm"])
def test_a_tile_of_the_reference_is_that_part_of_the_whole(name):
    image, definition = picture((30, 40, 3)), registry.find_filter(name)
    tile = slice(17, 30), slice(3, 11)
    part = definition.reference(image, **{p.keyword: p.default for p in definition.parameters})
    assert np.array_equal(part(tile), expected(name, image)[tile])


@pytest.mark.parametrize("engine", ENGINES)
def test_dnlm_without_sharpening_is_nlm(engine):
    image, values = picture((20, 30)), {"engine": engine, "window": 7, "patch": 3}
    assert np.array_equal(
        ks.apply("dnlm", image, sharpen=0, **values), ks.apply("nlm", image, **values)
    )


def test_it_denoises_the_sample():
    noisy, clean = load_sample("noisy-camera").pixels, data.camera()
    before, after = (
        metrics.peak_signal_noise_ratio(clean, a) for a in (noisy, ks.apply("nlm", noisy))
    )
    assert after > before + 3


def hard_images():
    calm = np.random.default_rng(1).normal(0.5, 0.002, (150, 24))
    calm[:12] = np.random.default_rng(2).integers(0, 2, (12, 24))
    faint = np.full((12, 12), 60000, np.uint16)
    faint[5, 5] += 1
    return {
        "calm below a storm": (calm.astype(np.float32), 0.005),
        "16-bit calm below a storm": ((calm * 65535).astype(np.uint16), 0.005),
        "calm beside a storm": (np.tile(calm.T, 4).astype(np.float32), 0.02),
        "large floats": (picture((20, 20), np.float32) * 60000, 0.3),
        "negative floats": (picture((20, 20), np.float32) * 200 - 100, 40),
        "constant": (np.full((9, 9), 0.7, np.float32), 0.3),
        "black": (np.zeros((9, 9), np.float32), 0.3),
        "white": (np.full((9, 9), 255, np.uint8), 0.3),
        "one faint dot": (faint, 0.3),
        "least sigma": (picture((20, 20)), 1e-6),
        "greatest sigma": (picture((20, 20), np.uint16), 1e9),
    }


@pytest.mark.parametrize("engine", ["serial", "cuda"])
@pytest.mark.parametrize("name", ["nlm", "dnlm"])
@pytest.mark.parametrize("case", hard_images())
def test_tuned_keeps_its_precision(engine, name, case):
    image, sigma = hard_images()[case]
    assert_right(name, image, engine=engine, window=9, sigma=sigma)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("window", "patch"), [(1, 1), (101, 1), (1, 51), (61, 31)])
def test_extreme_windows_and_patches(engine, window, patch):
    assert_right("nlm", picture((5, 7, 3)), engine=engine, window=window, patch=patch)


@pytest.mark.parametrize("name", ["nlm", "dnlm"])
def test_nan_is_refused_and_counted(name):
    image = picture((8, 8), np.float32)
    image[0, :3] = np.nan, np.inf, -np.inf
    with pytest.raises(ks.InputError, match="3 NaN or infinite samples"):
        ks.apply(name, image)


@pytest.mark.parametrize("name", ["nlm", "dnlm"])
def test_tuned_memory_does_not_grow_with_the_image(name):
    image = np.tile(picture((100, 100)), (30, 30))
    out = ks.apply(name, image, window=3)
    assert (
        100_000
        < peak_allocation(lambda: ks.apply(name, image, window=3, threads=2, out=out))
        < FIXED_ALLOWANCE / 4
    )
