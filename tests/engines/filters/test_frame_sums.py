import cv2
import numpy as np
import pytest

import kernelscope as ks
from kernelscope.engines.core.image import SAMPLE_TYPES
from kernelscope.engines.core.knobs import ENGINES
from kernelscope.engines.filters.frame_sums.definition import totals
from support import assert_right, expected, picture


def test_the_reference_agrees_with_opencv():
    frame, first, second = (picture((37, 50), seed=seed) for seed in range(3))
    pairs = (frame[:, :-1], frame[:, 1:]), (frame[:-1], frame[1:]), (frame, first), (frame, second)
    right, below, inter1, inter2 = (cv2.norm(*pair, cv2.NORM_L1) for pair in pairs)
    sums = expected("frame-sums", frame, first, second)
    assert list(totals(sums).values()) == [right + below, inter1, inter2, frame.sum()]
    assert (sums.shape, sums[3, 2, 3]) == ((4, 3, 4), frame[32:, 48:].sum())


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", SAMPLE_TYPES)
@pytest.mark.parametrize("cols", [16, 32, 36, 64, 97, 1072])
def test_tuned_at_every_kind_of_width(engine, dtype, cols):
    frames = [picture((35, cols), dtype, seed) for seed in range(3)]
    assert_right("frame-sums", *frames, engine=engine)


@pytest.mark.parametrize(
    ("dtype", "total"), [(np.uint8, 528_768_000), (np.uint16, 135_893_376_000)]
)
def test_black_against_white_does_not_overflow(dtype, total):
    white = np.full((1080, 1920), np.iinfo(dtype).max, dtype)
    result = ks.run("frame-sums", white, np.zeros_like(white), white)
    assert result.status == "ok"
    assert result.values == {"intra": 0, "inter1": total, "inter2": 0, "dc": total}


def test_a_chequerboard_does_not_overflow_a_lane():
    board = (np.indices((32, 64)).sum(axis=0) % 2 * 255).astype(np.uint8)
    assert ks.apply("frame-sums", board)[0, 0, 0] == 2 * 256 * 255


def test_frames_of_different_sizes_are_refused():
    with pytest.raises(ks.InputError, match="is 9×8 8-bit grey, but input 1 is 8×8"):
        ks.apply("frame-sums", picture((8, 8)), picture((8, 8)), picture((8, 9)))
