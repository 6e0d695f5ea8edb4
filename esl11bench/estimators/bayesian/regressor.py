"""The Bayesian net for a number."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.bayes.cases import Cases, cases_without_copies
from esl11bench.bayes.extrapolation import measure_extrapolation
from esl11bench.bayes.families import NOISES
from esl11bench.bayes.families.base import Family, NumericPredictive, Predictive, Targets
from esl11bench.bayes.fitted import FittedNet
from esl11bench.bayes.priors import FOR_REGRESSORS
from esl11bench.estimators.bayesian.fitted import BayesianNet, check_share, checked_levels
from esl11bench.estimators.settings import AUTO, NONE, Allowed, Settings, one_of, with_constructor
from esl11bench.training.scaling import Inputs

Bounds = tuple[float | None, float | None]


def _are_bounds(value: object) -> bool:
    if not isinstance(value, tuple | list) or len(value) != 2:
        return False
    low = -math.inf if value[0] is None else value[0]
    high = math.inf if value[1] is None else value[1]
    return isinstance(low, Real) and isinstance(high, Real) and low < high


@with_constructor
class BayesianNetRegressor(RegressorMixin, BayesianNet):
    """A Bayesian neural net for one number, be it a measurement, a count or an amount.

    The net predicts a score, with noise that it learns. A monotone map, which it also learns, takes the score to the
    target. docs/sampler.md gives the model.

    Parameters
    ----------
    hidden_layer_sizes, network, activation, prior, ard, sampler, until, time_limit, n_chains, n_warmup, n_draws
        As for `BayesianNetClassifier`.
    noise : {"auto", "gaussian", "student", "varying", "poisson"}
        The noise of the score: Gaussian of one size; Student's, with tails as heavy as the data show; or Gaussian of
        a size that varies with the inputs. "auto" has heavy tails, a varying size and a skew, but is Gaussian under
        `prior="classic"`. "poisson" is instead the Poisson distribution of counts, whose log rate the net gives.
    warp : {"auto", "none"}
        "auto" learns the map, and shrinks it towards a straight line. "none" fits the targets as they are, as do
        `prior="classic"` and `scaling="none"`.
    bounds : "auto", (low, high) or None
        The target's floor and ceiling, either of which may be None. "auto" takes those that the training targets
        show, and None says that there are none.
    step_size, max_steps, max_memory_mb, scaling, n_jobs, verbose, random_state
        As for `BayesianNetClassifier`.

    Attributes
    ----------
    diagnostics_, relevances_, feature_importances_, n_gradients_, network_
        As for `BayesianNetClassifier`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-3, 3, (100, 1))
    >>> model = BayesianNetRegressor(random_state=0).fit(X, np.sin(X[:, 0]) + rng.normal(0, 0.2, 100))
    >>> low, high = model.predict_interval([[1.5]])[0]
    >>> bool(low < np.sin(1.5) < high)
    True
    """

    _named_priors = FOR_REGRESSORS
    _effect_label = "Mean prediction"
    _allowed: ClassVar[Settings] = {
        "noise": one_of(*NOISES),
        "warp": one_of("auto", "none"),
        "bounds": AUTO | NONE | Allowed("a pair (low, high) of rising numbers or None", _are_bounds),
    }

    _: KW_ONLY
    noise: str = "auto"
    warp: str = "auto"
    bounds: str | Bounds | None = "auto"

    def _learn_targets(self, y: np.ndarray) -> int:
        return 1

    def _family_targets(self, y: np.ndarray) -> np.ndarray:
        return y

    def _find_cases(self, codes: Matrix, y: np.ndarray, row_weights: np.ndarray) -> Cases:
        return cases_without_copies(codes, y, row_weights / row_weights.mean())

    def _new_family(self, inputs: Inputs, y: np.ndarray, cases: Cases) -> Family:
        defaults = self._defaults()
        low, high = (None, None) if self.bounds is None or isinstance(self.bounds, str) else self.bounds
        targets = Targets(
            y=y,
            weights=cases.weights,
            counts=cases.weights.clip(1, cases.n_rows),
            inputs=inputs,
            prior=replace(defaults.prior, warp=None) if self.warp == "none" else defaults.prior,
            noise=defaults.noise if self.noise == "auto" else self.noise,
            bounds=None if isinstance(self.bounds, str) else (low, high),
            is_scaled=self.scaling != "none",
        )
        return NOISES[targets.noise](targets)

    def _completed(self, net: FittedNet) -> FittedNet:
        if not (self._defaults().prior.curves and net.model.is_whitened and len(net.features.expansion.numbers)):
            return net
        return replace(
            net, extrapolation=measure_extrapolation(net.model, net.features, net.training_set(), net.chains)
        )

    def _summarise(self, X: MatrixLike, summary: Callable[[NumericPredictive], np.ndarray]) -> np.ndarray:
        def of_block(predictive: Predictive, _: slice) -> np.ndarray:
            assert isinstance(predictive, NumericPredictive)
            return summary(predictive)

        codes = self._new_codes(X)
        return self._net.summarise(codes, of_block)

    def predict_draws(self, X: MatrixLike) -> np.ndarray:
        """Each draw's regression function: the mean of the target under that draw.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame

        Returns
        -------
        ndarray
            Shaped (chain, draw, row).
        """
        codes = self._new_codes(X)
        return self._net.joint_means(codes)[..., 0]

    def predict(self, X: MatrixLike, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The mean of the predictive distribution.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
        return_std : bool
            Also return the standard deviation of a new observation, noise included.

        Returns
        -------
        ndarray, or two of them
        """
        if not return_std:
            return self._summarise(X, NumericPredictive.mean)
        both = self._summarise(X, lambda predictive: np.c_[predictive.mean(), predictive.deviation()])
        return both[:, 0], both[:, 1]

    def predict_quantiles(self, X: MatrixLike, levels: ArrayLike) -> np.ndarray:
        """Quantiles of a new observation, noise included.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
        levels : array
            Probabilities between 0 and 1.

        Returns
        -------
        ndarray
            Shaped (row, level).
        """
        probabilities = checked_levels(levels)
        return self._summarise(X, lambda predictive: predictive.quantiles(probabilities))

    def predict_interval(self, X: MatrixLike, coverage: float = 0.9) -> np.ndarray:
        """The central interval for a new observation.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
        coverage : float

        Returns
        -------
        ndarray
            The lower and upper ends, shaped (row, 2).
        """
        check_share("coverage", coverage)
        return self.predict_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])
