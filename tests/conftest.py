import gc
import importlib.util
import os
from collections import defaultdict

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# A GPU server may have no Qt, and everything else should run there.
collect_ignore = [] if importlib.util.find_spec("PySide6") else ["ui"]

# Compiling makes millions of objects, and frequent collections slow it down.
gc.set_threshold(50_000)

pytest_plugins = ["stand_in_driver"]

# Seeded, and without a deadline, since a first example may compile.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    os.environ.setdefault("KERNELSCOPE_CACHE", str(config.rootpath / ".pytest_cache" / "kernels"))


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELSCOPE_CONFIG", str(tmp_path / "config"))


@pytest.fixture
def own_catalogue(monkeypatch):
    """Variants and filters that a test registers are forgotten after it."""
    from kernelscope.engines.core.registry import registry

    registry.all_variants()
    copied = {key: dict(ladder) for key, ladder in registry._ladders.items()}
    monkeypatch.setattr(registry, "_ladders", defaultdict(dict, copied))
    monkeypatch.setattr(registry, "_displaced", {})
    monkeypatch.setattr(registry, "revision", object())
    monkeypatch.setattr(registry, "filters", dict(registry.filters))
