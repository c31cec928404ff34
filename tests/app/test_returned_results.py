"""Variants that return their result, and references that ignore a parameter."""

import time

import numpy as np
import pytest
from numba import njit

import kernelscope as ks
from kernelscope.engines.core.errors import InputError, KernelError
from kernelscope.engines.cuda.numba_cuda_compat import INSTALLED
from support import code_of, picture, python

pytestmark = pytest.mark.usefixtures("own_catalogue")
needs_compiler = pytest.mark.skipif(not INSTALLED, reason="numba-cuda has no wheels here")
IMAGE = picture((24, 40))
serial = ks.variant("copy", engine="serial")

ON_CPU = """
import numpy as np
from numba import njit
import kernelscope as ks

@ks.filter("gain", parameters={"k": range(1, 5)}, grey=True)
def gain(image, k=2):
    return image.astype(np.int64) * k

@ks.variant("gain", engine="serial")
@njit
def returns(image, k):
    return image.astype(np.int64) * k

@ks.variant("gain", engine="serial")
def forgets_k(image):
    return image.astype(np.int64) * 2
"""
ON_GPU = """
from numba import cuda
import kernelscope as ks

@cuda.jit
def move(image, out):
    col, row = cuda.grid(2)
    if row < out.shape[0] and col < out.shape[1]:
        out[row, col] = image[row, col]

def moved(image):
    fresh = cuda.device_array_like(image)
    move[(image.shape[1] // 16 + 1, image.shape[0] // 16 + 1), (16, 16)](image, fresh)
    return fresh

variant = ks.variant("copy", engine="cuda")

@variant
def on_device(image): return moved(image)

@variant
def on_host(image): return moved(image).copy_to_host()

@variant
def hands_back(image, out): return moved(image)

@variant
def returns_scratch(image, out):
    out.copy_to_device(moved(image))
    return cuda.device_array_like(image)

@variant
def launches_nothing(image): return cuda.device_array_like(image)
"""
GPU_STATUSES = {
    **dict.fromkeys(("on_device", "on_host", "hands_back", "returns_scratch"), "ok"),
    "launches_nothing": "wrong",
}


def test_a_returned_array_is_the_output():
    @serial
    def plain(image):
        return np.asfortranarray(image)

    @serial
    def widened(image, scale=1.0):
        return image * scale

    @serial
    def hands_back(image, out):
        out = image.copy()
        return out  # noqa: RET504

    @serial
    def returns_scratch(image, target):
        target[...] = image
        return np.zeros_like(image)

    for name in "plain", "widened", "hands_back", "returns_scratch":
        out = np.zeros_like(IMAGE)
        for _ in range(2):  # The second time, `out` already holds the answer.
            assert np.array_equal(ks.apply("copy", IMAGE, variant=name, out=out), IMAGE), name
        assert ks.run("copy", IMAGE, variant=name).status == "ok", name


def test_a_function_that_returns_its_own_out_finds_what_the_caller_left_there():
    @serial
    def adds(image, out):
        np.add(out, image // 2, out)
        return out

    total = ks.apply("copy", IMAGE, variant="adds", out=np.ones_like(IMAGE))
    assert np.array_equal(total, IMAGE // 2 + 1)


@pytest.mark.parametrize(
    ("result", "said"),
    [
        (lambda image: None, "it returned None: with no `out` argument"),
        (lambda image: image[0], "shape (40,), where the output has shape (24, 40)"),
        (lambda image: (image, 3), "it returned a tuple"),
        (lambda image: image + 0j, "an array of complex128"),
        (lambda image: image + 0.5, "which the uint8 output cannot hold"),
        (lambda image: image.astype(int) + 256, "int64 values such as"),
        (lambda image: image * np.nan, "values such as nan"),
    ],
)
def test_a_result_that_cannot_be_judged_is_refused_at_its_line(result, said):
    @serial
    def mine(image):
        return result(image)

    outcome = ks.run("copy", IMAGE, variant="mine")
    assert (outcome.status, said in outcome.message) == ("failed", True), outcome.message
    assert outcome.message.startswith("test_returned_results.py line ")
    with pytest.raises(KernelError, match="it returned"):
        ks.apply("copy", IMAGE, variant="mine")


def test_copying_the_result_is_not_timed():
    class SlowToRead:
        def __array__(self, dtype=None, copy=None):
            time.sleep(0.05)
            return IMAGE

    @serial
    def mine(image):
        return SlowToRead()

    assert ks.run("copy", IMAGE, variant="mine").median_ms < 5


def test_the_code_of_a_returning_function_is_counted():
    @serial
    @njit
    def mine(image):
        return image + np.uint8(0) if image.size else image

    (kernel,) = code_of("copy", "serial", "mine", IMAGE).cpu
    assert (kernel.name, "return image" in kernel.source) == ("mine", True)


def test_the_commands_run_and_stress_a_returning_function(command, tmp_path):
    (tmp_path / "mine.py").write_text(ON_CPU)
    status, out, error = command("check gain PHOTO --kernels mine.py --variant returns")
    assert (status, "no fault found" in out) == (0, True), out + error
    _, document, _ = command("compare gain PHOTO --kernels mine.py --k 3 --json")
    statuses = {each["variant"]: each["status"] for each in document["results"]}
    assert statuses == {"reference": "ok", "returns": "ok", "forgets_k": "wrong"}


def test_a_reference_need_not_name_a_parameter_that_it_ignores():
    @ks.filter("negative", parameters={"passes": [1, 3]})
    def negative(image):
        return 255 - image

    assert ks.run("negative", IMAGE, passes=3).status == "ok"
    with pytest.raises(InputError, match="did you mean 'radius'"):
        ks.filter("other", parameters={"radious": [1]})(lambda image, radius=1: image)


def test_out_must_follow_the_inputs():
    with pytest.raises(InputError, match="then `out`, and only then its parameters"):
        ks.variant("copy", engine="multicore")(lambda image, threads, out: None)


@needs_compiler
def test_a_cuda_kernel_needs_out():
    from numba import cuda

    with pytest.raises(InputError, match="a CUDA kernel cannot return an array"):
        ks.variant("copy", engine="cuda")(cuda.jit(lambda image: None))


@needs_compiler
def test_a_host_function_may_return_a_device_or_a_host_array(command, tmp_path):
    (tmp_path / "mine.py").write_text(ON_GPU)
    np.save(tmp_path / "grey.npy", IMAGE)
    given = "copy grey.npy --kernels mine.py --json --variant"
    _, document, _ = command(f"compare {given} {','.join(GPU_STATUSES)}")
    assert {each["variant"]: each["status"] for each in document["results"]} == GPU_STATUSES
    status, out, error = command(f"check {given} on_device")
    assert status == 0, (out, error)


def test_a_returned_array_is_fetched_through_the_driver(stand_in, tmp_path):
    script = f"""{ON_GPU}
import numpy as np
image = (np.arange(24 * 40) % 251).astype(np.uint8).reshape(24, 40)
for name in "on_device", "on_host", "hands_back", "returns_scratch":
    result = ks.run("copy", image, variant=name)
    is_applied = np.array_equal(ks.apply("copy", image, variant=name), image)
    print(result.status, result.emulated, result.transfers_ms["download"] > 0, is_applied)
"""
    (tmp_path / "mine.py").write_text(script)
    done = python(tmp_path / "mine.py", **stand_in.variables(execute=True))
    assert done.stdout.splitlines() == ["ok False True True"] * 4, done.stderr


def test_a_callers_out_keeps_what_the_function_does_not_write():
    def inner(image, out):
        out[1:] = image[1:]

    @serial
    def passes_on(image, out):
        return inner(image, out)

    out = ks.apply("copy", IMAGE, variant="passes_on", out=np.full_like(IMAGE, 7))
    assert (out[0] == 7).all()
    assert np.array_equal(out[1:], IMAGE[1:])


def test_the_output_may_be_named_like_a_knob_and_a_default_may_be_a_tuple():
    @serial
    def fills(image, grid):
        grid[...] = image

    @serial
    def weighted(image, weights=(1, 0)):
        return image * weights[0]

    assert [ks.run("copy", IMAGE, variant=e).status for e in ("fills", "weighted")] == ["ok"] * 2
