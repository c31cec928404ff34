"""The input, unchanged. Its speed is the ceiling for every memory-bound filter."""

from kernelscope.engines.core.filter import Filter, Work
from kernelscope.engines.core.image import Image
from kernelscope.engines.core.tolerance import compare_pictures

FILTER = Filter(
    name="copy",
    title="Copy",
    summary="Changes nothing. No filter that reads and writes as much can be faster.",
    sample="coffee",
    arrange=lambda images: images,
    reference=lambda image: lambda region: image[region],
    compare=lambda output, expected, _inputs: compare_pictures(
        output, expected, 0, len(Image.from_array(output).spatial_shape)
    ),
    work=lambda image: Work(operations=image.size, bytes=2 * image.nbytes),
)
