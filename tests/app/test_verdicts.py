"""What is checked, against what, and what a wrong verdict says."""

import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelscope as ks
from kernelscope.engines.core.registry import registry
from kernelscope.engines.core.variant import Implementation
from kernelscope.measure import checking, poison, tiles
from kernelscope.measure.crop import centred
from kernelscope.scheduler.job import Job
from kernelscope.scheduler.reference import References
from support import case_of, picture

pytestmark = pytest.mark.usefixtures("own_catalogue")
QUICK = {"window": 5, "patch": 3}
IMAGE = picture((200, 300))


@pytest.fixture
def slow_reference(monkeypatch):
    """The plain reference is then afforded about a fifth of IMAGE."""
    monkeypatch.setattr(tiles, "REFERENCE_OPERATIONS", 4e6)


def unchecked_pixel():
    covered = np.zeros(IMAGE.shape, bool)
    for tile in tiles.plan_tiles(IMAGE.shape, 25 * 12 * IMAGE.size):
        covered[tile] = True
    return tuple(np.argwhere(~covered)[len(np.argwhere(~covered)) // 2])


def states_of(case):
    """Each state that has a verdict, in turn."""
    job = Job(case, References())
    while step := job.next_step():
        step.receive(step.task(), True)
        if job.state.has_verdict:
            yield job.state


def replace_code(monkeypatch, name, after):
    """Make a built-in variant call `after(out)` once it has run."""
    variant = registry.find_variant("nlm", "multicore", name)
    code = registry.implementation(variant)

    def changed(image, out, **values):
        code.function(image, out, **values)
        if out.shape == IMAGE.shape:
            after(out)

    ladder = registry._ladders["nlm", "multicore"]
    monkeypatch.setitem(ladder, name, (variant, Implementation(changed, code.keywords)))


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([1, 1e3, 1e5, 1e7]))
def test_tiles_never_overlap_and_always_hold_the_corners_and_edges(rows, cols, cost):
    planned = tiles.plan_tiles((rows, cols), rows * cols * cost)
    covered = np.zeros((rows, cols), np.uint8)
    for tile in planned:
        covered[tile] += 1
    assert covered.max() == 1
    assert covered[np.ix_([0, -1], [0, -1])].all()
    assert tiles.checked_share(planned, (rows, cols)) == pytest.approx(covered.mean())
    if rows * cols * cost <= tiles.REFERENCE_OPERATIONS:
        assert covered.all()


@pytest.mark.usefixtures("slow_reference")
@pytest.mark.parametrize("name", ["nlm", "dnlm"])
@pytest.mark.parametrize(("variant", "helper"), [("tuned", "moving-sums"), ("direct", "tuned")])
def test_the_rest_is_checked_against_another_variant(name, variant, helper):
    first, *_, last = states_of(case_of(name, "multicore", variant, IMAGE, **QUICK))
    assert (first.is_right, first.reference.share < 0.3) == (True, True)
    assert "% checked so far" in first.result.message
    assert (last.is_right, last.reference.share) == (True, 1)
    assert f"checked against {helper}, which agreed" in last.result.message


@pytest.mark.usefixtures("slow_reference")
@pytest.mark.parametrize("name", ["tuned", "moving-sums"])
def test_one_wrong_pixel_outside_the_tiles_is_found(monkeypatch, name):
    row, col = unchecked_pixel()

    def damage(out):
        out[row, col] ^= 8

    replace_code(monkeypatch, name, damage)
    result = ks.run("nlm", IMAGE, variant=name, **QUICK)
    assert (result.status, result.checked_share) == ("wrong", 1)
    assert f"1 of 60,000 pixels is wrong; the worst is at row {row}, column {col}" in result.message


@pytest.mark.usefixtures("slow_reference")
def test_a_cross_check_that_is_wrong_outside_the_tiles_condemns_nobody(monkeypatch):
    replace_code(monkeypatch, "moving-sums", lambda out: out.__setitem__(unchecked_pixel(), 255))
    assert ks.run("nlm", IMAGE, variant="tuned", **QUICK).status == "ok"


@pytest.mark.usefixtures("slow_reference")
def test_a_cross_check_that_disagrees_on_the_tiles_gives_way_to_the_reference(monkeypatch):
    replace_code(monkeypatch, "moving-sums", lambda out: out.fill(0))
    result = ks.run("nlm", IMAGE, variant="tuned", **QUICK)
    assert (result.status, result.checked_share, "agreed" in result.message) == ("ok", 1, False)


@pytest.mark.parametrize(
    "key", ["shape", "address", "right factor", "sum of the left", "values of the left"]
)
def test_an_output_that_does_not_follow_its_input_is_wrong(key):
    kept = {}

    @ks.variant("matmul", engine="serial")
    def stale(left, right, out):
        if key == "right factor":
            out[:] = left @ kept.setdefault(right.shape, right.copy())
        elif key == "sum of the left":
            out[:] = left @ right * (kept.setdefault(left.shape, left.sum()) / left.sum())
        elif key == "values of the left":
            out[:] = kept.setdefault(left.tobytes(), left @ right)
        else:
            at = left.shape, key == "address" and left.ctypes.data
            out[:] = kept.setdefault(at, left @ right)

    result = ks.run("matmul", picture((40, 40)), variant="stale")
    assert (result.status, "does not follow a changed input" in result.message) == ("wrong", True)


def test_a_stale_output_is_caught_on_a_constant_image_and_where_order_does_not_matter():
    kept = {}
    ks.filter("total")(lambda image: image.sum())

    @ks.variant("total", engine="serial")
    def stale(image, out):
        out[:] = kept.setdefault(image.shape, image.sum())

    for image in np.zeros((9, 9), np.uint8), picture((10, 10)):
        assert "earlier answer" in ks.run("total", image, variant="stale").message


def test_a_cached_range_is_caught():
    kept = {}
    ks.filter("range")(lambda image: np.array([image.min(), image.max()]))

    @ks.variant("range", engine="serial")
    def stale(image, out):
        out[:] = kept.setdefault(image.shape, (image.min(), image.max()))

    assert ks.run("range", picture((9, 9)), variant="stale").status == "wrong"


def test_a_changed_input_makes_no_ties_and_one_that_fails_is_only_noted():
    image = np.random.default_rng(0).random((20, 30), np.float32)
    ks.filter("order")(lambda image: np.argsort(image, kind="stable"))

    @ks.variant("order", engine="serial")
    def last_tie_first(image, out):
        out[:] = np.argsort(-image, kind="stable")[:, ::-1]

    @ks.variant("order", engine="serial")
    def picky(given, out):
        assert np.array_equal(given, image)
        out[:] = np.argsort(given)

    assert ks.run("order", image, variant="last_tie_first").message == "exact"
    assert "could not be tried on a changed" in ks.run("order", image, variant="picky").message


def test_a_users_filter_of_unlike_inputs_is_never_cropped():
    ks.filter("product")(lambda left, right: left @ right)
    left, right = picture((48, 96), np.float32), picture((96, 70), np.float32)
    assert ks.run("product", left, right).message == "exact"


def test_errors_on_a_sparse_image_fit_no_pattern_by_chance():
    right, definition = np.zeros((256, 256), np.uint8), registry.find_filter("copy")
    right[20:30, 100:110] = right[230:240, 50:60] = 255
    axes = checking.axes_of(definition, [right], right, None, is_stack=False)
    for damage, said in (
        (setting(np.s_[192:]), "wrong, only in rows 230 to 239"),
        (setting(([20, 230], [20, 230]), 9), "wrong; the worst"),
    ):
        assert (
            said in checking.judge(definition, [right], damage(right.copy()), right, axes).message
        )


def test_a_kernel_that_suits_only_the_inputs_size_is_not_blamed_for_a_part(monkeypatch):
    monkeypatch.setattr("kernelscope.measure.crop.PART_SECONDS", 0)

    @ks.variant("copy", engine="serial")
    def fixed_width(image, out):
        out[:] = image if image.shape[1] == 300 else 0

    assert ks.run("copy", IMAGE, variant="fixed_width").status == "ok"


def setting(region, value=0):
    def damage(output):
        output[region] = value
        return output

    return damage


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (setting(np.s_[7, 9]), "is wrong; the worst is at row 7, column 9, channel"),
        (
            lambda a: np.pad(a[2:-2, 2:-2], [(2, 2), (2, 2), (0, 0)]),
            "border, in the outer 2 pixels",
        ),
        (setting(np.s_[:, -1]), "only in the last column"),
        (setting(np.s_[-5:]), "only in the last 5 rows"),
        (setting(np.s_[31::32]), "only in every 32nd row, from row 31"),
        (setting(np.s_[:, 1::2]), "only in every 2nd column, from column 1"),
        (setting(np.isin(np.arange(128) % 16, (0, 15))), "only in 2 of every 16 rows"),
        (setting(np.s_[10:20, 30:50]), "only in rows 10 to 19 and columns 30 to 49"),
        (setting(np.s_[..., 1]), "only in channel 1"),
        (setting(np.s_[...], 7), "the output is constant (7)"),
        (lambda a: np.roll(a, 1, 1), "shifted by +1 column"),
        (lambda a: np.roll(a, (-1, -1), (0, 1)), "shifted by -1 row and -1 column"),
        (lambda a: a.swapaxes(0, 1), "transposed"),
        (lambda a: a[::-1], "with its rows reversed"),
        (lambda a: a[..., ::-1], "its channels are in reverse order"),
        (lambda a: a // 2, "pixels are wrong; the worst"),
        (setting(np.s_[:, -1], poison.FIRST_POISON), "never written, only in the last column"),
    ],
)
def test_a_wrong_verdict_names_the_pattern(damage, said):
    right, definition = np.maximum(picture((128, 128, 3)), 1), registry.find_filter("copy")
    axes = checking.axes_of(definition, [right], right, None, is_stack=False)
    assert said in checking.judge(definition, [right], damage(right.copy()), right, axes).message


def test_a_place_is_on_the_whole_input_with_both_values():
    right, definition = np.full((2, 8, 8), 9, np.uint8), registry.find_filter("copy")
    axes = checking.axes_of(definition, [right], right, centred((2, 20, 40), 8), is_stack=True)
    found = checking.judge(definition, [right], setting((1, 2, 3), 4)(right.copy()), right, axes)
    assert found.message.endswith("at page 1, row 8, column 19: 4 where 9 is right")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
def test_a_written_nan_is_told_from_poison(dtype):
    output = np.empty(4, dtype)
    poison.poison(output, poison.FIRST_POISON)
    assert np.isnan(output).all()
    output[:2] = np.nan, -np.nan
    output[2:3].view(np.uint8).fill(0xFF)  # The emulator's unwritten memory.
    assert poison.poisoned(output, poison.FIRST_POISON).tolist() == [False, False, False, True]


def test_an_unwritten_value_is_wrong_even_where_nan_is_right():
    image = picture((8, 8), np.float32)
    image[2, 3] = np.nan

    @ks.variant("copy", engine="serial")
    def skips_nan(image, out):
        np.copyto(out, image, where=~np.isnan(image))

    assert "1 of 64 values was never written" in ks.run("copy", image, variant="skips_nan").message


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("return np.zeros(4), np.zeros(5)", "line 6: the reference of mine must return one array"),
        ("image.sum()", "line 6: the reference of mine must return one array"),
        ("return image[1000, 1000]", "line 6: the reference of mine failed: IndexError"),
    ],
)
def test_a_fault_in_the_reference_is_blamed_on_it(command, tmp_path, code, said):
    text = f"""\
        import numpy as np
        import kernelscope as ks

        @ks.filter("mine")
        def mine(image):
            {code}

        @ks.variant("mine", engine="serial")
        def innocent(image, out): out[:] = 0
    """
    (tmp_path / "mine.py").write_text(textwrap.dedent(text))
    (result,) = command("run mine PHOTO --kernels mine.py --json")[1]["results"]
    assert result["message"].startswith(f"mine.py {said}")


def test_a_compile_error_names_the_users_line(command, tmp_path):
    mistakes = "bleu", "helper()", "np.foo(1)", "image[0.5]", "later; later = 1", "1; import os"
    lines = ["import numpy as np, kernelscope as ks", "from numba import njit"]
    lines += ["@njit", "def helper():", "    return rouge"]
    for number, mistake in enumerate(mistakes):
        lines += ["@ks.variant('copy', engine='serial')", "@njit", f"def v{number}(image, out):"]
        lines += ["    out[0, 0] = 0", f"    out[0, 1] = {mistake}"]
    (tmp_path / "mine.py").write_text("\n".join(lines))
    names = ",".join(f"v{number}" for number in range(len(mistakes)))
    document = command(f"compare copy PHOTO --kernels mine.py --variant {names} --json")[1]
    places = [each["message"].partition(":")[0] for each in document["results"]]
    assert places == [f"mine.py line {line}" for line in (10, 5, 20, 25, 30, 35)]


def test_a_users_filter_allows_float32_rounding_where_its_terms_cancel():
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((96, 96)))[0].astype(np.float32)

    @ks.filter("product", parameters={"gain": [2, 3]})
    def product(left, right, gain):
        return gain * left.astype(np.float64) @ right

    @ks.variant("product", engine="serial")
    def blas(left, right, out, gain):
        out[:] = gain * left @ right

    @ks.variant("product", engine="serial")
    def offset(left, right, out, gain):
        out[:] = gain * left @ right + 1e-4

    statuses = [
        ks.run("product", basis[:48], basis[48:].T, variant=each).status
        for each in ("blas", "offset")
    ]
    assert statuses == ["ok", "wrong"]
