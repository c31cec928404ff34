"""Where compiled kernels are kept between runs."""

import functools
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

FOLDER_VARIABLE = "KERNELSCOPE_CACHE"


def _sources_digest() -> str:
    # numba notices edits to a kernel's own file only, not to the helpers that it calls.
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


@functools.cache
def cache_folder() -> Path | None:
    """The folder for this version of the engines, or None where it cannot be written."""
    root = os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("kernelscope", False)
    folder = Path(root) / f"kernels-{_sources_digest()}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder
