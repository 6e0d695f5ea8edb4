"""The fitted posterior: the draws, and all that turns a table's codes into predictions from them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax
from sklearn.utils import gen_batches

from esl11bench.aliases import Matrix
from esl11bench.bayes import assess, explain
from esl11bench.bayes.calibration import Calibration
from esl11bench.bayes.cases import TrainingSet
from esl11bench.bayes.extrapolation import Extrapolation
from esl11bench.bayes.families.base import Predictive
from esl11bench.bayes.features import Features
from esl11bench.bayes.joint import joint_outputs
from esl11bench.bayes.mcmc.chain import Chain, family_parameters, predictive_of
from esl11bench.bayes.mcmc.diagnostics import monitored_cases, monitored_predictions
from esl11bench.bayes.novelty import MOST_LANDMARKS, Neighbourhood
from esl11bench.bayes.posterior import Model
from esl11bench.errors import InputError
from esl11bench.pickling import stored
from esl11bench.training.scaling import Inputs

_VALUES_AT_ONCE = 1 << 20  # of a block's inputs, or of its outputs under all the draws
_FEWEST_ROWS_AT_ONCE = 64
_FEWEST_LOO_DRAWS = 25  # the tail that is smoothed must hold five

Summary = Callable[[Predictive, slice], np.ndarray]  # of the distribution at those rows


@stored("fitted net")
@dataclass(frozen=True)
class FittedNet:
    features: Features
    model: Model
    chains: list[Chain]
    training: TrainingSet | None  # None once it is thinned
    cases_of_rows: np.ndarray  # for each row of the training table, its case, or -1 if it has no weight
    n_observations: np.ndarray  # of each case
    calibration: Calibration | None = None
    extrapolation: Extrapolation | None = None
    # A thinned net has these in place of its training set.
    neighbourhood: Neighbourhood | None = None
    known_relevances: dict[int, float] | None = None

    @property
    def n_draws(self) -> int:
        return sum(chain.n_draws for chain in self.chains)

    def training_set(self) -> TrainingSet:
        if self.training is None:
            raise InputError("A thinned model has no training rows; use the model that it was thinned from")
        return self.training

    def _blocks(self, rows: Matrix) -> Iterator[slice]:
        """Blocks of the rows, which are a table's codes or the training inputs."""
        features = self.features
        stay_sparse = (
            not isinstance(rows, np.ndarray) and features.scaler.is_sparse and not (features.bases or features.leaves)
        )
        n_inputs = 0 if stay_sparse and not features.row_space else len(features.expansion.sources)
        values_per_row = max(self.n_draws * self.model.family.n_outputs, n_inputs)
        return gen_batches(rows.shape[0], max(_VALUES_AT_ONCE // values_per_row, _FEWEST_ROWS_AT_ONCE))

    def _outputs(self, inputs: Inputs) -> np.ndarray:
        return self.model.outputs([chain.draws.parameters for chain in self.chains], inputs)

    def _predictive(self, outputs: np.ndarray, inputs: Inputs) -> Predictive:
        """The one distribution from which every prediction and score comes."""
        outputs = self.model.family.with_offsets(outputs)
        if self.calibration:
            return self.calibration.predictive(self.model, outputs)
        added_variance = self.extrapolation.variance(inputs) if self.extrapolation else np.zeros(outputs.shape[1])
        return self.model.family.predictive(outputs, family_parameters(self.chains), added_variance)

    def summarise(self, codes: Matrix, summary: Summary, axis: int = 0) -> np.ndarray:
        """Summarise a block of rows at a time, to bound memory, and join the summaries along `axis`."""
        pieces = []
        for rows in self._blocks(codes):
            inputs = self.features(codes[rows])
            pieces.append(summary(self._predictive(self._outputs(inputs), inputs), rows))
        return np.concatenate(pieces, axis)

    def joint_means(self, codes: Matrix) -> np.ndarray:
        """Shaped (chain, draw, row, class). Unlike the summaries, they are right about the rows taken together."""
        space = self.features.row_space
        if space and space.has_outside:
            scaled = self.features.scaled(codes)
            reduced = self.features.from_scaled(scaled)
            means = self._predictive(joint_outputs(self.model, self.chains, space, scaled, reduced), reduced).means()
        else:
            means = self.summarise(codes, lambda predictive, _: predictive.means(), axis=1)
        return means.reshape(len(self.chains), -1, *means.shape[1:])

    def _log_likelihoods(self, block: TrainingSet) -> np.ndarray:
        """What the draws owe to each training case."""
        plain = predictive_of(self.model, self.chains, block.inputs).log_densities(block.y)
        return self.calibration.joint_log_likelihoods(plain) if self.calibration else plain

    def held_out_means(self) -> np.ndarray:
        """Each weighted row's mean, shaped (row, class), under draws that are reweighted to leave all of it out.

        Smoothing the weights would take longer than the rest, and make the means a little more optimistic.
        """
        training = self.training_set()
        cases = self.cases_of_rows[self.cases_of_rows >= 0]
        row_weights = training.weights / np.minimum(np.bincount(cases), self.n_observations)  # copies go together
        pieces = []
        for rows in self._blocks(training.inputs.X):
            block = training.take(rows)
            predictive = self._predictive(self._outputs(block.inputs), block.inputs)
            left_out = row_weights[rows] * self._log_likelihoods(block)
            pieces.append(np.einsum("dr,drc->rc", softmax(-left_out.clip(-1e30), axis=0), predictive.means()))
        return np.concatenate(pieces)[cases]

    def leave_one_out(self) -> assess.LeaveOneOut:
        training = self.training_set()
        if self.n_draws < _FEWEST_LOO_DRAWS:
            raise InputError(f"loo needs {_FEWEST_LOO_DRAWS} draws, and there are {self.n_draws}. Call sample_more().")
        pieces = []
        for rows in self._blocks(training.inputs.X):
            block = training.take(rows)
            log_densities = self._predictive(self._outputs(block.inputs), block.inputs).log_densities(block.y)
            left_out = block.weights / self.n_observations[rows] * self._log_likelihoods(block)
            pieces.append(assess.smoothed_scores(log_densities, left_out))
        held_out, in_fit, shapes = np.hstack(pieces)[:, self.cases_of_rows[self.cases_of_rows >= 0]]
        return assess.leave_one_out(held_out, in_fit, shapes, self.n_draws)

    def to_data_tree(self) -> object:
        training = self.training_set()
        rows = np.flatnonzero(self.cases_of_rows >= 0)
        cases = self.cases_of_rows[rows]
        _, first_of_cases = np.unique(cases, return_index=True)
        monitored_rows = rows[first_of_cases[monitored_cases(training)]]
        predictions = assess.ByRow(monitored_predictions(self.model, training, self.chains), monitored_rows)
        # ArviZ reweights the draws by these, so they are those of the plain posterior.
        blocks = map(training.take, self._blocks(training.inputs.X))
        logs = np.hstack([predictive_of(self.model, self.chains, X).log_densities(y) for X, y, _ in blocks])
        by_row = assess.ByRow(logs[:, cases].reshape(len(self.chains), -1, len(rows)), rows)
        return assess.to_data_tree(self.model, self.chains, predictions, by_row)

    def _known_neighbourhood(self) -> Neighbourhood:
        return self.neighbourhood or Neighbourhood.of_rows(self.training_set().inputs)

    def novelty(self, codes: Matrix) -> np.ndarray:
        neighbourhood = self._known_neighbourhood()
        return np.concatenate([neighbourhood.novelty(self.features(codes[rows])) for rows in self._blocks(codes)])

    def relevances(self) -> dict[int, float]:
        """By the position of the table's column."""
        if self.known_relevances is not None:
            return self.known_relevances
        if not self.model.is_whitened:
            return explain.weight_sizes(self.model, self.features, self.chains)
        if self.features.expansion.lookups:  # which the landmarks lack
            rows = self.training_set().inputs.take(slice(MOST_LANDMARKS))
        else:
            rows = Inputs(self._known_neighbourhood().landmarks)
        effects = explain.shuffling_effects(self.model, self.features, self.chains, rows)
        above_floor = 1 - self.calibration.floor if self.calibration else 1
        return {column: above_floor * effect for column, effect in effects.items()}

    def thinned(self, n_draws: int) -> "FittedNet":
        """With that many draws, rounded up to the same number from each chain, and with no training row."""
        n_stored = self.chains[0].n_draws
        n_each = min(math.ceil(n_draws / len(self.chains)), n_stored)
        kept = np.linspace(n_stored - 1, 0, n_each).round().astype(int)[::-1]
        inputs = self.training.inputs if self.training else None
        return replace(
            self,
            features=self.features.without_rows(),
            chains=[replace(chain, draws=chain.draws.take(kept)) for chain in self.chains],
            training=None,
            cases_of_rows=np.empty(0, int),
            n_observations=np.empty(0, int),
            calibration=self.calibration and self.calibration.take(kept),
            neighbourhood=Neighbourhood.of_group_means(inputs) if inputs else self.neighbourhood,
            known_relevances=self.relevances() if self.model.is_whitened else None,
        )
