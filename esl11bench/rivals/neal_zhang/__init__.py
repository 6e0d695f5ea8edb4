"""After the entry of Neal and Zhang that won the NIPS 2003 feature selection challenge."""

from esl11bench.rivals.neal_zhang.classifier import NealZhangClassifier
from esl11bench.rivals.neal_zhang.prior import wider_classic_prior

__all__ = ["NealZhangClassifier", "wider_classic_prior"]
