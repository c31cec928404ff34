"""The library in a real IPython kernel."""

import base64
import os

import pytest
from jupyter_client.manager import start_new_kernel

FILTER = """
@ks.filter("divide", parameters={{"by": {values}}})
def divide(image, by):
    return image // by + {offset}
"""
VARIANT = """
@ks.variant("divide", engine="serial")
@numba.njit
def mine(image, out, by):
    for row in range(len(image)):
        for col in range(image.shape[1]):
            out[row, col] = image[row, col] // by + {offset}
"""
VERDICTS = "[(each.variant, each.status) for each in ks.compare('divide', image)]"


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs code, and gives its outputs by the type of their message."""
    folder = tmp_path_factory.mktemp("notebook")
    with pytest.MonkeyPatch.context() as patch:
        for name in "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR":
            patch.setenv(name, str(folder))
        # ipykernel leaves the standard streams alone if it sees this variable.
        variables = {name: v for name, v in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        manager, client = start_new_kernel(startup_timeout=120, cwd=folder, env=variables)

    def run(code):
        outputs = {}

        def keep(message):
            outputs.setdefault(message["msg_type"], []).append(message["content"])

        reply = client.execute_interactive(code, output_hook=keep, timeout=200)["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        assert "stream" not in outputs, "nothing should be printed, not even a warning"
        return outputs

    try:
        run("import numba, numpy as np, kernelscope as ks")
        run("image = np.arange(192, dtype=np.uint8).reshape(12, 16)")
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture
def defined(cell):
    cell(FILTER.format(values=[2, 3], offset=0))
    cell(VARIANT.format(offset=0))


def shown(outputs, kind="text/plain"):
    (result,) = outputs["execute_result"]
    return result["data"][kind]


def test_running_a_cell_again_replaces_its_variant_or_filter(cell, defined):
    assert shown(cell(VERDICTS)) == "[('reference', 'ok'), ('mine', 'ok')]"
    cell(VARIANT.format(offset=1))
    assert shown(cell(VERDICTS)) == "[('reference', 'ok'), ('mine', 'wrong')]"
    assert shown(cell("ks.check('divide', image)")).startswith("✗ serial mine fails on")
    cell(FILTER.format(values=[5, 7], offset=1))
    assert shown(cell(VERDICTS)) == "[('reference', 'ok'), ('mine', 'ok')]"
    assert shown(cell("ks.compare('divide', image, variant='mine')[0].parameters")) == "{'by': 5}"


def test_a_comparison_shows_as_a_table(cell, defined):
    outputs = cell("ks.compare('divide', image)")
    assert shown(outputs, "text/html").count("✓ Right</td>") == 2
    assert shown(outputs).count("✓ Right") == 2


def test_a_sweep_shows_its_progress_and_then_its_plot(cell, defined):
    outputs = cell("ks.sweep('divide', image, by=[2, 3])")
    page = shown(outputs, "text/html")
    assert page.count("✓ Right</td>") == 2
    assert base64.b64decode(page.partition("base64,")[2].partition('"')[0]).startswith(b"\x89PNG")
    assert len(outputs["display_data"]) == 1
    *bars, last = (each["data"]["text/plain"] for each in outputs["update_display_data"])
    assert any("0/2" in each for each in bars)
    assert any("1/2" in each and "serial mine" in each for each in bars)
    assert last == ""
