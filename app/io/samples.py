"""The built-in sample images. `assets/CREDITS.md` credits the photographers."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernelscope import assets
from kernelscope.engines.core.errors import unknown_name
from kernelscope.engines.core.filter import Generated
from kernelscope.engines.core.image import Image
from kernelscope.engines.core.registry import registry
from kernelscope.io.read import read_image

ASSETS = Path(assets.__file__).parent


class SampleImage(NamedTuple):
    """A built-in photograph, and how much noise to add to it."""

    title: str
    file: str
    noise: float = 0
    """The standard deviation of the Gaussian noise that is added, in levels."""


PHOTOGRAPHS = {
    "noisy-camera": SampleImage("Cameraman, noisy", "camera.png", noise=16),
    "noisy-cat": SampleImage("Cat, noisy", "chelsea.png", noise=16),
    "noisy-rocket": SampleImage("Rocket, noisy", "rocket.jpg", noise=16),
    "camera": SampleImage("Cameraman", "camera.png"),
    "coffee": SampleImage("Coffee", "coffee.png"),
}


def _generated() -> dict[str, Generated]:
    return {each.name: each for owner in registry.filters.values() for each in owner.generated}


def sample_titles() -> dict[str, str]:
    """The samples' titles by name: photographs, then the images that filters generate."""
    return {name: each.title for name, each in (PHOTOGRAPHS | _generated()).items()}


def load_sample(name: str) -> Image:
    if name not in sample_titles():
        raise unknown_name("sample", name, sample_titles())
    if generated := _generated().get(name):
        return Image.from_array(generated.make(), name=generated.title)
    sample = PHOTOGRAPHS[name]
    image = read_image(ASSETS / "samples" / sample.file)
    noise = np.random.default_rng(0).normal(0, sample.noise, image.pixels.shape)
    pixels = np.clip(np.rint(image.pixels + noise), 0, 255).astype(np.uint8)
    return replace(image, pixels=pixels, name=sample.title, clean=image if sample.noise else None)
