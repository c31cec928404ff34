"""The 3-D exponential smoother."""
