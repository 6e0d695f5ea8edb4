"""The prior of the nets that stand in for Neal and Zhang's on the NIPS 2003 sets."""

from dataclasses import replace

from esl11bench.bayes.priors import CLASSIC_CLASSIFIER, GroupPrior, NetPrior


def wider_classic_prior() -> NetPrior:
    """The classic prior's plain net, with room for larger weights.

    The classic scales leave the net too smooth where a few rows are separable. `benchmarks/defaults/nips2003.py`
    compares the two inside the challenge's training rows.
    """
    return replace(
        CLASSIC_CLASSIFIER,
        inputs=GroupPrior(2.0, 100),
        biases=GroupPrior(1.5, 100),
        outputs=GroupPrior(12.0, 100),
    )
