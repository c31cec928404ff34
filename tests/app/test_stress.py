"""What Stress tries besides sizes and knobs."""

import numpy as np
import pytest

import kernelscope as ks
from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.image import SAMPLE_TYPES, Image
from kernelscope.engines.core.registry import registry
from kernelscope.engines.cuda.gpu_specs import NoGpu
from kernelscope.engines.cuda.numba_cuda_compat import INSTALLED, find_gpu
from kernelscope.workflows.kernel_files import template
from kernelscope.workflows.stress import SPECIAL_SHAPE
from kernelscope.workflows.stress_inputs import plain_inputs, special_inputs
from support import picture, verdict_on

pytestmark = pytest.mark.usefixtures("own_catalogue")
KERNELS = """
import numpy as np
from numba import njit
import kernelscope as ks
from scipy import ndimage

@ks.variant("matmul", engine="serial")
def ignores_right(left, right, out): out[:] = left @ left.T

@ks.variant("matmul", engine="serial")
def transposed(left, right, out): out.flat = (left @ right).T

@ks.variant("frame-sums", engine="serial")
def shifts_its_own(current, first, second, out):
    ks.apply("frame-sums", current, out=out)

@ks.filter("fill-nan")
def fill_nan(image): return np.where(np.isnan(image), 0, image)

@ks.variant("fill-nan", engine="serial")
@njit(fastmath=True)
def drops_the_test(image, out):
    for at in range(image.size):
        out.flat[at] = 0 if np.isnan(image.flat[at]) else image.flat[at]

@ks.variant("fill-nan", engine="serial")
def clips(image, out): out[:] = np.maximum(np.where(np.isnan(image), 0, image), 0)

@ks.variant("fill-nan", engine="serial")
def fails_on_the_file(image, out):
    out[:] = np.where(np.isnan(image), 0, image) + (image.shape == (23, 29))

@ks.filter("mean")
def mean(image): return ndimage.uniform_filter1d(image, 3, mode="nearest")

@ks.variant("mean", engine="serial")
def three_terms(image, out):
    wide = np.pad(image.astype(float), [(0, 0), (1, 1)], "edge")
    out[:] = (wide[:, :-2] + wide[:, 1:-1] + wide[:, 2:]) / 3

@ks.filter("median")
def median(image): return ndimage.median_filter(image, 3, mode="nearest")

@ks.variant("median", engine="serial")
def by_sorting(image, out):
    squares = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "edge"), (3, 3))
    out[:] = np.sort(squares.reshape(*image.shape, 9))[..., 4]

@ks.filter("edges")
def edges(image): return ndimage.correlate1d(image.astype(float), [0.3, -0.7, 0.4], mode="nearest")

@ks.variant("edges", engine="serial")
def in_float32(image, out):
    wide = np.pad(image, [(0, 0), (1, 1)], "edge")
    out[:] = 0.3 * wide[:, :-2] - 0.7 * wide[:, 1:-1] + 0.4 * wide[:, 2:]
"""


@pytest.fixture
def check(command, tmp_path):
    (tmp_path / "mine.py").write_text(KERNELS)
    np.save(tmp_path / "floats.npy", picture((23, 29), np.float32))

    def ran(case):
        status, text, _ = command(f"check {case} floats.npy --kernels mine.py -o failing.npy")
        return status, " ".join(text.split())

    return ran


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ("matmul --variant ignores_right", "saved as failing.npy and failing_2.npy"),
        ("matmul --variant transposed", "float grey and"),
        ("frame-sums --variant shifts_its_own", "failing_3.npy"),
        ("fill-nan --variant drops_the_test", "with NaN"),
        ("fill-nan --variant clips", "with negative values"),
        ("fill-nan --variant fails_on_the_file", "fails on floats.npy"),
    ],
)
def test_stress_tries_every_count_of_inputs_special_values_and_the_file(check, case, said):
    status, text = check(case)
    assert said in text
    assert status == 1


def test_a_filter_that_spreads_nan_is_not_held_to_how_far(check):
    status, text = check("mean --variant three_terms")
    assert "in 2 more the reference had no answer (it spreads NaN or infinity)" in text
    assert status == 0


@pytest.mark.parametrize("case", ["median --variant by_sorting", "edges --variant in_float32"])
def test_stress_passes_a_kernel_that_differs_only_where_nothing_is_defined(check, case):
    status, text = check(case)
    assert status == 0, text


@pytest.mark.skipif(not (INSTALLED and isinstance(find_gpu(), NoGpu)), reason="a GPU has a clock")
def test_stress_fails_where_it_checked_nothing(command, tmp_path):
    (tmp_path / "mine.cu").write_text(template("cuda.cu").replace("grey = 0", "grey = clock()"))
    status, text, _ = command("check grey --kernels mine.cu --variant my_c_grey")
    assert (status, "nothing was checked" in text) == (1, True)


@pytest.mark.parametrize("dtype", SAMPLE_TYPES, ids=str)
@pytest.mark.parametrize(
    "variant",
    [v for v in registry.all_variants() if v.name in ("tuned", "library") and v.engine != "serial"],
    ids=lambda each: f"{each.filter}-{each.engine}-{each.name}",
)
def test_our_own_variants_are_right_on_special_values(variant, dtype):
    definition, like = registry.find_filter(variant.filter), picture((4, 4, 3), dtype)
    parameters = {"window": 5} if "nlm" in variant.filter else {}
    count = max(definition.input_counts)
    tried = 0
    for kind, images in special_inputs(
        plain_inputs(definition, [Image(like)], SPECIAL_SHAPE, count)
    ):
        arrays = [each.pixels for each in images]
        try:
            with np.errstate(all="ignore"):
                out = ks.apply(
                    variant.filter,
                    *arrays,
                    engine=variant.engine,
                    variant=variant.name,
                    **parameters,
                )
        except InputError:
            continue
        tried += 1
        verdict = verdict_on(out, variant.filter, *arrays, **parameters)
        assert verdict.right, (kind, verdict.message)
    assert tried >= 3
