"""The tasks that fill the disk cache with the built-in CPU kernels, ahead of their first use."""

from kernelscope.case import Case, Inputs
from kernelscope.engines.core import disk_cache
from kernelscope.engines.core.knobs import THREADS
from kernelscope.engines.core.registry import filter_package, registry
from kernelscope.engines.core.variant import Variant
from kernelscope.io.samples import load_sample
from kernelscope.worker import tasks


def _marker(variant: Variant) -> str:
    digest = disk_cache.filter_digest(filter_package(variant.filter))
    return f"precompiled-{variant.filter}-{variant.name}-{digest}"


def uncompiled(variants: list[Variant]) -> list[Variant]:
    """Those that are not yet in the cache, with each filter's `tuned` first."""
    if disk_cache.cache_folder() is None:
        return []
    # The serial engine runs the same kernels, and CUDA kernels are not cached.
    ours = (each for each in variants if THREADS in each.knobs)
    lacking = [each for each in ours if not disk_cache.recall(_marker(each))]
    return sorted(lacking, key=lambda each: each.name != "tuned")


def precompile(variant: Variant) -> None:
    """Compile what the variant needs for its filter's sample image."""
    definition = registry.filter_for(variant)
    inputs = Inputs.of(definition, definition.accept([load_sample(definition.sample)]))
    tasks.estimate(Case.of(variant, inputs, {}))
    disk_cache.keep(_marker(variant), True)
