"""What a family of likelihoods must give to the sampler, and to predictions.

Outputs are shaped (draw, row, output), and the family's own parameters (draw, parameter). Targets are in the
user's units, and classes are counted from zero.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from esl11bench.bayes.priors import NetPrior
from esl11bench.training.scaling import Inputs

NO_PARAMETERS = np.empty(0)
_TYPICAL_LOG_LOSS = 2.0  # stands in for that of a number, which depends on its unit


class Loss(NamedTuple):
    """What the kernels need to give a family's loss, for one value of its own parameters."""

    targets: np.ndarray  # (case, target), as the family's kernel reads them
    curvature: float  # roughly the loss's second derivative with respect to one case's output
    constants: tuple[float, ...] = ()  # that the kernel reads
    log_constant: float = 0.0  # the log likelihood is this less the loss


class Likelihood:
    """A family together with the training targets. This one has no parameters of its own, so its loss is fixed."""

    def __init__(self, loss: Loss) -> None:
        self._loss = loss

    def loss(self, parameters: np.ndarray) -> Loss:
        return self._loss

    def draw_parameters(self, parameters: np.ndarray, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Update the family's own parameters, given the net's (case, output) values."""
        return parameters


class Predictive(ABC):
    """The distribution of some rows' targets under each draw."""

    @abstractmethod
    def means(self) -> np.ndarray:
        """Shaped (draw, row, class), or (draw, row, 1) for a number."""

    @abstractmethod
    def log_densities(self, y: np.ndarray) -> np.ndarray:
        """Of each row's target, shaped (draw, row)."""

    @abstractmethod
    def standardised(self) -> np.ndarray:
        """Each draw's predictions, in units in which an error e in their mean adds |e|^2 / 2 to a row's log loss."""

    def monitored(self) -> np.ndarray:
        """One number for each draw and row, on which mixing is judged."""
        return self.means()[..., 0]


class NumericPredictive(Predictive):
    """Its summaries are those of the even mixture of the draws, and have one entry for each row."""

    def mean(self) -> np.ndarray:
        means = self.means()[..., 0]
        return means.mean(0).clip(means.min(0), means.max(0))  # lest rounding carry it over a bound

    @abstractmethod
    def deviation(self) -> np.ndarray: ...

    @abstractmethod
    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Shaped (row, level)."""


class Family(ABC):
    """A kind of distribution for the target, whose parameters the net gives."""

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def has_noise_output(self) -> bool:
        """Whether the last output sets the size of the noise."""
        return False

    @property
    @abstractmethod
    def loss_kind(self) -> int:
        """The kernels' number for its loss."""

    @abstractmethod
    def likelihood(self, y: np.ndarray, weights: np.ndarray) -> Likelihood:
        """Of those cases, each raised to the power of its weight. Each thread needs its own."""

    @abstractmethod
    def predictive(self, outputs: np.ndarray, parameters: np.ndarray, added_variance: np.ndarray) -> Predictive:
        """`added_variance` is each row's further uncertainty about its first output."""

    def with_offsets(self, outputs: np.ndarray) -> np.ndarray:
        """The outputs for the population that the weights describe, from those for the cases as they were fitted."""
        return outputs

    def first_parameters(self) -> np.ndarray:
        """Where its own parameters start."""
        return NO_PARAMETERS

    def named_parameters(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        """Its own parameters as a user would know them, from an array whose last axis runs over them."""
        return {}

    def loss_size(self, log_loss: float) -> float:
        """What a change in the mean log loss should be small beside."""
        return log_loss


class NumericFamily(Family):
    """A family for a number. Its chains start from least squares on scores of the targets."""

    @abstractmethod
    def scores(self, y: np.ndarray, parameters: np.ndarray, centres: np.ndarray | None = None) -> np.ndarray:
        """What the first output should be near. Where a target only bounds that, the fitted `centres` help."""

    def refined(
        self, y: np.ndarray, weights: np.ndarray, parameters: np.ndarray, centres: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Better parameters to start from, given a fit of the scores, and the scores that go with them."""
        return parameters, self.scores(y, parameters, centres)

    def loss_size(self, log_loss: float) -> float:
        return _TYPICAL_LOG_LOSS


class Targets(NamedTuple):
    """A regressor's training cases and settings, from which `family_for` makes its family."""

    y: np.ndarray
    weights: np.ndarray
    counts: np.ndarray  # how many separate measurements each case stands for
    inputs: Inputs
    prior: NetPrior
    noise: str
    bounds: tuple[float | None, float | None] | None  # None leaves them to the data
    is_scaled: bool  # or else the net fits the targets in their own units
