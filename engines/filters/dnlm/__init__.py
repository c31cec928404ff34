"""Deceived non-local means."""
