"""A video encoder's pre-analysis."""
