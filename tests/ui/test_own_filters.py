"""A user's filter with words, a border and its input's own type, in the window."""

import numpy as np

from kernelscope.viewmodel.difference import Against, counterpart
from support import picture

SHIFT = """
import numpy as np
import kernelscope as ks

@ks.filter("shift", parameters={"mode": ["wrap", "edge", "maximum"]}, border=1, keep_type=True)
def shift(image, mode="edge"):
    return np.pad(image, ((0, 0), (3, 0)), mode)[:, :-3]

@ks.variant("shift", engine="serial")
def rolls(image):
    result = np.roll(image, 3, 1)
    result[0] = 0
    return result
"""


def test_words_a_border_and_a_kept_type(open_window, tmp_path, own_catalogue):
    np.save(tmp_path / "wide.npy", picture((48, 64)).astype(np.int32) - 2**30)
    (tmp_path / "mine.py").write_text(SHIFT)
    app = open_window(tmp_path / "wide.npy", tmp_path / "mine.py")
    app.until(lambda: app.controller.setup.selected.variant == "rolls")
    app.checked()
    box = app.window.sidebar.parameters.controls["mode"].box
    assert (box.currentText(), app.states[-1].result.status) == ("edge", "wrong")

    app.choose(box, box.findText("wrap"))
    app.until(lambda: app.states[-1] and app.states[-1].is_right)
    app.idle()
    state = app.states[-1]
    assert (state.result.parameters, state.output.dtype) == ({"mode": "wrap"}, np.int32)
    assert "a border of 1 pixel was ignored" in app.frames[-1].detail.text().lower()
    assert not counterpart(state, Against.REFERENCE, None).errors(state.output).any()
