"""Plots as data, their files, and the quality that a sweep plots."""

from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import kernelscope as ks
from kernelscope.io.write import write_image
from kernelscope.plots import layout
from kernelscope.plots.export import render
from kernelscope.plots.palette import LIGHT
from kernelscope.plots.spec import Axis, Plot, Point, Series
from kernelscope.shared_array import SharedArray
from kernelscope.worker.quality import psnr
from support import DATA, picture, python


def plot(*series):
    return Plot(Axis("x"), Axis("y"), series)


def level(colour, height, mark="dot"):
    return Series("", [Point(0, height, mark), Point(9, height, mark)], colour)


def test_a_curve_shows_on_both_sides_of_one_that_covers_it():
    (under,), (over,) = (layout.strokes_of(plot(level(0, 5), level(1, 5)), n) for n in (0, 1))
    (apart,) = layout.strokes_of(plot(level(0, 5), level(1, 6)), 0)
    assert under.width - 2 > over.width == apart.width


def test_a_hairline_says_whose_the_wrong_points_are():
    (line,) = layout.strokes_of(plot(level(0, 5, "wrong"), level(1, 6)), 0)
    assert line.width < 1


def test_a_label_gives_way_to_one_that_it_would_cover():
    points = [Point(x, 5, label=name) for x, name in ((1, "a"), (1.01, "b"), (9, "c"))]
    labels = layout.labels_of(plot(Series("", points, 0)), LIGHT)
    assert [each[0] for each in labels] == ["a", "c"]


def test_a_file_has_its_title_and_names_as_plain_text():
    title, name = "costs $5 and $6 <b>写真</b>", "_first $x$"
    shown = [plot(level(0, 5)._replace(name=name))]
    texts = list(ElementTree.fromstring(render(shown, title, "svg")).itertext())
    assert {title, name} <= set(texts)
    assert render(shown, title, "png") != render(shown, "", "png")


def test_a_plot_is_exported_without_qt(tmp_path):
    script = (
        "import sys, pathlib\n"
        "from kernelscope.results import export, file\n"
        "export.export(file.read_record(pathlib.Path(sys.argv[1])), pathlib.Path(sys.argv[2]))\n"
        "print({'PySide6', 'pyqtgraph', 'matplotlib'} & set(sys.modules))"
    )
    ran = python("-c", script, DATA / "results-1.json", tmp_path / "plot.png")
    assert ran.stdout.strip() == "{'matplotlib'}"
    with Image.open(tmp_path / "plot.png") as saved:
        assert len(saved.getcolors(2**24)) > 100


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_psnr_is_scikit_images(dtype):
    clean = picture((40, 50, 3), dtype)
    output = clean[::-1]
    ours = psnr(SharedArray.copy_of(output), shared := SharedArray.copy_of(clean))
    assert ours == pytest.approx(peak_signal_noise_ratio(clean, output))
    assert psnr(shared, shared) is psnr(SharedArray.copy_of(output[..., 0]), shared) is None


def test_a_sweep_rates_its_points_against_a_clean_image(command, tmp_path):
    clean = np.tile(np.linspace(9000, 50_000, 64), (48, 1)).astype(np.uint16)
    noisy = (clean + np.random.default_rng(0).normal(0, 2000, clean.shape)).astype(np.uint16)
    write_image(tmp_path / "clean.png", clean)
    write_image(tmp_path / "noisy.png", noisy)
    line = "sweep nlm noisy.png --window 3,9 --json -o plots.svg --clean-image"
    small, large = command(f"{line} clean.png")[1]["results"]
    right = peak_signal_noise_ratio(clean, ks.apply("nlm", noisy, window=9))
    assert small["psnr_db"] < large["psnr_db"] == pytest.approx(right)
    drawn = list(ElementTree.parse(tmp_path / "plots.svg").getroot().itertext())
    assert (drawn.count("PSNR, dB"), drawn.count("Wall time")) == (2, 2)
    status, _, error = command(f"{line} PHOTO")
    assert (status, "must be like the input" in error) == (2, True)
