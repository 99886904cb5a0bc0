"""Calling users' data sets and functions exactly. Nothing here loads Numba, so worker processes start quickly."""
