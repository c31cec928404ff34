"""Mirrored borders for the CPU kernels that read a pixel's neighbours."""

from kernelscope.engines.core.image import Array
from kernelscope.engines.cpu.decorators import inline
from kernelscope.engines.filters.nlm.tiles import mirror


@inline
def mirror_ends(line: Array, first: int, cols: int, channels: int, radius: int) -> None:
    """Add `radius` mirrored pixels at each end of the `cols` pixels that start at line[first]."""
    for step in range(radius):
        for col in -1 - step, cols + step:
            source, target = first + mirror(col, cols) * channels, first + col * channels
            for channel in range(channels):
                line.flat[target + channel] = line.flat[source + channel]


def as_lines(image: Array) -> Array:
    """View an image as [row, value], so that a pixel's neighbour is `channels` values away."""
    return image.reshape(len(image), -1)
