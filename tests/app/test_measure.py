import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelscope.engines.binding import Sample, Transfers
from kernelscope.measure import checking, timing
from kernelscope.measure.cropping import choose_crop, extent
from kernelscope.measure.timing import differ, duration_text, is_settled, summarise


def timed(walls):
    return summarise([Sample(float(wall), None) for wall in walls])


@pytest.mark.parametrize(
    ("count", "low", "high"), [(6, 1, 6), (9, 2, 8), (20, 6, 15), (100, 40, 61)]
)
def test_the_interval_is_the_binomial_one(count, low, high):
    result = timed(range(count, 0, -1))
    assert (result.low, result.median, result.high) == (low, (count + 1) / 2, high)


def test_sampling_stops_at_the_noise_target_or_the_budget():
    quiet, noisy = timed([1e-3] * 15), timed([1e-3, 2e-3] * 10)
    assert is_settled(quiet, 0.15)
    assert not is_settled(timed([1e-3] * 8), 0.08)
    assert not is_settled(noisy, 0.2)
    assert is_settled(noisy, timing.BUDGET_SECONDS)
    assert not is_settled(timed([1, 1]), 2)
    assert is_settled(timed([5]), 5)


def test_noise_is_no_difference_and_a_fifth_is_one():
    generator = np.random.default_rng(0)

    def measured(scale):
        return timed(scale * (1 + generator.exponential(0.08, 30)))

    assert sum(differ(measured(1), measured(1)) for _ in range(200)) <= 4
    assert sum(differ(measured(1), measured(1.2)) for _ in range(200)) >= 196
    assert not differ(timed([1.0]), timed([1.1]))


def test_transfers_count_end_to_end_only():
    result = summarise([Sample(1, None, Transfers(2, 3, 4))])
    assert (result.median, result.end_to_end, result.scaled(2).end_to_end) == (1, 10, 20)


def test_durations():
    seconds = [4.2e-5, 9.996e-4, 0.019, 0.25, 2.1, 100, 600]
    texts = ["42.0 µs", "1.00 ms", "19.0 ms", "250 ms", "2.10 s", "100 s", "10.0 min"]
    assert [duration_text(each) for each in seconds] == texts


def test_only_slow_cases_are_cropped():
    def crop(shape, seconds, emulated=False, power=1):
        return choose_crop(
            shape, seconds, emulated, lambda part: (np.prod(extent(part)) / np.prod(shape)) ** power
        )

    assert crop((512, 512), 3) is None
    assert crop((128, 128), 1000, emulated=True) is None
    assert crop((512, 512), 60) == (slice(224, 288), slice(224, 288))
    assert extent(crop((1, 4096), 60)) == (1, 64)
    assert extent(crop((60, 401, 501), 1e6, power=2)) == (16, 16, 16)


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([1, 1e3, 1e5, 1e7]))
def test_tiles_never_overlap_and_always_hold_the_corners_and_edges(rows, cols, cost):
    tiles = checking.plan_tiles((rows, cols), rows * cols * cost)
    covered = np.zeros((rows, cols), np.uint8)
    for tile in tiles:
        covered[tile] += 1
    assert covered.max() == 1
    assert covered[np.ix_([0, -1], [0, -1])].all()
    assert checking.checked_share(tiles, (rows, cols)) == pytest.approx(covered.mean())
    if rows * cols * cost <= checking.REFERENCE_OPERATIONS:
        assert covered.all()
