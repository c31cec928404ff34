"""The median filter."""
