"""Priors: what a user asks for, and how it sorts a network's parameters into groups."""
