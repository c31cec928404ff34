"""The GPUs that CUDA code can be shown for, and the one or two that the user has chosen."""

from dataclasses import dataclass

from kernelscope.engines.cuda.cards import USUAL_CARD, Card, cards
from kernelscope.view.workspace import Workspace


@dataclass
class Gpus:
    workspace: Workspace
    installed: Card | None = None

    @property
    def by_name(self) -> dict[str, Card]:
        return ({self.installed.name: self.installed} if self.installed else {}) | cards()

    @property
    def first(self) -> Card:
        return self.by_name.get(self.workspace.cards[0]) or self.installed or cards()[USUAL_CARD]

    @property
    def second(self) -> Card | None:
        return self.by_name.get(self.workspace.cards[1])

    def choose(self, name: str, second: bool) -> None:
        self.workspace.cards[second] = name
