"""The sample photographs. `assets/CREDITS.md` says whose they are."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernelscope import assets
from kernelscope.engines.image import Image
from kernelscope.files.reading import read_image

ASSETS = Path(assets.__file__).parent


class Sample(NamedTuple):
    title: str
    file: str
    noise: float = 0
    """The standard deviation of the Gaussian noise that is added, in levels."""


SAMPLES = {
    "noisy-camera": Sample("Cameraman, noisy", "camera.png", noise=16),
    "noisy-cat": Sample("Cat, noisy", "chelsea.png", noise=16),
    "noisy-rocket": Sample("Rocket, noisy", "rocket.jpg", noise=16),
    "camera": Sample("Cameraman", "camera.png"),
    "coffee": Sample("Coffee", "coffee.png"),
}


def load_sample(name: str) -> Image:
    sample = SAMPLES[name]
    image = read_image(ASSETS / "samples" / sample.file)
    noise = np.random.default_rng(0).normal(0, sample.noise, image.pixels.shape)
    pixels = np.clip(np.rint(image.pixels + noise), 0, 255).astype(np.uint8)
    return replace(image, pixels=pixels, name=sample.title)
