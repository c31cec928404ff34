"""The right answer for an input and parameters, built step by step and shared among cases."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from kernelscope.case import Case
from kernelscope.engines.core.filter import Layout, Region
from kernelscope.measure.tiles import all_tiles, checked_share, share_text, tiles_for
from kernelscope.scheduler.step import Activity, Priority, Step
from kernelscope.shared_array import SharedArray
from kernelscope.worker import verify
from kernelscope.worker.tasks import Estimate

KEPT_BYTES = 256 * 2**20
KEPT_COUNT = 24


class Reference:
    """The filter's plain reference, over all of the output or, where it is slow, some tiles."""

    priority = Priority.LONG_WORK

    def __init__(
        self, case: Case, crop: Region | None, layout: Layout, tiles: Sequence[Region]
    ) -> None:
        self._case, self._crop, self._layout = case, crop, layout
        self.expected, self.tiles = SharedArray(*layout), tiles
        self.share = checked_share(tiles, layout.shape)
        self.seconds = 0.0
        """How long it has taken."""
        self.cross_check: str | None = None
        """The variant that gave the answer outside the plain reference's tiles."""
        self._done = 0
        self._completions: dict[tuple[str, ...], Completion] = {}

    @property
    def progress(self) -> float:
        return self._done / len(self.tiles)

    @property
    def note(self) -> str:
        """How the output was checked, unless that was wholly against the plain reference."""
        if self.share == 1:
            return ""
        return f"{share_text(self.share)} checked so far (corners, edges and seeded tiles)"

    def next_step(self) -> Step[Any] | None:
        if self._done == len(self.tiles):
            return None
        remaining = self.tiles[self._done :]
        task = partial(verify.fill_reference, self._case, self._crop, remaining, self.expected)
        return Step(task, self, self.priority, Activity.CHECKING, self._advance, exclusive=True)

    def _advance(self, answer: tuple[int, float], _alone: bool) -> None:
        self._done += answer[0]
        self.seconds += answer[1]

    def completed_for(self, case: Case) -> "Reference":
        """One that covers the whole output, without the help of the case's own variant."""
        if self.share == 1:
            return self
        names = tuple(each for each in case.filter.cross_checks if each != case.variant.name)
        if names not in self._completions:
            self._completions[names] = Completion(self, names)
        return self._completions[names]


class Completion(Reference):
    """The whole answer, from the first of some variants that agrees with the reference's tiles.

    If none does, the plain reference works out all of it after all.
    """

    priority = Priority.WHOLE_CHECK

    def __init__(self, begun: Reference, names: Sequence[str]) -> None:
        case, layout = begun._case, begun._layout
        tiles = all_tiles(layout.shape[: len(case.spatial_shape)])
        super().__init__(case, begun._crop, layout, tiles)
        self._known, self._known_share = (begun.tiles, begun.expected), begun.share
        self._untried = list(names)

    @property
    def note(self) -> str:
        if self.cross_check is None:
            return ""
        return (
            f"checked against {self.cross_check}, which agreed with the reference on "
            f"{share_text(self._known_share)} of the image"
        )

    def next_step(self) -> Step[Any] | None:
        if self.cross_check or not self._untried:
            return super().next_step()
        given = self._case, self._crop, self._untried[0], *self._known, self.expected
        task = partial(verify.cross_check, *given)
        return Step(task, self, self.priority, Activity.CHECKING, self._tried, exclusive=True)

    def _tried(self, agrees: bool, _alone: bool) -> None:
        name = self._untried.pop(0)
        if agrees:
            self.cross_check, self._done = name, len(self.tiles)


class References:
    """A cache of the latest references for the latest input."""

    def __init__(self) -> None:
        self._kept: dict[tuple[object, ...], Reference] = {}

    def get(self, case: Case, estimate: Estimate) -> Reference:
        key = case.inputs.token, case.filter.name, case.parameters, repr(estimate.crop)
        if (reference := self._kept.pop(key, None)) is None:
            spatial = estimate.layout.shape[: len(case.spatial_shape)]
            tiles = tiles_for(case.filter, spatial, estimate.work.operations)
            reference = Reference(case, estimate.crop, estimate.layout, tiles)
        room = min(KEPT_COUNT, KEPT_BYTES // reference.expected.array.nbytes + 1)
        recent = [item for item in self._kept.items() if item[0][0] == case.inputs.token]
        self._kept = dict([*recent[-room:], (key, reference)])
        return reference
