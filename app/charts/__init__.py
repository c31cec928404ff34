"""Plots as lists of shapes, so that the window, SVG and PNG show the same, with or without Qt."""
