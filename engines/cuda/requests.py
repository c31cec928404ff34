"""Coalescing and bank conflicts of a warp's requests, as in the CUDA C++ Programming Guide.

Global memory moves aligned 32-byte sectors. Shared memory has 32 banks, each serving one 4-byte
word per cycle, broadcast to all lanes that read it. 8-byte accesses go half a warp at a time, and
16-byte ones a quarter.
"""

from typing import NamedTuple

import numpy as np

from kernelscope.engines.core.image import Array
from kernelscope.engines.cuda.limits import WARP_SIZE
from kernelscope.engines.cuda.traces import BANK_BYTES, BANKS, SECTOR_BYTES

_PLACE_BITS = 40


class Costs(NamedTuple):
    """The bytes requested, sectors fetched and bank-conflict ways of each request."""

    asked_bytes: Array
    sectors: Array
    ways: Array


def _distinct(groups: Array, places: Array) -> tuple[Array, Array]:
    pairs = np.unique(groups << _PLACE_BITS | places)
    return pairs >> _PLACE_BITS, pairs & (1 << _PLACE_BITS) - 1


def costs_of(requests: Array, lanes: Array, offsets: Array, size: int) -> Costs:
    """Cost the requests, from each access's request number (from 0), lane and byte offset."""
    asked = size * np.bincount(_distinct(requests, offsets)[0])
    ends = np.concatenate([offsets, offsets + size - 1]) // SECTOR_BYTES
    sectors = np.bincount(_distinct(np.tile(requests, 2), ends)[0])
    phases = max(1, size // BANK_BYTES)
    # Wide accesses are aligned, so their first words conflict just as their others do.
    phase_numbers = requests * phases + lanes * phases // WARP_SIZE
    groups, words = _distinct(phase_numbers, offsets // BANK_BYTES)
    conflicts = np.bincount(groups * BANKS + words % BANKS, minlength=len(asked) * phases * BANKS)
    return Costs(asked, sectors, conflicts.reshape(len(asked), -1).max(axis=1))
