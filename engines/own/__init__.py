"""The user's own kernels and filters."""
