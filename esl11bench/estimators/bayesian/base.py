"""Fitting a Bayesian net, and what both kinds do with their draws."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_consistent_length, check_scalar
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _check_sample_weight, _check_y, check_is_fitted

from esl11bench.aliases import Matrix, MatrixLike, Seed
from esl11bench.bayes import explain
from esl11bench.bayes.cases import Cases
from esl11bench.bayes.design import (
    Features,
    Labels,
    default_hidden_sizes,
    design_inputs,
    design_model,
)
from esl11bench.bayes.families.likelihood import Likelihood
from esl11bench.bayes.joint import joint_outputs
from esl11bench.bayes.mcmc.schedule import EFFORTS, Clock, Outcome, Request, Sampler
from esl11bench.bayes.priors import NetPrior
from esl11bench.errors import InputError
from esl11bench.estimators.base import COUNT, POSITIVE, SHARED_CONSTRAINTS, constraints, dense_network
from esl11bench.estimators.bayesian.reading import TableEstimator
from esl11bench.estimators.estimator import all_or_nothing
from esl11bench.migrations.bayesian_nets import from_release
from esl11bench.migrations.pickles import VERSION_KEY
from esl11bench.network import Dense, Network
from esl11bench.pickling import Fields
from esl11bench.training.jobs import spawn_generators
from esl11bench.training.magnitudes import LARGEST_IN_KERNELS, refuse_huge
from esl11bench.training.objective import Problem
from esl11bench.training.scaling import Inputs, fit_scaler

CLASSIC_HIDDEN_SIZES = 20, 8
CLASSIC_START_EPOCHS = 30
START_EPOCHS = 120
_OUTPUTS_AT_ONCE = 1 << 22
_AUTO = StrOptions({"auto"})

Summary = Callable[[np.ndarray, slice], np.ndarray]  # of the (draw, row, output) values at those rows


def _chosen(setting: float | str) -> float | None:
    return None if isinstance(setting, str) else setting


def _counted(setting: int | str) -> int | None:
    return None if isinstance(setting, str) else int(setting)


class SampledNet(TableEstimator):
    _classic_prior: NetPrior
    _settings_of_release: ClassVar[Fields] = {"prior": "classic", "until": "predictions", "time_limit": None}
    _parameter_constraints = constraints(
        *SHARED_CONSTRAINTS,
        hidden_layer_sizes=[*SHARED_CONSTRAINTS["hidden_layer_sizes"], _AUTO],
        prior=[StrOptions({"auto", "classic"}), NetPrior],
        ard=["boolean"],
        until=[StrOptions(set(EFFORTS))],
        time_limit=[POSITIVE, None],
        n_chains=[COUNT],
        n_warmup=[Interval(Integral, 0, None, closed="left"), _AUTO],
        n_draws=[COUNT, _AUTO],
        step_size=[POSITIVE, _AUTO],
        max_steps=[COUNT, _AUTO],
        max_memory_mb=[POSITIVE],
    )

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] | str = "auto",
        *,
        network: Network | None = None,
        activation: str = "tanh",
        prior: str | NetPrior = "auto",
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
        self.hidden_layer_sizes = hidden_layer_sizes  # type: ignore[assignment]
        self.network = network
        self.activation = activation
        self.prior = prior
        self.ard = ard
        self.until = until
        self.time_limit = time_limit
        self.n_chains = n_chains
        self.n_warmup = n_warmup
        self.n_draws = n_draws
        self.step_size = step_size
        self.max_steps = max_steps
        self.max_memory_mb = max_memory_mb
        self.scaling = scaling
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_chains")

    def __setstate__(self, state: Fields) -> None:
        if VERSION_KEY not in state:
            state = from_release(state, self._classic_prior, self._settings_of_release)
        super().__setstate__(state)

    def _find_cases(self, codes: Matrix, y: np.ndarray, row_weights: np.ndarray) -> Cases:
        raise NotImplementedError

    def _labels(self, targets: np.ndarray, case_weights: np.ndarray) -> Labels:
        raise NotImplementedError

    def _new_likelihood(self, prior: NetPrior, targets: np.ndarray, typical: np.ndarray) -> Likelihood:
        raise NotImplementedError

    def _typical_targets(self, scaled: Inputs, y: np.ndarray) -> np.ndarray:
        """The encoded targets, but for any outliers, which are clipped. The encoding may be learned again from them."""
        return self._encode(y)

    def _net_prior(self) -> NetPrior:
        if isinstance(self.prior, NetPrior):
            return self.prior
        return self._classic_prior if self.prior == "classic" else NetPrior()

    def _calibrate(self) -> None:
        """Learn any corrections to the draws."""

    def _check_fit(self) -> None:
        """Warn of what the sampler's diagnostics cannot see."""

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Warm up each chain, then keep its draws.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
            A DataFrame may hold categories, text levels and dates. Anything dense may hold NaN.
        y : array
        sample_weight : array, optional
            Each row's likelihood is raised to this power, so a row of weight 2 counts as two, and one of weight 0
            is left out. A regressor first scales the weights to average one, lest they change the noise.

        Returns
        -------
        self
        """
        clock = Clock(time.perf_counter(), self.time_limit or math.inf)
        self._validate_params()
        codes, y, row_weights = self._training_rows(X, y, sample_weight)
        is_used = row_weights > 0
        if not is_used.all():
            codes, y, row_weights = codes[is_used], y[is_used], row_weights[is_used]
        cases = self._find_cases(codes, y, row_weights)
        self._cases_of_rows = cases.of_rows
        self._training: Problem | None = self._build_model(codes[cases.rows], y[cases.rows], cases)
        sampler = self._sampler(self.n_chains, clock)
        n_start_epochs = CLASSIC_START_EPOCHS if self.prior == "classic" else START_EPOCHS
        outcome = sampler.run(spawn_generators(self.random_state, self.n_chains), n_start_epochs)
        self._neighbourhood: explain.Neighbourhood | None = None
        self._keep(outcome)
        self._check_fit()
        return self

    @all_or_nothing
    def sample_more(self, n_draws: int) -> Self:
        """Take more draws from each chain. The result is that of one longer fit.

        Parameters
        ----------
        n_draws : int

        Returns
        -------
        self
        """
        check_is_fitted(self)
        check_scalar(n_draws, "n_draws", Integral, min_val=1)
        sampler = self._sampler(len(self._chains), Clock(time.perf_counter()))
        return self._keep(sampler.extend(self._chains, n_draws))

    def _training_rows(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Matrix, np.ndarray, np.ndarray]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        codes = self._learn_columns(X)
        y = self._checked_targets(y)
        check_consistent_length(codes, y)
        row_weights = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        if not row_weights.any():
            raise InputError("Every sample weight is zero")
        return codes, y, row_weights

    def _checked_targets(self, y: ArrayLike) -> np.ndarray:
        if not sparse.issparse(y) and np.asarray(y).dtype == object and pd.isna(np.asarray(y)).any():
            raise InputError("y has blanks: None, NA or NaN")
        targets = _check_y(y, estimator=self)
        return _check_y(targets.astype(float), estimator=self) if is_regressor(self) else targets

    def _build_model(self, codes: Matrix, y: np.ndarray, cases: Cases) -> Problem:
        n_outputs = self._learn_targets(y)
        expansion = self._learn_expansion(codes, np.bincount(cases.of_rows))
        expanded = expansion(codes)
        self.network_ = self._network_for(expanded.shape, n_outputs)
        scaler = fit_scaler(expanded, self.network_, self.scaling, reshape=not is_regressor(self))
        scaled = scaler(expanded)
        typical = self._typical_targets(scaled, y)
        targets = self._encode(y)
        refuse_huge(targets, "y, as scaled,", LARGEST_IN_KERNELS, "Some targets dwarf the rest.")
        prior = self._net_prior()
        likelihood = self._new_likelihood(prior, targets, typical)
        labels = self._labels(typical, cases.weights)
        design = design_inputs(
            Features(expansion, scaler), scaled, labels, self.network_, prior,
            is_classic=self.prior == "classic", ard=self.ard, time_limit=self.time_limit or math.inf,
        )  # fmt: skip
        self._features = design.features
        self._model = design_model(design, self.network_, likelihood)
        # The kernels take a target for every output, though the noise's has none.
        columns = np.zeros((len(y), likelihood.n_outputs + 1), np.float32)
        columns[:, : targets.shape[1]] = targets
        columns[:, -1] = cases.weights
        return Problem(self._model.layout, design.inputs, columns, likelihood.loss_kind)

    def _network_for(self, shape: tuple[int, int], n_outputs: int) -> Network:
        n_cases, n_inputs = shape
        network = self.network
        if network is None:
            hidden = self.hidden_layer_sizes
            if isinstance(hidden, str):
                hidden = CLASSIC_HIDDEN_SIZES if self.prior == "classic" else default_hidden_sizes(n_cases, n_outputs)
            network = dense_network(n_inputs, hidden, n_outputs, self.activation)
        if network.n_inputs != n_inputs:
            image = " x ".join(map(str, network.input_shape))
            note = "" if n_inputs == self.n_features_in_ else ", once levels and blanks have theirs"
            raise InputError(
                f"The network takes {network.n_inputs} inputs ({image}), but X has {n_inputs} columns{note}"
            )
        if network.n_outputs < n_outputs or (network.n_outputs > n_outputs and is_regressor(self)):
            raise InputError(f"The network's last layer has {network.n_outputs} units, but y needs {n_outputs}")
        if self.ard and not isinstance(network.layers[0], Dense):
            raise InputError("ard=True needs a network whose first layer is Dense")
        return network

    def _training_set(self) -> Problem:
        if self._training is None:
            raise InputError("A thinned model has no training rows; use the model that it was thinned from")
        return self._training

    def _sampler(self, n_chains: int, clock: Clock) -> Sampler:
        draw_mb = 4 * self._model.layout.size / 2**20
        most_stored = int(self.max_memory_mb / n_chains / draw_mb)
        if most_stored < 2:
            raise InputError(f"One draw takes {draw_mb:.3g} MB; max_memory_mb must hold at least two for each chain")
        request = Request(
            until=self.until,
            n_warmup=_counted(self.n_warmup),
            n_draws=_counted(self.n_draws),
            step_size=_chosen(self.step_size),
            max_steps=_counted(self.max_steps),
            most_stored=most_stored,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        return Sampler(self._model, self._training_set(), request, n_chains, clock)

    def _keep(self, outcome: Outcome) -> Self:
        self._chains = outcome.chains
        self.diagnostics_ = outcome.diagnostics
        self.n_gradients_ = sum(chain.n_gradients for chain in outcome.chains)
        self._calibrate()
        if outcome.advice:
            warnings.warn(outcome.advice, ConvergenceWarning, stacklevel=4)
        return self

    def _inputs(self, X: MatrixLike) -> Inputs:
        check_is_fitted(self)
        return self._features(self._codes(X))

    def _summarise(self, inputs: Inputs, summary: Summary, axis: int = 0) -> np.ndarray:
        """A few rows at a time, to bound memory. The summaries are joined along `axis`."""
        parameters = [chain.draws.parameters for chain in self._chains]
        values_per_row = sum(map(len, parameters)) * self._model.likelihood.n_outputs
        step = max(256, _OUTPUTS_AT_ONCE // max(values_per_row, inputs.X.shape[1]))
        batches = [slice(first, first + step) for first in range(0, inputs.X.shape[0], step)]
        pieces = [summary(self._model.outputs(parameters, inputs.take(rows)), rows) for rows in batches]
        return np.concatenate(pieces, axis)

    def _joint_outputs(self, X: MatrixLike) -> np.ndarray:
        """Shaped (chain, draw, row, output). Unlike the summaries, they are right about the rows taken together."""
        check_is_fitted(self)
        scaled = self._features.scaled(self._codes(X))
        reduced = self._features.from_scaled(scaled)
        space = self._features.row_space
        if space and space.has_outside:
            outputs = joint_outputs(self._model, self._chains, space, scaled, reduced)
        else:
            outputs = self._summarise(reduced, lambda outputs, _: outputs, axis=1)
        return outputs.reshape(len(self._chains), -1, *outputs.shape[1:])
