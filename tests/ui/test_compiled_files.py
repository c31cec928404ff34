import shutil

import pytest

from kernelscope.workflows.kernel_files import template


@pytest.mark.skipif(not shutil.which("gcc"), reason="there is no C compiler")
def test_a_c_file_runs_again_when_it_or_its_header_is_saved(app, tmp_path, own_catalogue):
    text = template("openmp.c").replace("#define BAND 8", '#include "red.h"').replace("30", "RED")
    (header := tmp_path / "red.h").write_text("#define RED 30\n")
    (path := tmp_path / "mine.c").write_text(text)
    app.window.kernels.load([path])
    app.until(lambda: app.controller.setup.selected.variant == "my_c_grey")
    app.until(lambda: app.states[-1] and app.states[-1].is_right and app.states[-1].timing)
    frame = app.frames[-1]

    header.write_text("#define RED 10\n")
    app.until(lambda: frame.verdict.text() == "✗ Wrong")
    path.write_text(text.replace("long row = 0", "row = 0"))
    app.until(lambda: frame.view.is_stale)
    assert frame.view.notice.startswith("mine.c line 10: 'row' undeclared")
    path.write_text(template("openmp.c"))
    app.until(lambda: frame.verdict.text() == "✓ Right" and not frame.view.is_stale)
