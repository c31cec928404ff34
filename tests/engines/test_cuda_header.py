"""Which comments of a `.cu` file are its header."""

import pytest

from kernelscope.engines.compiled.header import Call, Header, read_header
from kernelscope.engines.user.files import read_kernels

NAME, REST = "// kernelscope: copy\n", "// sweep: WIDTH 32, 64\n// block: WIDTH x 4\n"
KERNEL = "__global__ void k(int* a, int* b)\n{\n%s\n}\n"
PLAIN = KERNEL % ""
PROSE = "// sweep: each thread walks its row\n// block: one for each tile\n"
LOOKALIKE = "// kernelscope: grey\n// sweep: DEPTH 1, 2\n// block: 8 x 8\n"


@pytest.mark.parametrize(
    "text",
    [
        NAME + REST + PLAIN,
        "\ufeff" + (NAME + REST + PLAIN).replace("\n", "\r\n"),
        "/* A licence's { text */\n#include <a.h>\n" + NAME + "#define OPEN {\n" + REST + PLAIN,
        NAME + "#define TWICE(x) do { \\\n x; x;\n__device__ char f() { return '{'; }\n" + REST,
        NAME + '__device__ void f() { printf("{ /* \\" "); } // {\n' + REST + PLAIN,
        'namespace a::b {\nextern "C" {\n  ' + NAME + "\t" + REST + PLAIN + "}}\n",
        NAME + "#if A\nvoid f(int a) {\n#else\nvoid f() {\n#endif\n}\n" + REST + PLAIN,
        PLAIN + NAME + REST,
        NAME + REST + KERNEL % (PROSE + LOOKALIKE),
        "__device__ void f() {\n{}\n" + LOOKALIKE + "}\n" + NAME + REST + PLAIN,
        "/*\n" + LOOKALIKE + "*/\n" + NAME + REST + PLAIN,
        PROSE + "\n" + NAME + REST + "\n" + PROSE + PLAIN,
    ],
)
def test_header_lines_are_found_and_prose_is_not(tmp_path, text):
    (tmp_path / "a.cu").write_bytes(text.encode())
    header = read_header(read_kernels(tmp_path / "a.cu").text)
    assert header == Header("copy", ["WIDTH 32, 64"], [Call(block=("WIDTH", "4"))])


@pytest.mark.parametrize(
    ("lines", "sweeps", "block"),
    [
        (PROSE, ["each thread walks its row"], ("one for each tile",)),
        ("\n// sweep: WIDTH 1.5, 2\n// block: WIDHT x 4\n", ["WIDTH 1.5, 2"], ("WIDHT", "4")),
    ],
)
def test_a_mistake_in_a_header_line_is_kept_to_be_reported(lines, sweeps, block):
    assert read_header(NAME + lines + PLAIN) == Header("copy", sweeps, [Call(block=block)])


def test_prose_that_an_older_file_may_have_is_no_call_or_grid():
    prose = "// call: it from main\n// grid: one thread for each pixel\n// shared: none\n"
    assert read_header(NAME + prose + "// call: k<<<1, 2>>>(a, b)\n" + PLAIN).calls == [Call()]


def test_launch_lines_serve_the_calls_above_them_or_else_all():
    lines = """// block: 16x8
        // call: first<float, 3>(out, min(rows, 4));
        // call: ns::second()
        // grid: (cols + 15) / 16 x rows  // One row for each block.
        // call: third(image)
        // block: dim3(TILE, 2)
        // shared: 4 * blockDim.x
    """
    block, grid = ("16", "8"), ("(cols + 15) / 16", "rows")
    assert read_header(NAME + lines + PLAIN).calls == [
        Call("first<float, 3>", ("out", "min(rows, 4)"), block, grid),
        Call("ns::second", (), block, grid),
        Call("third", ("image",), ("TILE", "2"), (), ("4 * blockDim_x",)),
    ]


def test_launch_lines_elsewhere_are_prose_unless_the_header_has_a_call():
    others = "\n// call: k(d_in, d_out);\n// grid: (cols/16, rows/16)\n// shared: 18\n"
    assert read_header(NAME + others + PLAIN).calls == [Call()]
    assert read_header(NAME + "// call: first()\n" + others + PLAIN).calls[1].shared == ("18",)
