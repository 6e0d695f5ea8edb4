"""Classes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, log_softmax

from esl11bench.bayes.families.base import Family, Likelihood, Loss, Predictive
from esl11bench.kernels.net import tables
from esl11bench.pickling import stored

_LOGISTIC_CURVATURE = 0.25


@dataclass(frozen=True)
class ClassProbabilities(Predictive):
    logs: np.ndarray  # (draw, row, class)

    def means(self) -> np.ndarray:
        return np.exp(self.logs)

    def log_densities(self, y: np.ndarray) -> np.ndarray:
        return self.logs[:, np.arange(len(y)), y]

    def standardised(self) -> np.ndarray:
        probabilities = self.means()
        return probabilities / np.sqrt(probabilities.mean(0).clip(1e-12))

    def monitored(self) -> np.ndarray:
        """The probability of each row's likeliest class."""
        probabilities = self.means()
        likeliest = probabilities.mean(0).argmax(1)
        return probabilities[:, np.arange(len(likeliest)), likeliest]


@stored("categorical")
@dataclass(frozen=True)
class Categorical(Family):
    """One logistic output for two classes, or a softmax. Outputs beyond the classes are never the target."""

    n_classes: int
    width: int
    log_class_weights: np.ndarray | None = None  # which the likelihood lacks; None if the classes weigh the same

    @property
    def n_outputs(self) -> int:
        return self.width

    @property
    def loss_kind(self) -> int:
        return tables.BERNOULLI if self.width == 1 else tables.MULTINOMIAL

    def likelihood(self, y: np.ndarray, weights: np.ndarray) -> Likelihood:
        indicators = y[:, None] == (1 if self.width == 1 else np.arange(self.width))
        return Likelihood(Loss(indicators, _LOGISTIC_CURVATURE))

    def with_offsets(self, outputs: np.ndarray) -> np.ndarray:
        """A class's weight multiplies its odds everywhere, as in a case-control study."""
        if self.log_class_weights is None:
            return outputs
        if self.width == 1:
            return outputs + np.diff(self.log_class_weights)
        return outputs + np.pad(self.log_class_weights, (0, self.width - self.n_classes))

    def predictive(self, outputs: np.ndarray, parameters: np.ndarray, added_variance: np.ndarray) -> ClassProbabilities:
        logits = outputs[..., : self.n_classes].astype(float)
        if self.width == 1:
            return ClassProbabilities(log_expit(np.concatenate([-logits, logits], axis=-1)))
        return ClassProbabilities(log_softmax(logits, axis=-1))
