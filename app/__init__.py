"""Kernelscope: is a parallel image filter right, is it faster, and why?"""
