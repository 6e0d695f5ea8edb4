"""Columns that are constructed from others: formulas of two numbers, and the mean targets of levels."""
