"""The terms of the model: groups of weights, with their priors and their input columns."""

from esl11bench.bayes.priors import NetPrior
from esl11bench.bayes.terms.base import BasisTerm, Term
from esl11bench.bayes.terms.curves import CurveTerm
from esl11bench.bayes.terms.layers import DirectLinks, Layers, NoiseNet
from esl11bench.bayes.terms.thresholds import ThresholdTerm


def table_terms(prior: NetPrior) -> list[Term]:
    """The prior's terms that take the table's own columns."""
    layers = Layers(prior.inputs, prior.hidden, prior.outputs, prior.biases)
    direct = [DirectLinks(prior.direct)] if prior.direct else []
    return [layers, *direct, NoiseNet(prior.noise_variation, prior.noise_direct)]


def basis_terms(prior: NetPrior) -> list[BasisTerm]:
    """The prior's terms that have columns of their own, in the order in which they choose them."""
    return [term(part) for term, part in ((ThresholdTerm, prior.steps), (CurveTerm, prior.curves)) if part]
