"""The suites' scores for the built-in methods, which ship with the package so that a user fits only their own."""

from esl11bench.harness.reference.dividing import Division, divide, join

__all__ = ["Division", "divide", "join"]
