"""The Bayesian net for a continuous target."""

import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import StrOptions

from esl11bench.aliases import Matrix, MatrixLike, Seed
from esl11bench.bayes.cases import Cases, cases_without_copies, separate_cases
from esl11bench.bayes.design import Labels
from esl11bench.bayes.families.likelihood import Continuous, Gaussian, Student
from esl11bench.bayes.families.mixture import Mixture
from esl11bench.bayes.mcmc.chain import pooled_noise
from esl11bench.bayes.priors import CLASSIC_REGRESSOR, NetPrior
from esl11bench.errors import InputError
from esl11bench.estimators.base import NetRegressor
from esl11bench.estimators.bayesian.fitted import BayesianNet, check_share
from esl11bench.network import Network
from esl11bench.training.scaling import Inputs

_LEAST_NOISE = 1e-3  # of a standardised target; below it float32 and the sampler's steps give out
_CHECKED_ROWS = 2000
_CHECKED_DRAWS = 10
_NOTABLE_BIAS = 0.2  # of the residuals' deviation
_FEWEST_ALIKE = 4
_EXPLAINED_SHARE = 0.6  # of a leaf's rows, far on the same side
_OUTLIER_REACH = 2.0  # times the span of the middle four fifths of the targets


def _resolution(targets: np.ndarray) -> float:
    """The step to which most targets seem to be rounded, or zero."""
    values, which, counts = np.unique(targets, return_inverse=True, return_counts=True)
    if len(values) < 2:
        return 0.0
    gaps = np.diff(values)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    return float(np.median(np.where(counts > 1, nearest, 0)[which]))


def _without_outliers(scaled: Inputs, y: np.ndarray) -> np.ndarray:
    """Clip the far targets, unless the inputs tell which rows have them: then they are an effect to be learned."""
    from sklearn.tree import DecisionTreeClassifier  # slow to load, and serving does not need it

    low, high = np.quantile(y, [0.1, 0.9])
    reach = _OUTLIER_REACH * (high - low)
    sides = np.sign(y - y.clip(low - reach, high + reach))
    if not reach or not sides.any():
        return y
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=4, min_samples_leaf=_FEWEST_ALIKE, random_state=0)
    shares = tree.fit(scaled.X, sides).predict_proba(scaled.X)
    is_explained = shares[np.arange(len(y)), np.searchsorted(tree.classes_, sides)] > _EXPLAINED_SHARE
    explained = y[is_explained]
    return y.clip(explained.min(initial=low - reach), explained.max(initial=high + reach))


class BayesianNetRegressor(NetRegressor, BayesianNet):
    """A Bayesian neural net for one continuous target, with noise that it learns.

    Parameters
    ----------
    hidden_layer_sizes, network, activation, prior, ard, until, time_limit, n_chains, n_warmup, n_draws
        As for `BayesianNetClassifier`.
    noise : {"auto", "gaussian", "student", "varying"}
        Gaussian of one size; Student's, with tails as heavy as the data show; or Gaussian of a size that varies with
        the inputs. "auto" has both heavy tails and a varying size, but is Gaussian under `prior="classic"`,
        and "varying" if one value holds most rows.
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

    _classic_prior = CLASSIC_REGRESSOR
    _settings_of_release = BayesianNet._settings_of_release | {"noise": "auto"}
    _effect_label = "Mean prediction"
    _parameter_constraints = BayesianNet._parameter_constraints | {
        "noise": [StrOptions({"auto", "gaussian", "student", "varying"})]
    }

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] | str = "auto",
        *,
        network: Network | None = None,
        activation: str = "tanh",
        prior: str | NetPrior = "auto",
        noise: str = "auto",
        ard: bool = False,
        until: str = "predictions",
        time_limit: float | None = None,
        n_chains: int = 2,
        n_warmup: int | str = "auto",
        n_draws: int | str = "auto",
        step_size: float | str = "auto",
        max_steps: int | str = "auto",
        max_memory_mb: float = 256,
        scaling: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        super().__init__(
            hidden_layer_sizes, network=network, activation=activation, prior=prior, ard=ard, until=until,
            time_limit=time_limit, n_chains=n_chains, n_warmup=n_warmup, n_draws=n_draws, step_size=step_size,
            max_steps=max_steps, max_memory_mb=max_memory_mb, scaling=scaling, n_jobs=n_jobs, verbose=verbose,
            random_state=random_state,
        )  # fmt: skip
        self.noise = noise

    @property
    def _noise_kind(self) -> str:
        return "gaussian" if self.noise == "auto" and self.prior == "classic" else self.noise

    def _find_cases(self, codes: Matrix, y: np.ndarray, row_weights: np.ndarray) -> Cases:
        row_weights = row_weights / row_weights.mean()
        cases = cases_without_copies(codes, y, row_weights)
        if self.prior == "classic" and len(cases.rows) == len(y):
            return separate_cases(row_weights)
        return cases

    def _typical_targets(self, scaled: Inputs, y: np.ndarray) -> np.ndarray:
        if self._noise_kind in ("auto", "student"):
            y = _without_outliers(scaled, y)
            self._learn_targets(y)
        return self._encode(y)

    def _labels(self, targets: np.ndarray, case_weights: np.ndarray) -> Labels:
        return Labels(targets[:, 0], case_weights, 0)

    def _new_likelihood(self, prior: NetPrior, targets: np.ndarray, typical: np.ndarray) -> Continuous:
        kind = self._noise_kind
        if kind == "gaussian" and self.prior == "classic":
            return Gaussian(prior.noise)
        _, counts = np.unique(targets, return_counts=True)
        if kind == "auto" and counts.max() > len(targets) / 2:
            kind = "varying"  # heavy tails would take every other value for an outlier
        return Student(
            prior.noise,
            is_heavy_tailed=kind in ("auto", "student"),
            is_varying=kind in ("auto", "varying"),
            # Rounding alone gives this much noise. With less, a few values would be fitted by spikes.
            least_variance=max(_resolution(targets) ** 2 / 12, _LEAST_NOISE**2),
            typical_range=(float(typical.min()), float(typical.max())),
        )

    def _check_fit(self) -> None:
        likelihood = self._model.likelihood
        if not isinstance(likelihood, Student) or not likelihood.is_heavy_tailed:
            return
        training = self._training_set()
        some = training.take(np.arange(0, training.n_cases, 1 + training.n_cases // _CHECKED_ROWS))
        last_draws = [chain.draws.parameters[-_CHECKED_DRAWS:] for chain in self._chains]
        residuals = some.targets[:, 0] - self._model.outputs(last_draws, some.inputs)[..., 0].mean(0, dtype=float)
        bias = np.average(residuals, weights=some.targets[:, -1])
        if abs(bias) > residuals.std() * max(_NOTABLE_BIAS, 4 / math.sqrt(some.n_cases)):
            warnings.warn(
                f"The noise is skewed, so predict gives a typical target and not the mean: the training targets differ "
                f'from it by {bias * self._target_scale[0]:+.3g} on average. For the mean, use noise="gaussian".',
                stacklevel=4,
            )

    def _as_reported(self, log_densities: np.ndarray) -> np.ndarray:
        return log_densities - np.log(self._target_scale[0])

    def _in_own_units(self, values: np.ndarray) -> np.ndarray:
        return values * self._target_scale[0] + self._target_mean[0]

    def _expected(self, outputs: np.ndarray) -> np.ndarray:
        return self._in_own_units(outputs[..., :1].astype(float))

    def _exported(self, monitored: np.ndarray) -> dict[str, np.ndarray]:
        precisions = np.array([chain.draws.noise_precision for chain in self._chains])
        exported = {"prediction": self._in_own_units(monitored), "noise_scale": precisions**-0.5 * self._target_scale}
        freedoms = np.array([chain.draws.freedom for chain in self._chains])
        if np.isfinite(freedoms).all():
            exported["noise_freedom"] = freedoms
        return exported

    def _of_predictive(self, X: MatrixLike, summary: Callable[[Mixture], np.ndarray]) -> np.ndarray:
        inputs = self._inputs(X)
        likelihood = self._model.likelihood
        assert isinstance(likelihood, Continuous)
        noise = pooled_noise(self._chains)
        return self._summarise(inputs, lambda outputs, _: summary(likelihood.predictive(outputs, noise)))

    def predict_draws(self, X: MatrixLike) -> np.ndarray:
        """Each draw's regression function, without noise.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame

        Returns
        -------
        ndarray
            Shaped (chain, draw, row).
        """
        return self._expected(self._joint_outputs(X))[..., 0]

    def predict(self, X: MatrixLike, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The posterior mean of the target's centre, which is its mean if the noise is symmetric or Gaussian.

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
            return self._summarise(self._inputs(X), lambda outputs, _: self._expected(outputs).mean(0)[:, 0])
        mean, deviation = self._of_predictive(X, lambda mixture: np.c_[mixture.mean(), mixture.deviation()]).T
        return self._in_own_units(mean), deviation * self._target_scale[0]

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
        probabilities = np.array(levels, float, ndmin=1)
        if probabilities.ndim > 1:
            raise InputError(f"levels must be a list of probabilities, not an array shaped {probabilities.shape}")
        for level in probabilities.tolist():
            check_share("A level", level)
        return self._in_own_units(self._of_predictive(X, lambda mixture: mixture.quantiles(probabilities)))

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
