"""Every variant of every filter, against its reference. A new one needs no edit here."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelscope as ks
from kernelscope.engines.core.image import SAMPLE_TYPES
from kernelscope.engines.core.knobs import ALL_KNOBS
from kernelscope.engines.core.registry import registry
from kernelscope.engines.cuda import numba_cuda_compat as compat
from kernelscope.engines.cuda.limits import MAX_REGISTERS_PER_BLOCK, MAX_THREADS_PER_BLOCK
from kernelscope.io.samples import sample_titles
from support import code_of, picture, trace_of, verdict_on

VARIANTS = registry.all_variants()
TUNED = [each for each in VARIANTS if each.name == "tuned"]
TYPED = [
    pytest.param(each, dtype, id=f"{each.filter}-{each.engine}-{each.name}-{dtype}")
    for each in VARIANTS
    # The multicore engine runs the serial one's kernels.
    for dtype in (SAMPLE_TYPES if each.engine == "serial" or each in TUNED else SAMPLE_TYPES[:1])
]


def label(variant):
    return f"{variant.filter}-{variant.engine}-{variant.name}"


def cheap_parameters(variant):
    """Each parameter a fifth of the way along its slider, unless it is auto or off."""
    parameters = registry.find_filter(variant.filter).parameters
    return {each.keyword: each.default and each.stops[len(each.stops) // 5] for each in parameters}


def verdict_of(variant, image, parameters, knobs=None):
    values = parameters | (knobs or {})
    out = ks.apply(variant.filter, image, engine=variant.engine, variant=variant.name, **values)
    return verdict_on(out, variant.filter, image, **parameters)


@pytest.mark.parametrize(("variant", "dtype"), TYPED)
def test_a_variant_is_right_unless_it_is_a_pitfall(variant, dtype):
    for shape in (37, 45, 3), (21, 70), (1, 1, 3), (1, 19, 3), (19, 1):
        # A pitfall's own options are at their least, where it is surest to go wrong.
        options = {
            k.keyword: k.stops[0] for k in variant.knobs if k not in ALL_KNOBS and variant.pitfall
        }
        verdict = verdict_of(
            variant, picture(shape, dtype), cheap_parameters(variant), {"threads": 2, **options}
        )
        # A mistake in sharing work among threads does no harm on one.
        harmless = (
            variant.engine == "serial" and "threads" in registry.implementation(variant).keywords
        )
        harmless |= (variant.name, dtype.kind) == ("wrapping", "f")
        if not variant.pitfall or harmless:
            assert verdict.right, (shape, verdict.message)
        elif min(shape[:2]) > 1 and variant.name != "racy":  # A race need not show in one run.
            assert not verdict.right


@pytest.mark.parametrize("variant", TUNED, ids=label)
@settings(max_examples=15)
@given(data=st.data())
def test_tuned_is_right_for_any_size_layout_and_knobs(variant, data):
    rows, cols = data.draw(st.tuples(st.integers(1, 40), st.integers(1, 40)))
    channels = data.draw(st.sampled_from([(), (3,)]))
    image = picture((2 * rows, cols, *channels), data.draw(st.sampled_from(SAMPLE_TYPES)))[
        ::2, ::-1
    ]
    parameters, knobs = (
        {each.keyword: data.draw(st.sampled_from(each.stops), label=each.name) for each in group}
        for group in (registry.find_filter(variant.filter).parameters, variant.knobs)
    )
    verdict = verdict_of(variant, image, parameters, knobs)
    assert verdict.right, verdict.message


@pytest.mark.parametrize("variant", [each for each in TUNED if each.engine != "cuda"], ids=label)
def test_tuned_is_right_across_tiles_and_bands(variant):
    verdict = verdict_of(variant, picture((291, 533, 3)), cheap_parameters(variant))
    assert verdict.right, verdict.message


@pytest.mark.parametrize(
    "variant", [v for v in VARIANTS if v.engine == "cuda" and not v.pitfall], ids=label
)
@pytest.mark.parametrize("block", ["1", "7x3", "1x64", "1024", "32x32"])
def test_a_cuda_variant_is_right_for_odd_and_extreme_blocks(variant, block):
    verdict = verdict_of(
        variant, picture((23, 41, 3)), cheap_parameters(variant), {"block": block, "grid": 3}
    )
    assert verdict.right, verdict.message


@pytest.mark.skipif(not compat.INSTALLED, reason="numba-cuda has no wheels for this system")
@pytest.mark.parametrize(("variant", "dtype"), [p for p in TYPED if p.values[0].engine == "cuda"])
def test_nvidias_compiler_builds_every_cuda_variant(variant, dtype):
    image, is_tuned = picture((8, 8, 3), dtype), variant in TUNED
    chooses_block = any(knob.name == "block" for knob in variant.knobs)
    for cc in ("6.1", "9.0") if is_tuned and dtype == np.uint8 else ("8.6",):
        kernels = code_of(variant.filter, "cuda", variant.name, image, cc=cc).gpu
        for each in kernels:
            # Where the block is the user's to choose, the largest must fit.
            threads = MAX_THREADS_PER_BLOCK if chooses_block else each.launch.threads_per_block
            assert 0 < threads * each.cubin.registers <= MAX_REGISTERS_PER_BLOCK, each.name
        for each in kernels if is_tuned else ():
            assert (each.cubin.spill_bytes, each.cubin.float64_instructions) == (0, 0), each.name


@pytest.mark.parametrize("variant", [each for each in TUNED if each.engine == "cuda"], ids=label)
def test_tuned_has_no_race_and_no_needless_bank_conflict(variant):
    trace = trace_of(
        variant.filter, "cuda", "tuned", picture((45, 150, 3)), **cheap_parameters(variant)
    )
    assert (trace.problems, trace.load_efficiency > 0.4) == ((), True)
    # Where a union-find's parents lie is up to the picture.
    assert [a.text for a in trace.accesses if a.worst_ways > 1 and a.kind != "atomic"] == []


@pytest.mark.parametrize("definition", registry.filters.values(), ids=lambda each: each.name)
def test_a_filter_is_complete(definition):
    assert definition.sample in sample_titles()
    assert registry.find_variant(definition.name, "serial", "tuned")
    tuned_on = {each.engine for each in TUNED if each.filter == definition.name}
    assert tuned_on == {"serial", "multicore", "cuda"}
    own = [each for each in VARIANTS if each.filter == definition.name]
    assert all(each.idea.endswith(".") for each in own)
    for setting in (*definition.parameters, *(knob for each in own for knob in each.knobs)):
        assert setting.default in setting.stops
        assert [setting.parse(setting.text(stop)) for stop in setting.stops] == list(setting.stops)
