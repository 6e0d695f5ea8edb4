"""The members of a stack, their held-out predictions, and the weights and distribution that come from those."""

from esl11bench.construction.pilot import load_lightgbm

load_lightgbm()  # so that its failure is explained
