"""The 2-D Fourier transform of real data."""
