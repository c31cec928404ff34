"""The serial and multicore engines."""
