"""A plain copy."""
