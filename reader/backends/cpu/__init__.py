"""Carries operations out on the host, with Numba and NumPy."""
