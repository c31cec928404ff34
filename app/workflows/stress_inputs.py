"""The inputs that Stress generates: plain ones of any size, and special values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernelscope.engines.core.filter import Filter
from kernelscope.engines.core.image import Array, Image, full_scale

OUTLIER = 1e3
"""Beside a larger one, a float32 running sum or transform really loses the other values."""


def _white(dtype: np.dtype[Any]) -> float:
    """Wide integers get 16-bit values. Their whole range would overflow almost any sum."""
    return min(full_scale(dtype), 2**16 - 1)


def _patches(like: Image, shape: tuple[int, int], pages: int, number: int) -> Image:
    """Patches under noise, from black to white, of the type and channels that the user has."""
    generator = np.random.default_rng([*shape, number])
    spatial = (pages, *shape) if like.is_stack else shape
    full = (*spatial, 3) if like.is_colour else spatial
    coarse = generator.random([-(-side // 4) for side in full])
    patches = coarse[np.ix_(*(np.arange(side) // 4 for side in full))]
    values = np.clip(1.2 * patches - 0.1 + generator.normal(0, 0.08, full), 0, 1)
    dtype, name = like.pixels.dtype, f"Stress input {shape[1]}×{shape[0]}"
    pixels = values > 0.5 if dtype.kind == "b" else (values * _white(dtype)).astype(dtype)
    return Image(pixels, like.is_stack, name)


def plain_inputs(
    definition: Filter, like: Sequence[Image], shape: tuple[int, int], count: int
) -> list[Image]:
    """`count` inputs that go together, of which the first has `shape`."""
    return [
        _patches(like[min(number, len(like) - 1)], each, 1 + sum(shape) % 3, number)
        for number, each in enumerate(definition.input_shapes(shape, count))
    ]


def _scattered(pixels: Array, values: Sequence[float]) -> Array:
    """A copy with these values at a few places, the first and the last among them."""
    changed, count = pixels.copy(), 4 * len(values)
    changed.flat[np.linspace(0, pixels.size - 1, count).astype(int)] = np.resize(values, count)
    return changed


def _special_values(pixels: Array) -> dict[str, Array]:
    white = _white(pixels.dtype)
    kinds = {
        "only black": np.zeros_like(pixels),
        "only white": np.full_like(pixels, white),
        "only black and white": np.where(pixels > white / 2, white, 0).astype(pixels.dtype),
    }
    if pixels.dtype.kind == "i":
        kinds["negative values"] = pixels - pixels.dtype.type(white // 2)
    if pixels.dtype.kind == "f":
        kinds |= {
            "negative values": 2 * pixels - 1,
            "values over 1": 1000 * pixels,
            "outliers": _scattered(pixels, [OUTLIER, -OUTLIER]),
            "denormal values and −0": _scattered(pixels, [1e-40, -0.0]),
            "NaN": _scattered(pixels, [np.nan]),
            "infinities": _scattered(pixels, [np.inf, -np.inf]),
        }
    return kinds


def special_inputs(plain: Sequence[Image]) -> Iterator[tuple[str, list[Image]]]:
    """Each kind of special value by name, in each of the inputs in turn."""
    for number, image in enumerate(plain):
        for kind, pixels in _special_values(image.pixels).items():
            yield kind, [*plain[:number], replace(image, pixels=pixels), *plain[number + 1 :]]
