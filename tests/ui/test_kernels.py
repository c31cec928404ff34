import json
import sys

import pytest
from PySide6.QtCore import QMimeData, QUrl
from PySide6.QtWidgets import QFileDialog, QPlainTextEdit

from kernelscope.results.file import SweptAxis
from kernelscope.viewmodel.workspace import settings_path
from kernelscope.workflows.kernel_files import template
from support import DATA, OWN_BLUR, wait_for


def save_by_renaming(path, text):
    (temporary := path.with_suffix(".swp")).write_text(text)
    temporary.replace(path)


def answer_dialog(app, path):
    (dialog,) = (each for each in app.window.findChildren(QFileDialog) if each.isVisible())
    dialog.fileSelected.emit(str(path))
    dialog.reject()


def test_the_edit_loop(app, tmp_path, monkeypatch, own_catalogue):
    (editor := tmp_path / "editor.py").write_text("import sys; open(sys.argv[1] + '.opened', 'w')")
    monkeypatch.setenv("VISUAL", f"{sys.executable} {editor}")
    app.do("A CPU kernel")
    answer_dialog(app, path := tmp_path / "mine.py")
    wait_for((tmp_path / "mine.py.opened").exists)
    app.until(lambda: app.controller.setup.selected.variant == "my_grey")
    app.until(lambda: app.states[-1] and app.states[-1].is_right and app.states[-1].timing)
    frame, text = app.frames[-1], template("cpu.py")
    assert app.window.banner.isVisible()
    assert "Each time you save it" in app.window.banner.message.text()

    save_by_renaming(path, text.replace("0.59", "0.5"))
    app.until(lambda: frame.verdict.text() == "✗ Wrong" and frame.detail.text().startswith("Was "))

    for broken, said in (
        ("for for row", "line 12: SyntaxError"),
        ("for row in 'a' + 1 or", "TypingError"),
    ):
        save_by_renaming(path, text.replace("for row", broken).replace("or in prange", "or prange"))
        app.until(lambda said=said: said in frame.view.notice and frame.view.is_stale)
        assert frame.verdict.text() == "! Stale"
        assert frame.view.notice.startswith("mine.py line")
        assert frame.view.scene.picture is not None
    frame.details.click()
    assert "mine.py" in frame.findChild(QPlainTextEdit).toPlainText()

    save_by_renaming(path, text)
    app.until(lambda: frame.verdict.text() == "✓ Right" and not frame.view.is_stale)
    app.checked()  # The other panes may still be compiling.
    assert all(state.is_right for state in app.states)


def test_a_dropped_filter_has_sliders_bars_and_stress(app, tmp_path, own_catalogue):
    (path := tmp_path / "counts.py").write_text(
        "import numpy as np, kernelscope as ks\n"
        "@ks.filter('counts', parameters={'bins': [16, 256]}, grey=True)\n"
        "def counts(image, bins): return np.histogram(image, bins, (0, 256))[0]\n"
        "@ks.variant('counts', engine='serial', knobs={'step': range(1, 4)})\n"
        "def by_pairs(image, out, bins, step):\n"
        "    print('hello')\n"
        "    out[:] = counts(image[:, : max(1, image.shape[1] // 2 * 2)], bins)\n"
    )
    (data := QMimeData()).setUrls([QUrl.fromLocalFile(str(path))])
    app.window.documents.take(data)
    app.until(lambda: app.window.commands.filter_box.currentText() == "counts")
    app.checked()
    sidebar, frame = app.window.sidebar, app.frames[-1]
    assert (
        [*sidebar.parameters.controls],
        [*sidebar.knobs[app.controller.setup.selected.engine].controls],
    ) == (["bins"], ["step"])
    assert frame.view.scene.picture.values.shape == (12, 16)
    assert "It printed: hello" in frame.detail.text()
    app.do("Stress")
    app.until(lambda: app.controller.source.image.name == "Stress input 7×1")
    app.checked()
    assert "smallest that failed" in app.window.banner.message.text()
    assert frame.verdict.text() == "✗ Wrong"

    before = app.controller.source
    path.write_text(path.read_text().replace("hello", "again"))
    app.until(lambda: app.controller.source is not before)
    assert app.controller.source.image.name == "Stress input 7×1"
    path.write_text(
        "import kernelscope as ks\n@ks.variant('copy', engine='serial')\ndef idle(image, out): pass"
    )
    app.until(lambda: app.controller.workspace.filter_name == "copy")
    app.controller.set_filter("counts")
    assert app.states == [None] * len(app.frames)


def test_a_variant_is_copied_to_a_file_that_runs(app, tmp_path, monkeypatch, own_catalogue):
    monkeypatch.setenv("VISUAL", "no-such-editor")
    app.choose_filter("copy")
    app.do("Copy this variant to a file")
    answer_dialog(app, tmp_path / "quick.py")
    app.until(lambda: app.controller.setup.selected.variant == "quick")
    app.checked()
    assert app.states[-1].is_right
    assert "ready to open" in app.window.banner.message.text()


@pytest.fixture
def held_kernel(app, tmp_path, own_catalogue):
    """The path of a loaded kernel, in the only pane, that waits on any input but the photo."""
    (path := tmp_path / "held.py").write_text(
        "import time, kernelscope as ks\n"
        "@ks.variant('copy', engine='serial')\n"
        "def held(image, out):\n"
        "    while image.shape[:2] != (48, 64): time.sleep(0.01)\n"
        "    out[:] = image  # first\n"
    )
    app.controller.opener.open_files([path])
    app.until(lambda: app.controller.setup.selected.variant == "held")
    for pane in app.controller.setup.panes[:-1]:
        app.controller.remove_pane(pane)
    app.checked()
    return path


def edit_and_reload(app, path):
    old = app.states[0].case.variant
    save_by_renaming(path, path.read_text().replace("first", "second"))
    app.until(lambda: app.states[0].case.variant != old)


def test_saving_a_file_stops_a_sweep_of_its_old_code(app, held_kernel):
    app.window.sweeps.start([SweptAxis("size", [16, 32])])
    assert app.window.sweeps.is_running
    edit_and_reload(app, held_kernel)
    assert not app.window.sweeps.is_running
    app.until(lambda: app.window.sweep_tab.status.text() == "Stopped after 0 of 2")


def test_saving_a_file_stops_a_stress_of_its_old_code(app, held_kernel):
    app.do("Stress")
    assert app.window.position.text().endswith("…")
    edit_and_reload(app, held_kernel)
    assert app.window.banner.message.text().count("the stress test was cancelled")
    app.until(lambda: not app.controller.requests.is_busy)


def test_no_setting_or_results_file_runs_code(open_window, tmp_path):
    (path := tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    pane = {"engine": "serial", "variant": str(path), "knobs": {}}
    setup = {"panes": [pane], "baseline": 0, "selected": 0, "parameters": {}}
    settings_path().parent.mkdir()
    settings_path().write_text(
        json.dumps({"filter": "copy", "recent": [str(path)], "setups": {"copy": setup}})
    )
    (saved := tmp_path / "r.json").write_text(
        (DATA / "results-1.json").read_text("utf-8").replace("chunked", path.as_posix()), "utf-8"
    )
    app = open_window(saved)
    app.until(lambda: app.window.sweeps.record)
    app.checked()
    app.window.sweeps.apply(app.window.sweeps.record.results[0])
    app.window.commands.recent_menu.aboutToShow.emit()
    app.window.commands.recent_menu.actions()[-1].trigger()
    assert (app.window.kernels._seen, (tmp_path / "ran").exists()) == ({}, False)


def test_a_users_filter_takes_over_a_built_in_one_that_is_on_screen(app, tmp_path, own_catalogue):
    app.choose_filter("blur")
    app.checked()
    (path := tmp_path / "mine.py").write_text(OWN_BLUR)
    app.controller.opener.open_files([path])
    app.until(lambda: all(each and not each.case.variant.built_in for each in app.states))
    app.checked()
    assert all(each.is_right for each in app.states)
    assert set(app.window.sidebar.parameters.controls) == {"radius", "sigma"}
    assert [pane.variant for pane in app.controller.setup.panes] == ["reference", "tuned"]
    assert app.window.commands.filter_box.currentText() != "Gaussian blur"
    point = app.states[1].result

    path.write_text(OWN_BLUR.replace('"blur"', '"other"'))
    app.until(lambda: app.controller.workspace.filter_name == "other")
    app.window.sweeps.apply(point)
    assert "from another blur, which takes radius" in app.window.banner.message.text()
    app.choose_filter("blur")
    assert [each.case.variant.engine for each in app.states] == ["serial", "multicore", "cuda"]
    assert app.window.commands.filter_box.currentText() == "Gaussian blur"


def test_settings_for_a_users_filter_do_no_harm_to_its_built_in_namesake(open_window, photo):
    pane = {"engine": "serial", "variant": "mine", "knobs": {"tile": 4}}
    parameters = {"radius": 2, "sigma": 200}
    setup = {"parameters": parameters, "panes": [pane], "baseline": 0, "selected": 0}
    settings_path().parent.mkdir(parents=True)
    settings_path().write_text(json.dumps({"filter": "blur", "setups": {"blur": setup}}))
    app = open_window(photo)
    app.checked()
    assert [(each.case.variant.name, each.is_right) for each in app.states] == [("tuned", True)]
