"""One folder a filter: `definition.py`, `cpu.py`, `cuda.py` and, where it has a peer, `bench.py`."""
