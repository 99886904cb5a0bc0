"""Small helpers in plain Python. None loads Numba, so the test framework and the command may use them."""
