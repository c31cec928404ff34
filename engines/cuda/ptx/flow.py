"""Orders a function's basic blocks so that lanes which run in address order reconverge.

Each block comes after all that lead to it, except along a loop's back edge. A loop's blocks stay
together, and end with one step that goes back to its head. So lanes wait for each other after a
branch, at the end of each iteration, and after a loop.
"""

from collections.abc import Iterator

from kernelscope.engines.cuda.ptx.steps import Effect, Line, Step
from kernelscope.engines.cuda.ptx.syntax import Label, Place

_ENDINGS = "goto", "branch", "exit", "return"
Blocks = dict[Label, list[Line]]


def _ending(block: list[Line]) -> Step:
    assert isinstance(block[-1], Step)
    return block[-1]


def _successors(block: list[Line]) -> list[Label]:
    return [each for each in _ending(block).operands if isinstance(each, Label)]


def _redirect(block: list[Line], changes: dict[Label, Label]) -> None:
    operands = (changes.get(o, o) if isinstance(o, Label) else o for o in _ending(block).operands)
    block[-1] = _ending(block)._replace(operands=tuple(operands))


def _basic_blocks(lines: list[Line]) -> Blocks:
    """Split the lines, which start with a label and end with an ending. Nothing falls through."""
    blocks: Blocks = {}
    block, place = list[Line](), Place("", 0)
    for before, line in zip([None, *lines], lines, strict=False):
        opcode = before.opcode if isinstance(before, Step) else ""
        if isinstance(line, Label) and opcode != "call":  # A call returns to the same block.
            if before and opcode not in _ENDINGS:
                block.append(Step("goto", (line,), place))
            block = blocks[line] = []
        elif opcode not in _ENDINGS or not block:
            block.append(line)
            place = line.place if isinstance(line, Step) else place
        else:
            block = [line]  # Nothing can reach it.
    return blocks


def _skip_empty_blocks(blocks: Blocks) -> None:
    empty = (each for each in blocks.items() if len(each[1]) == 1)
    skips = {label: _successors(b)[0] for label, b in empty if _ending(b).opcode == "goto"}
    for block in blocks.values():
        _redirect(block, skips)


def _reverse_postorder(blocks: Blocks, head: Label, within: set[Label]) -> list[Label]:
    order, seen, stack = [], {head}, [(head, _successors(blocks[head]))]
    while stack:
        if not stack[-1][1]:
            order.append(stack.pop()[0])
        elif (label := stack[-1][1].pop(0)) in within and label not in seen:
            seen.add(label)
            stack.append((label, _successors(blocks[label])))
    return order[::-1]


def _components(blocks: Blocks, head: Label, within: set[Label]) -> Iterator[list[Label]]:
    """The strongly connected components, in topological order, by Kosaraju's algorithm."""
    order = _reverse_postorder(blocks, head, within)
    predecessors: dict[Label, list[Label]] = {label: [] for label in order}
    for label in order:
        for successor in _successors(blocks[label]):
            predecessors.get(successor, []).append(label)
    left = set(order)
    for first in order:
        if first in left:
            left.remove(first)
            component = [first]
            for label in component:
                found = left.intersection(predecessors[label])
                component += found
                left -= found
            yield component


def _may_poll(line: Line) -> bool:
    if isinstance(line, Label):
        return False
    return line.opcode == "call" or bool(line.site and line.site.effect >= Effect.VOLATILE_LOAD)


def _ordered(blocks: Blocks, head: Label, within: set[Label]) -> Iterator[Line]:
    for component in _components(blocks, head, within):
        first = component[0]
        if len(component) == 1 and first not in _successors(blocks[first]):
            yield from (first, *blocks[first])
            continue
        latch = Label(f"{first.name} again")
        for label in component:
            _redirect(blocks[label], {first: latch})
        polls = any(_may_poll(line) for label in component for line in blocks[label])
        yield from _ordered(blocks, first, set(component))
        yield latch
        yield Step("repeat.polls" if polls else "repeat", (first,), _ending(blocks[first]).place)


def in_reconverging_order(lines: list[Line]) -> list[Line]:
    """A function's lines, without those that cannot be reached."""
    blocks = _basic_blocks(lines)
    _skip_empty_blocks(blocks)
    return list(_ordered(blocks, next(iter(blocks)), set(blocks)))
