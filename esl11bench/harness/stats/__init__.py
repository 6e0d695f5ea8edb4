"""Ranks and tests, on NumPy and SciPy alone."""
