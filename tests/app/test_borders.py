"""A border that is not judged, from a filter or from the caller."""

from dataclasses import replace

import numpy as np
import pytest

import kernelscope as ks
from kernelscope.engines.core.errors import InputError
from kernelscope.engines.core.image import Image
from kernelscope.engines.core.registry import registry
from kernelscope.io.samples import load_sample
from kernelscope.measure.crop import centred, extent
from kernelscope.scheduler.workflow import run_in_process
from kernelscope.shared_array import SharedArray
from kernelscope.worker import tasks, verify
from kernelscope.workflows.stress import Stress
from support import case_of, picture

pytestmark = pytest.mark.usefixtures("own_catalogue")
IMAGE = picture((24, 40))


@pytest.fixture(autouse=True)
def variants(own_catalogue):
    @ks.variant("copy", engine="serial")
    def inner(image, out):
        out[2:-2, 2:-2] = image[2:-2, 2:-2]

    @ks.variant("copy", engine="serial")
    def noisy_edge(image, out):
        out[...] = np.random.default_rng().integers(0, 255, out.shape)
        inner(image, out)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("name", ["inner", "noisy_edge"])
def test_exactly_the_border_is_ignored(name, dtype):
    image = picture((24, 40, 3), dtype)
    result = ks.run("copy", image, variant=name, ignore_border=2)
    assert (result.status, result.message) == ("ok", "exact; a border of 2 pixels was ignored")
    assert result.samples > 1
    assert "race" not in [each["id"] for each in result.findings]
    narrower = ks.run("copy", image, variant=name, ignore_border=1)
    assert narrower.status == "wrong"
    assert narrower.message.endswith("a border of 1 pixel was ignored")


def test_a_border_that_leaves_nothing_is_never_right():
    result = ks.run("copy", IMAGE, variant="inner", ignore_border=12)
    assert result.status == "skipped"
    assert result.message == "a border of 12 pixels leaves nothing of a 40×24 output to judge"
    case = replace(case_of("copy", "serial", "inner", IMAGE), border=12)
    assert not verify.verify(case, [IMAGE], IMAGE).right
    assert run_in_process(Stress(case, [Image(IMAGE)], {})).status == "skipped"


def test_a_cached_answer_is_still_caught():
    @ks.variant("copy", engine="serial")
    def cached(image, out):
        out[1:-1, 1:-1] = IMAGE[1:-1, 1:-1]

    assert "earlier answer" in ks.run("copy", IMAGE, variant="cached", ignore_border=1).message


def test_stress_ignores_the_border_and_counts_only_what_it_judged():
    case = case_of("copy", "serial", "inner", IMAGE)
    outcome = run_in_process(Stress(replace(case, border=2), [Image(IMAGE)], {}))
    assert (outcome.status, outcome.trials) == ("ok", 14), outcome.message
    assert "was ignored; in 9 more the border left nothing to judge" in outcome.message
    assert run_in_process(Stress(replace(case, border=1), [Image(IMAGE)], {})).status == "wrong"


def test_what_the_reference_leaves_on_its_border_widens_no_tolerance():
    @ks.filter("framed", border=3)
    def framed(image):
        out = np.random.default_rng().normal(0, 1e6, image.shape).astype(np.float32)
        out[3:-3, 3:-3] = image[3:-3, 3:-3]
        return out

    @ks.variant("framed", engine="serial")
    def a_little_off(image):
        return image + 0.01

    image = picture((12, 12), np.float32)
    assert ks.run("framed", image, variant="reference").status == "ok"
    assert ks.run("framed", image, variant="a_little_off").status == "wrong"


@pytest.mark.parametrize("name", list(registry.filters))
def test_every_filter_can_ignore_a_border(name):
    definition = registry.find_filter(name)
    sample = load_sample(definition.sample)
    part = sample.pixels[centred(sample.spatial_shape, 24 if sample.is_stack else 64)]
    case = replace(case_of(name, "serial", "tuned", part), border=1)
    output = verify.expected_output(case, case.inputs.arrays)
    if inside := case.ignored.inside(output.shape):
        right, output = output, np.full_like(output, 77)
        output[inside] = right[inside]
    assert verify.verify(case, case.inputs.arrays, output).right
    assert not verify.verify(case, case.inputs.arrays, np.full_like(output, 77)).right


def test_a_cross_check_disputes_nothing_on_the_border():
    case = replace(case_of("nlm", "serial", "tuned", IMAGE, window=3, patch=3), border=2)
    right = verify.expected_output(case, case.inputs.arrays)
    out, helper = SharedArray.copy_of(case.ignored.blanked(right)), SharedArray.copy_of(right)
    helper.array[5, 5] ^= 128
    helper.array[20, 37] ^= 128
    verdict, _ = verify.check(case, None, out, helper, None, True)
    assert verdict.right, verdict.message


def test_a_crop_is_widened_to_have_an_inside():
    case = replace(case_of("copy", "serial", "inner", picture((64, 64))), border=4)
    assert extent(tasks._with_room(case, centred((64, 64), 8))) == (16, 16)


def test_a_parameter_keeps_the_name_ignore_border():
    @ks.filter("shifted", parameters={"ignore_border": [0, 5]})
    def shifted(image, ignore_border=0):
        return image // 2 + ignore_border

    result = ks.run("shifted", IMAGE, ignore_border=5)
    assert (result.parameters, result.message) == ({"ignore-border": 5}, "exact")


@pytest.mark.parametrize("width", [-1, 1.5, "wide", True])
def test_a_bad_width_is_refused(width):
    with pytest.raises(InputError, match="border must be a whole number"):
        ks.run("copy", IMAGE, ignore_border=width)
    with pytest.raises(InputError, match="border must be a whole number"):
        ks.filter("framed", border=width)(lambda image: image)


def test_every_channel_is_judged_where_the_channels_come_first():
    @ks.filter("planes", border=1)
    def planes(image):
        return np.moveaxis(image, -1, 0).copy()

    @ks.variant("planes", engine="serial")
    def no_red(image):
        return planes(image * np.array([0, 1, 1], image.dtype))

    @ks.variant("planes", engine="serial")
    def no_edge(image):
        return np.pad(planes(image)[:, 1:-1, 1:-1], [(0, 0), (1, 1), (1, 1)])

    image = picture((24, 40, 3))
    assert [ks.run("planes", image, variant=e).status for e in ("no_red", "no_edge")] == [
        "wrong",
        "ok",
    ]
