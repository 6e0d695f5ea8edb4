"""The study's metric, which may be the user's own code."""

import pickle
from dataclasses import dataclass, field

from esl11bench.harness.stats.metrics import Metric
from esl11bench.harness.stats.scorers import Scorer, find_metric, is_own_scorer, scorer_metric
from esl11bench.harness.study.building import locate


@dataclass(frozen=True)
class PickledScorer:
    """A `make_scorer` object from Python. A cell's key sees its digest, since its bytes vary between runs."""

    digest: str
    pickled: bytes = field(repr=False)


def load_scorer(name: str, scorer: PickledScorer | None) -> Scorer:
    return pickle.loads(scorer.pickled) if scorer else locate(name)


def load_metric(name: str, scorer: PickledScorer | None) -> Metric:
    """The metric of this name. One of the user's own runs their code, so only a worker may load it."""
    if is_own_scorer(name):
        return scorer_metric(name, load_scorer(name, scorer))
    return find_metric(name)
