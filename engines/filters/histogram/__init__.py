"""A histogram of grey levels."""
