"""One folder a filter: `definition.py`, `cpu.py`, `cuda.py` and, with a peer, `bench.py`."""
