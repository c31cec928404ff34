"""Sobel edge strength."""
