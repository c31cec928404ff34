"""Filters whose inputs keep their own types."""

import numpy as np
import pytest
import tifffile

import kernelscope as ks
from kernelscope.case import Case, Inputs
from kernelscope.engines.core.image import Image
from kernelscope.engines.core.registry import registry
from kernelscope.scheduler.workflow import run_in_process
from kernelscope.viewmodel.region import Selection, Shape, cut_out
from kernelscope.workflows.ranges import resized
from kernelscope.workflows.stress import Stress
from support import picture

pytestmark = pytest.mark.usefixtures("own_catalogue")
FINE = 1 + 1e-12 * picture((12, 20))
WIDE = 2**30 + picture((12, 20)).astype(np.int32)
"""float32 can hold neither."""
SAME = """
import kernelscope as ks

@ks.filter("same", keep_type=True, tolerance=0)
def same(image):
    return image.copy()
"""


@pytest.fixture
def same(own_catalogue):
    ks.filter("same", keep_type=True)(lambda image: image.copy())
    return registry.find_filter("same")


@pytest.mark.parametrize("dtype", ["f8", ">f8", "f2", "i1", "i2", "i4", "i8", "u4", "u8", "?"])
def test_each_type_reaches_the_kernel_in_runs_and_in_stress(same, dtype):
    image, seen = (picture((12, 20)) // 64).astype(dtype), set()

    @ks.variant("same", engine="serial")
    def mine(image, out):
        seen.add(image.dtype)
        out[...] = image

    result = ks.run("same", image)
    assert (result.status, result.message, result.notes) == ("ok", "exact", [])
    images = [Image.from_array(image)]
    variant = registry.find_variant("same", None, "mine")
    case = Case.of(variant, Inputs.of(same, same.accept(images)), {})
    assert run_in_process(Stress(case, images, {})).status == "ok"
    assert seen == {image.dtype.newbyteorder("=")}


@pytest.mark.parametrize("image", [FINE, WIDE], ids=["float64", "int32"])
@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.tif", tifffile.imwrite)])
def test_a_file_keeps_its_values(command, tmp_path, image, name, save):
    save(tmp_path / name, image)
    (tmp_path / "mine.py").write_text(SAME)
    status, out, error = command(f"run same {name} --kernels mine.py -o out.npy")
    assert (status, "became" in out + error) == (0, False), out + error
    for found in np.load(tmp_path / "out.npy"), ks.load(tmp_path / name, keep_type=True):
        np.testing.assert_array_equal(found, image, strict=True)


def test_the_type_survives_pages_resizing_and_cutting(same):
    stack = resized(Image.from_array(np.stack([FINE, FINE])), (20, 10))
    (part,) = same.accept(cut_out([stack.first_page()], Selection(Shape.RECTANGLE, 0, 0, 4, 5)))
    np.testing.assert_array_equal(part.pixels, FINE[1:6, :6], strict=True)


def test_other_filters_still_get_a_sample_type():
    (image,) = registry.find_filter("copy").accept([Image.from_array(FINE, keep_type=True)])
    assert (image.pixels.dtype, image.notes) == (np.float32, ("float64 samples became float32.",))
