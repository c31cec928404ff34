"""The registers that describe a thread's place in its launch.

Those that depend on a real card, such as `%clock` and `%smid`, are left out, and so are refused.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from kernelscope.engines.core.image import Array
from kernelscope.engines.cuda.launch import Launch
from kernelscope.engines.cuda.limits import WARP_SIZE


def thread_index(axis: int, launch: Launch, thread: Array) -> Array:
    index: Array = thread // int(np.prod(launch.block[:axis])) % launch.block[axis]
    return index


def _lanes_below(thread: Array, included: int) -> Array:
    mask: Array = (1 << thread % WARP_SIZE + included) - 1
    return mask


BLOCK_INDICES = {f"%ctaid.{axis}": f"block_{axis}" for axis in "xyz"}
"""The scheduler keeps these, in the named fields of a warp's state."""
LAUNCH_VALUES: dict[str, Callable[[Launch, Array], Array | int]] = {
    **{f"%tid.{axis}": partial(thread_index, n) for n, axis in enumerate("xyz")},
    **{f"%ntid.{axis}": partial(lambda n, at, _: at.block[n], n) for n, axis in enumerate("xyz")},
    **{f"%nctaid.{axis}": partial(lambda n, at, _: at.grid[n], n) for n, axis in enumerate("xyz")},
    "%laneid": lambda _, thread: thread % WARP_SIZE,
    "%warpid": lambda _, thread: thread // WARP_SIZE,
    "%lanemask_eq": lambda _, thread: 1 << thread % WARP_SIZE,
    "%lanemask_lt": lambda _, thread: _lanes_below(thread, 0),
    "%lanemask_le": lambda _, thread: _lanes_below(thread, 1),
    "%lanemask_ge": lambda _, thread: ~_lanes_below(thread, 0),
    "%lanemask_gt": lambda _, thread: ~_lanes_below(thread, 1),
    "%dynamic_smem_size": lambda launch, _: launch.shared_bytes,
}
"""The others, from the launch and each thread's number in its block."""
SPECIAL_REGISTERS = BLOCK_INDICES.keys() | LAUNCH_VALUES.keys()
