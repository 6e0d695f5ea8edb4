"""Committees whose members see the digits at different widths, after Meier, Ciresan and others (2011)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np
from sklearn.pipeline import Pipeline

from esl11bench.aliases import Seed
from esl11bench.digits.nets.base import ClassifierOfNets, fit_copy
from esl11bench.digits.nets.widths import WidthNormaliser
from esl11bench.errors import InputError
from esl11bench.estimators.neural import NeuralNetClassifier
from esl11bench.estimators.settings import BOOLEAN, COUNT, SEQUENCE, Settings, instance_of, with_constructor
from esl11bench.training.jobs import Tick, run_jobs, spawn_generators


@with_constructor
class WidthCommittee(ClassifierOfNets):
    """The mean of several nets' probabilities. Each net trains and predicts on square digits of its own width.

    Parameters
    ----------
    net : NeuralNetClassifier
        Each member is a copy, with a random start of its own.
    widths : sequence of int
        In pixels, as for `WidthNormaliser`.
    original : bool
        Whether some members see the images as they are.
    n_each : int
        Members for each width, and for the original.
    n_jobs : int, optional
        Threads over which the members are spread. It does not change the result.
    verbose : bool
        Show a progress bar.
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    members_ : list of Pipeline
        Each has the steps "width" and "net".
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> committee = WidthCommittee(NeuralNetClassifier(30, max_epochs=20), widths=[4, 6], random_state=0)
    >>> committee.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93
    True
    """

    net: NeuralNetClassifier
    _: KW_ONLY
    widths: Sequence[int] = (10, 12, 14, 16, 18, 20)
    original: bool = True
    n_each: int = 1
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {
        "net": instance_of(NeuralNetClassifier),
        "widths": SEQUENCE,
        "original": BOOLEAN,
        "n_each": COUNT,
    }

    def _fit(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Train every member."""
        labels = self.classes_[codes]
        views: list[WidthNormaliser | None] = [None] if self.original else []
        views += [WidthNormaliser(width).fit(X) for width in self.widths]
        if not views:
            raise InputError("The committee has no members. Give some widths, or original=True.")
        views *= self.n_each

        def train(member: tuple[WidthNormaliser | None, np.random.Generator], tick: Tick) -> Pipeline:
            view, rng = member
            seen = X if view is None else view.transform(X)
            return Pipeline([("width", view), ("net", fit_copy(self.net, seen, labels, rng, tick))])

        members = list(zip(views, spawn_generators(self.random_state, len(views)), strict=True))
        title = "Training" if self.verbose else None
        self.members_ = run_jobs(train, members, self.n_jobs, title=title, work_each=self.net.max_epochs)

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        return np.mean([member.predict_proba(X) for member in self.members_], axis=0)
