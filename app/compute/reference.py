"""The right answer for an input and parameters, built tile by tile and shared among cases."""

from functools import partial

from kernelscope.cases import Case
from kernelscope.compute import tasks
from kernelscope.compute.shared import SharedArray
from kernelscope.compute.steps import CHECKING, Rank, Step
from kernelscope.compute.tasks import Estimate
from kernelscope.measure.checking import checked_share, tiles_for

KEPT_BYTES = 256 * 2**20
KEPT_COUNT = 24


class Reference:
    def __init__(self, case: Case, estimate: Estimate) -> None:
        crop, layout, work = estimate.crop, estimate.layout, estimate.work
        self.expected = SharedArray(*layout)
        self.tiles = tiles_for(
            case.filter, layout.shape[: len(case.spatial_shape)], work.operations
        )
        self.share = checked_share(self.tiles, layout.shape)
        self._fill = partial(tasks.fill_reference, case, crop)
        self._done = 0

    @property
    def progress(self) -> float:
        return self._done / len(self.tiles)

    def next_step(self) -> Step | None:
        if self._done == len(self.tiles):
            return None
        task = partial(self._fill, self.tiles[self._done :], self.expected)
        return Step(
            Rank.LONG_WORK, 0, CHECKING, task, self._advance, self, timed=False, common=True
        )

    def _advance(self, tiles: int, _alone: bool) -> None:
        self._done += tiles


class References:
    """The latest references of the latest input."""

    def __init__(self) -> None:
        self._kept: dict[tuple[object, ...], Reference] = {}

    def get(self, case: Case, estimate: Estimate) -> Reference:
        key = case.inputs.token, case.filter.name, case.parameters, repr(estimate.crop)
        reference = self._kept.pop(key, None) or Reference(case, estimate)
        room = min(KEPT_COUNT, KEPT_BYTES // reference.expected.array.nbytes + 1)
        recent = [item for item in self._kept.items() if item[0][0] == case.inputs.token]
        self._kept = dict([*recent[-room:], (key, reference)])
        return reference
