import numpy as np
import pytest

import kernelscope as ks
from kernelscope.engines.filters.copy.cpu import STREAMING_BYTES


@pytest.mark.parametrize("engine", ["serial", "multicore"])
@pytest.mark.parametrize("size", [1, 63, 4097, STREAMING_BYTES + 77])
@pytest.mark.parametrize("offset", [1, 64])
def test_it_copies_every_byte_and_no_more_at_any_alignment(engine, size, offset):
    source = np.random.default_rng(0).integers(1, 256, (1, size), np.uint8)
    memory = np.zeros((1, size + 200), np.uint8)
    out = ks.apply("copy", source, engine=engine, out=memory[:, offset : offset + size])
    assert np.array_equal(out, source)
    assert np.count_nonzero(memory) == size


def test_a_colour_stack_is_copied_whole():
    stack = np.random.default_rng(0).random((3, 4, 5, 3), np.float32)
    result = ks.run("copy", stack)
    assert result.status == "ok"
    assert np.array_equal(result.output, stack)
