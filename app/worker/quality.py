"""How close an output is to a clean image, as a peak signal-to-noise ratio (PSNR)."""

import math

import numpy as np

from kernelscope.engines.core.border import NO_BORDER, Border
from kernelscope.engines.core.filter import Region
from kernelscope.engines.core.image import full_scale
from kernelscope.shared_array import SharedArray

STRIP_VALUES = 1 << 20


def psnr(
    output: SharedArray, clean: SharedArray, crop: Region | None = None, border: Border = NO_BORDER
) -> float | None:
    """In decibels, or None where the arrays differ in shape or the figure is not finite.

    The peak is the white of the clean image's type. For floats beyond 0 to 1, it is the range.
    """
    whole, ours = clean.array, output.array
    theirs = whole[crop or ()]
    if ours.shape != theirs.shape or ours.dtype.kind == "c":
        return None
    inside = border.inside(ours.shape)
    ours, theirs = ours[inside], theirs[inside]
    peak, squares = full_scale(whole.dtype), 0.0
    if whole.dtype.kind == "f" and (whole.min() < 0 or whole.max() > 1):
        peak = float(whole.max()) - float(whole.min())
    rows = max(1, STRIP_VALUES // ours[0].size)
    with np.errstate(invalid="ignore"):
        for top in range(0, len(ours), rows):
            strip = slice(top, top + rows)
            squares += float(np.square(ours[strip].astype(np.float64) - theirs[strip]).sum())
    if not (0 < squares < math.inf and 0 < peak < math.inf):
        return None
    return 10 * math.log10(peak**2 * ours.size / squares)
