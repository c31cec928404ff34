"""Colour to grey."""
