"""Compiling the kernels ahead of their use, or loading them from the cache, by tiny fits of the public estimators."""

import os
import signal
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
from joblib import cpu_count
from scipy import sparse

from esl11bench.construction.forest import Forest, Grower
from esl11bench.harness.study.building import locate
from esl11bench.kernels.jit.progress import compile_progress

_LOADING_SECONDS = 4  # fits that take longer are compiling, and not only loading
_SIDE = 8
_N_ROWS = 12


class TinyFit(NamedTuple):
    """A fit, and a call of the fitted model, that between them reach some of the kernels."""

    title: str
    estimator: str  # as `module:name`
    settings: Mapping[str, object] = {}
    then: str = "predict"
    is_sparse: bool = False

    def run(self) -> None:
        images = np.random.default_rng(0).random((_N_ROWS, _SIDE**2))
        X = sparse.eye_array(_N_ROWS, 1001, format="csr") if self.is_sparse else images
        model = locate(self.estimator)(**self.settings).fit(X, np.arange(_N_ROWS) % 2)
        getattr(model, self.then)(X)


class OneTree:
    """It stands in for a Bayesian net, which grows trees only on hundreds of rows."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        grower = Grower(X, y[:, None], np.ones(len(y)), n_candidates=1, leaf_rows=1)
        self.predict = Forest.of([grower.grow(np.arange(len(y)), np.random.default_rng(0))])
        return self


_SHORT_CHAIN = {"hidden_layer_sizes": 2, "n_warmup": 12, "n_draws": 20, "n_chains": 1, "n_jobs": 2, "random_state": 0}
_ONE_EPOCH = {"hidden_layer_sizes": 2, "max_epochs": 1, "random_state": 0}
_DIGITS = "esl11bench.digits"

COMMON_FITS = [
    TinyFit("Bayesian nets", "esl11bench:BayesianNetRegressor", _SHORT_CHAIN, "predict_interval"),
    TinyFit("Random trees", f"{__name__}:OneTree"),
    TinyFit("Descent in batches", "esl11bench:NeuralNetClassifier", _ONE_EPOCH),
    TinyFit("Descent row by row", "esl11bench:NeuralNetClassifier", _ONE_EPOCH | {"batch_size": 1}),
    TinyFit("Descent on sparse rows", "esl11bench:NeuralNetClassifier", _ONE_EPOCH, is_sparse=True),
    TinyFit("Warping images", "esl11bench:Deskewer", then="transform"),
    TinyFit("Projection pursuit", "esl11bench:ProjectionPursuitRegressor", {"n_terms": 1, "random_state": 0}),
]
OTHER_FITS = [
    TinyFit("Diffusion trees", "esl11bench:DiffusionTreeClassifier", {"n_chains": 1, "n_warmup": 2, "n_draws": 2}),
    TinyFit("Gaussian kernel machines", f"{_DIGITS}.machines.kernel:KernelMachine"),
    TinyFit("Polynomial kernel machines", f"{_DIGITS}.machines.virtual:VirtualMachine", {"jitter": 1}),
    TinyFit("Boosted stumps", f"{_DIGITS}.boosting.products:BoostedProducts", {"n_estimators": 2}),
    TinyFit("Minkowski distance", f"{_DIGITS}.neighbours.minkowski:MinkowskiClassifier", {"p": 3}),
    TinyFit("Tangent distance", f"{_DIGITS}.neighbours.tangent:TangentDistanceClassifier"),
    TinyFit("Image distortion", f"{_DIGITS}.neighbours.distortion:ImageDistortionClassifier"),
    TinyFit("Shape contexts", f"{_DIGITS}.neighbours.shape_context:ShapeContextClassifier", {"n_points": 10}),
]


def compile_kernels(fits: Sequence[TinyFit], *, may_fork: bool, tell: Callable[[str], None] = lambda _: None) -> None:
    """Make the fits, and `tell` of each. If `may_fork`, a second process may share the work through the cache."""
    for fit in fits:  # so that progress is counted against all their functions
        locate(fit.estimator)
    with warnings.catch_warnings(action="ignore"), _helper(fits[::-1] if may_fork and cpu_count() > 1 else []):
        for number, fit in enumerate(fits, 1):
            tell(f"[{number}/{len(fits)}] {fit.title}")
            fit.run()


@contextmanager
def _helper(fits: Sequence[TinyFit]) -> Iterator[None]:
    """Make any fits in a forked process meanwhile, if there turns out to be something to compile."""
    pid = os.fork() if fits else None
    if pid == 0:
        try:
            compile_progress.show = lambda _: None
            time.sleep(_LOADING_SECONDS)
            for fit in fits:
                fit.run()
        finally:
            os._exit(0)
    try:
        yield
    finally:
        if pid:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
