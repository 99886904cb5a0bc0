"""Blocks as CuPy arrays. CuPy is imported only when a GPU is asked for."""
