"""The shape of a kernel launch, checked against the hardware's limits."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from kernelscope.engines.core.errors import KernelError
from kernelscope.engines.cuda.limits import MAX_GRID, block_problem, shared_problem


class Launch(NamedTuple):
    """A launch configuration: grid, block and dynamic shared memory."""

    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    """Dynamic shared memory."""

    @classmethod
    def checked(
        cls,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        _stream: object = 0,
        shared_bytes: int = 0,
    ) -> Self:
        """Validate what `kernel[…]` was given and pad it to three axes, or raise KernelError."""
        grid, block = _axes(grid), _axes(block)
        if problem := block_problem(block):
            raise KernelError(problem)
        for axis, blocks, limit in zip("xyz", grid, MAX_GRID, strict=False):
            if not 1 <= blocks <= limit:
                raise KernelError(
                    f"the grid has {blocks:,} blocks along {axis}, and the limit is 1 to {limit:,}"
                )
        check_shared(shared_bytes)
        return cls((*grid, 1, 1)[:3], (*block, 1, 1)[:3], int(shared_bytes))

    @property
    def threads_per_block(self) -> int:
        return math.prod(self.block)


def _axes(sizes: int | Sequence[int]) -> tuple[int, ...]:
    try:
        axes = tuple(map(operator.index, sizes if isinstance(sizes, Sequence) else [sizes]))
    except TypeError:
        raise KernelError(
            f"a grid or block is whole numbers, not {sizes}: divide with //"
        ) from None
    if not 1 <= len(axes) <= 3:
        raise KernelError(f"a grid or block has one to three axes, not {len(axes)}")
    return axes


def check_shared(size: int) -> None:
    if problem := shared_problem(size):
        raise KernelError(problem)


def blocks_for(items: int, per_block: int) -> int:
    return max(1, -(-items // per_block))


def covering(shape: Sequence[int], block: Sequence[int]) -> tuple[int, int]:
    """The grid that gives each (row, col) of `shape` a thread, with x along the columns."""
    return blocks_for(shape[1], block[0]), blocks_for(shape[0], block[1])


def covered_shape(arrays: Sequence[Any], is_stack: bool) -> Sequence[int]:
    """The rows and columns of the output, which comes last. For a line, those of the input."""
    shape: Sequence[int] = arrays[-1].shape if len(arrays[-1].shape) > 1 else arrays[0].shape
    is_colour = len(shape) > 2 and shape[-1] == 3 and len(arrays[0].shape) > 2 + is_stack
    return shape[-3:-1] if is_colour else shape[-2:]
