"""The settings that both Bayesian nets have, and their fit."""

import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted

from esl11bench.aliases import Matrix, MatrixLike, Seed
from esl11bench.bayes.cases import Cases, TrainingSet
from esl11bench.bayes.design import Specification, default_hidden_sizes, design_model
from esl11bench.bayes.families.base import Family
from esl11bench.bayes.fitted import FittedNet
from esl11bench.bayes.mcmc.effort import GOALS
from esl11bench.bayes.mcmc.schedule import Clock, Outcome, Request, Sampler
from esl11bench.bayes.posterior import Model
from esl11bench.bayes.priors import Defaults, NetPrior
from esl11bench.bayes.terms.base import Labels
from esl11bench.bayes.terms.constructed import Constructed, construct
from esl11bench.errors import InputError
from esl11bench.estimators.base import dense_network
from esl11bench.estimators.bayesian.reading import TableEstimator
from esl11bench.estimators.estimator import all_or_nothing
from esl11bench.estimators.settings import (
    AUTO,
    BOOLEAN,
    COUNT,
    NONE,
    POSITIVE,
    SEQUENCE,
    Settings,
    checked_weights,
    instance_of,
    one_of,
    whole,
    with_constructor,
)
from esl11bench.migrations.bayesian_nets import upgraded_net
from esl11bench.network import Dense, Network
from esl11bench.pickling import Fields
from esl11bench.training.jobs import spawn_generators
from esl11bench.training.scaling import Inputs


def _chosen(setting: float | str) -> float | None:
    return None if isinstance(setting, str) else setting


def _counted(setting: int | str) -> int | None:
    return None if isinstance(setting, str) else int(setting)


@with_constructor
class SampledNet(TableEstimator):
    """Reads the table, chooses the model and runs the chains. Subclasses say what the targets are."""

    _named_priors: ClassVar[dict[str, Defaults]]
    _allowed: ClassVar[Settings] = {
        "hidden_layer_sizes": COUNT | SEQUENCE | AUTO,
        "prior": one_of("auto", "classic") | instance_of(NetPrior),
        "ard": BOOLEAN,
        "sampler": one_of("auto", "exact", "minibatch"),
        "until": one_of(*GOALS),
        "time_limit": POSITIVE | NONE,
        "n_chains": COUNT,
        "n_warmup": whole(0) | AUTO,
        "n_draws": COUNT | AUTO,
        "step_size": POSITIVE | AUTO,
        "max_steps": COUNT | AUTO,
        "max_memory_mb": POSITIVE,
    }

    hidden_layer_sizes: int | Sequence[int] | str = "auto"  # type: ignore[assignment]
    _: KW_ONLY
    network: Network | None = None
    activation: str = "tanh"
    prior: str | NetPrior = "auto"
    ard: bool = False
    sampler: str = "auto"
    until: str = "predictions"
    time_limit: float | None = None
    n_chains: int = 2
    n_warmup: int | str = "auto"
    n_draws: int | str = "auto"
    step_size: float | str = "auto"
    max_steps: int | str = "auto"
    max_memory_mb: float = 256
    scaling: str = "auto"
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Seed = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_net")

    def __setstate__(self, state: Fields) -> None:
        super().__setstate__(upgraded_net(state, is_regressor=is_regressor(self)))

    def _family_targets(self, y: np.ndarray) -> np.ndarray:
        """The targets as the family takes them."""
        raise NotImplementedError

    def _find_cases(self, codes: Matrix, y: np.ndarray, row_weights: np.ndarray) -> Cases:
        raise NotImplementedError

    def _new_family(self, inputs: Inputs, y: np.ndarray, cases: Cases) -> Family:
        raise NotImplementedError

    def _completed(self, net: FittedNet) -> FittedNet:
        """The net with whatever its predictions need beside the draws."""
        raise NotImplementedError

    def _defaults(self) -> Defaults:
        if isinstance(self.prior, NetPrior):
            return self._named_priors["auto"]._replace(prior=self.prior)
        return self._named_priors[self.prior]

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Warm up each chain, then keep its draws.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
            A DataFrame may hold categories, text levels and dates. Anything dense may hold NaN.
        y : array
        sample_weight : array, optional
            Each row's likelihood is raised to this power, and a row of weight 0 is left out. The weights are first
            scaled to average one, so their unit does not matter. A classifier scales each class's apart, and
            multiplies its odds by their average. It takes whole numbers as counts where rows repeat by nature, as
            in a table of frequencies.

        Returns
        -------
        self
        """
        clock = Clock(time.perf_counter(), self.time_limit or math.inf)
        self.check_settings()
        if self.sampler == "minibatch" and self._exact_settings():
            raise InputError(f'{self._exact_settings()[0]} is for the exact sampler, so not for sampler="minibatch"')
        codes = self._learn_columns(X)
        y = self._checked_targets(y)
        check_consistent_length(codes, y)
        row_weights = checked_weights(sample_weight, len(y))
        n_outputs = self._learn_targets(y)
        y = self._family_targets(y)
        is_used = row_weights > 0
        if not is_used.all():
            codes, y, row_weights = codes[is_used], y[is_used], row_weights[is_used]
        cases = self._find_cases(codes, y, row_weights)
        codes, y = codes[cases.rows], y[cases.rows]
        constructed, codes = self._constructed(codes, y, cases.weights, clock.deadline(1))
        looks_up = self._defaults().prior.levels is not None and self.network is None
        expansion = self._learn_expansion(codes, cases.n_observations, looks_up=looks_up)
        expanded = expansion(codes)
        self.network_ = self._network_for(expanded.shape, n_outputs)
        specification = Specification(
            network=self.network_,
            defaults=self._defaults(),
            family_for=lambda inputs: self._new_family(inputs, y, cases),
            scaling=self.scaling,
            takes_roots=not is_regressor(self),
            ard=self.ard,
            deadline=clock.deadline(1),
        )
        design = design_model(specification, expansion, expanded, expansion.levels(codes), y, cases.weights)
        model = replace(design.model, takes_minibatches=self._takes_minibatches(len(y)))
        sampler = self._sampler(model, design.training, self.n_chains, clock)
        sampler.is_cut_short = design.was_hurried
        generators = spawn_generators(self.random_state, self.n_chains)
        outcome = sampler.run(generators, specification.defaults.n_start_epochs, design.first_parameters)
        cases_of_rows = np.full(len(is_used), -1)
        cases_of_rows[is_used] = cases.of_rows
        features = replace(design.features, constructed=constructed)
        net = FittedNet(features, model, [], design.training, cases_of_rows, cases.n_observations)
        return self._keep(net, outcome)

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
        net = self._net
        sampler = self._sampler(net.model, net.training_set(), len(net.chains), Clock(time.perf_counter()))
        return self._keep(net, sampler.extend(net.chains, n_draws))

    def _constructed(
        self, codes: Matrix, y: np.ndarray, weights: np.ndarray, deadline: float
    ) -> tuple[Constructed | None, Matrix]:
        """Any further columns that the training cases show to be of use, and the codes with them."""
        is_plain_table = isinstance(codes, np.ndarray) and self.network is None and self.scaling == "auto"
        if not (self._defaults().prior.constructed and is_plain_table) or time.perf_counter() > deadline:
            return None, codes
        kinds = np.array([self._kinds.column(position).kind for position in range(codes.shape[1])])
        labels = Labels(y, weights, 0 if is_regressor(self) else len(self.classes_))
        return construct(codes, ~np.isin(kinds, ["category", "unused"]), kinds == "category", labels) or (
            None,
            codes,
        )

    def _exact_settings(self) -> list[str]:
        """Those that are given, and that only the exact sampler can follow."""
        given = [name for name in ("step_size", "max_steps") if getattr(self, name) != "auto"]
        return given + ['until="posterior"'] * (self.until == "posterior")

    def _takes_minibatches(self, n_cases: int) -> bool:
        if self.sampler == "auto":
            return n_cases >= self._defaults().many_cases and not self._exact_settings()
        return self.sampler == "minibatch"

    def _network_for(self, shape: tuple[int, int], n_outputs: int) -> Network:
        n_cases, n_inputs = shape
        network = self.network
        if network is None:
            hidden = self.hidden_layer_sizes
            if isinstance(hidden, str):
                hidden = default_hidden_sizes(n_cases, n_outputs, self._defaults())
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

    def _sampler(self, model: Model, training: TrainingSet, n_chains: int, clock: Clock) -> Sampler:
        draw_mb = 4 * model.layout.size / 2**20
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
        return Sampler(model, training, request, n_chains, clock)

    def _keep(self, net: FittedNet, outcome: Outcome) -> Self:
        self._net = self._completed(replace(net, chains=outcome.chains))
        self.diagnostics_ = outcome.diagnostics
        self.n_gradients_ = round(sum(chain.n_gradients for chain in outcome.chains))
        if outcome.advice:
            warnings.warn(outcome.advice, ConvergenceWarning, stacklevel=4)
        return self

    def _new_codes(self, X: MatrixLike) -> Matrix:
        check_is_fitted(self)
        return self._codes(X)
