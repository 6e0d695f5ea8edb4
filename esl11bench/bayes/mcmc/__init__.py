"""Markov chain Monte Carlo: the start, the moves, warm-up, stopping and diagnostics."""
