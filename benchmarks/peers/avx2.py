"""The gradients of the challenge's sets, in a process whose compilers are held to AVX2."""

from benchmarks.peers.gradients import HEADER
from benchmarks.peers.gradients import challenge_rows as rows

__all__ = ["HEADER", "rows"]
