"""The CUDA engine: a real GPU where there is one, and an emulator elsewhere."""
