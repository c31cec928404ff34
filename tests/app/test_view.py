import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelscope.engines.core.image import Image
from kernelscope.engines.core.knobs import THREADS
from kernelscope.engines.core.registry import registry
from kernelscope.io.opening import Opened, open_files
from kernelscope.viewmodel.difference import Against, Counterpart, worst_pixel
from kernelscope.viewmodel.loaded_input import LoadedInput
from kernelscope.viewmodel.pyramid import Picture
from kernelscope.viewmodel.workspace import load_workspace, save_workspace, settings_path, values_of
from support import DATA, picture


@given(st.integers(1, 900), st.integers(1, 900))
def test_reduced_copies_keep_a_flat_colour_to_the_edge(rows, cols):
    flat = np.full((rows, cols, 3), (255, 7, 0), np.uint8)
    copies = Picture.of(flat, flat).copies
    assert all((each == (255, 7, 0)).all() for each in copies)
    assert max(copies[-1].shape) <= 256


def test_a_fine_pattern_reduces_to_grey_and_does_not_alias():
    board = (np.indices((600, 600)).sum(axis=0) % 2 * 255).astype(np.uint8)
    assert (Picture.of(board, board).copies[1] == 128).all()


def test_a_lone_difference_stays_in_sight_when_zoomed_out():
    errors = np.zeros((999, 999), np.uint8)
    errors[501, 998] = 200
    assert Picture.of(errors, errors, peaks=True).copies[-1].max() == 200


def test_an_image_with_nan_is_shown_though_nlm_refuses_it():
    source = LoadedInput.prepare(
        open_files([DATA / "awkward/nan.tif"], 10_000), registry.find_filter("nlm"), False
    )
    assert (source.inputs, source.levels) == (None, (0, 1))
    assert "1 NaN or infinite sample." in source.notes
    assert "nlm would spread" in source.refusal


def test_sigmas_slider_reaches_what_12_bit_data_needs():
    nlm, image = registry.find_filter("nlm"), Image(picture((30, 30), np.uint16) >> 4)
    source = LoadedInput.prepare(Opened([image]), nlm, False)
    stops = source.fitted(nlm.parameters[2]).stops
    assert (stops[0], stops[-2:]) == (0.0012, (0.062, 0.3))
    assert source.notes[-1].endswith("try a sigma near 0.019.")


def test_the_worst_pixel_is_on_the_inputs_coordinates_and_in_a_checked_tile():
    output = np.zeros((8, 8), np.uint8)
    output[1, 2], output[6, 6] = 5, 200
    crop, tiles = (slice(10, 18), slice(20, 28)), [(slice(0, 4), slice(0, 4))]
    other = Counterpart(Against.REFERENCE, np.zeros_like(output), crop, tiles)
    assert worst_pixel(output, other) == (None, 11, 22, 5)


def test_the_worst_pixel_of_a_volume_three_columns_wide_is_not_taken_for_colour():
    output = np.zeros((4, 5, 3), np.float32)
    other = Counterpart(Against.REFERENCE, output.copy(), None)
    output[3, 1, 2] = 7
    assert worst_pixel(output, other, paged=True) == (3, 1, 2, 7)


def store(content):
    settings_path().parent.mkdir()
    settings_path().write_bytes(content)


def test_format_1_settings_open_whole():
    stored = (DATA / "settings-1.json").read_bytes()
    store(stored)
    workspace = load_workspace()
    assert (workspace.filter_name, workspace.setup.baseline.variant) == ("dnlm", "direct")
    save_workspace(workspace)
    assert json.loads(settings_path().read_bytes()) == json.loads(stored)


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff{", b"[1]", b'{"filter": [], "recent": "ab", "setups": {"nlm": {"panes": []}}}'],
)
def test_damaged_settings_start_afresh(content):
    store(content)
    workspace = load_workspace()
    assert (workspace.filter_name, len(workspace.setup.panes), workspace.recent) == ("nlm", 3, [])


def test_a_remembered_value_that_does_not_fit_this_machine_is_dropped():
    assert values_of([THREADS], {"threads": 100_000}) == {"threads": THREADS.default}
