"""How targets depend on a network's outputs. What the moves need of each is in `kernels.hmc.likelihood`."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, log_softmax

from esl11bench.bayes.families.mixture import Mixture
from esl11bench.bayes.mcmc.state import NoiseDraws
from esl11bench.bayes.priors import GroupPrior
from esl11bench.kernels.hmc.noise import LARGEST_LOG_SCALE, NoisePrior
from esl11bench.kernels.net import tables
from esl11bench.pickling import stored

FREEDOM_RANGE = 4.0, 64.0  # its log is uniform a priori. With heavier tails, a net fits some rows and gives up the rest
_GAUSSIAN_FREEDOM = math.inf, math.inf
_TYPICAL_LOG_LOSS = 2.0  # stands in for that of a continuous target, which depends on its unit


def _noise_prior(prior: GroupPrior, least_variance: float, freedom_range: tuple[float, float]) -> NoisePrior:
    shape = prior.shape / 2
    return NoisePrior(shape, shape * prior.scale**2, float(least_variance), *freedom_range)


class Likelihood(ABC):
    """Outputs are shaped (draw, row, output)."""

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @property
    @abstractmethod
    def loss_kind(self) -> int:
        """The kernels' loss."""

    @property
    def has_noise_output(self) -> bool:
        """Whether the last output sets the size of the noise."""
        return False

    @property
    def noise_prior(self) -> NoisePrior:
        """On its own parameters. It is not read if there are none."""
        return NoisePrior(0.0, 0.0, 0.0, *_GAUSSIAN_FREEDOM)

    @abstractmethod
    def log_densities(self, outputs: np.ndarray, noise: NoiseDraws, targets: np.ndarray) -> np.ndarray:
        """Of each row's targets under each draw, shaped (draw, row)."""

    @abstractmethod
    def monitored(self, outputs: np.ndarray) -> np.ndarray:
        """One number for each draw and row, on which mixing is judged."""

    @abstractmethod
    def whitened(self, outputs: np.ndarray, noise: NoiseDraws) -> np.ndarray:
        """Each draw's predictions, in units in which an error e in their mean adds |e|^2 / 2 to a row's log loss."""

    def loss_size(self, log_loss: float) -> float:
        """What a change in the mean log loss should be small beside."""
        return log_loss


@stored("categorical")
@dataclass(frozen=True)
class Categorical(Likelihood):
    """One logistic output for two classes, or a softmax. Outputs beyond the classes are never the target."""

    n_classes: int
    width: int

    @property
    def n_outputs(self) -> int:
        return self.width

    @property
    def loss_kind(self) -> int:
        return tables.BERNOULLI if self.width == 1 else tables.MULTINOMIAL

    def log_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        logits = outputs[..., : self.n_classes].astype(float)
        if self.width == 1:
            return log_expit(np.concatenate([-logits, logits], axis=-1))
        return log_softmax(logits, axis=-1)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return np.exp(self.log_probabilities(outputs))

    def log_densities(self, outputs: np.ndarray, noise: NoiseDraws, targets: np.ndarray) -> np.ndarray:
        classes = targets[:, 0].astype(int) if self.width == 1 else targets.argmax(1)
        return self.log_probabilities(outputs)[:, np.arange(len(classes)), classes]

    def monitored(self, outputs: np.ndarray) -> np.ndarray:
        probabilities = self.probabilities(outputs)
        likeliest = probabilities.mean(0).argmax(1)
        return probabilities[:, np.arange(len(likeliest)), likeliest]

    def whitened(self, outputs: np.ndarray, noise: NoiseDraws) -> np.ndarray:
        probabilities = self.probabilities(outputs)
        return probabilities / np.sqrt(probabilities.mean(0).clip(1e-12))


class Continuous(Likelihood):
    """The first output is the centre of a continuous target."""

    @abstractmethod
    def predictive(self, outputs: np.ndarray, noise: NoiseDraws) -> Mixture: ...

    def log_densities(self, outputs: np.ndarray, noise: NoiseDraws, targets: np.ndarray) -> np.ndarray:
        return self.predictive(outputs, noise).log_densities(targets[:, 0])

    def monitored(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[..., 0]

    def whitened(self, outputs: np.ndarray, noise: NoiseDraws) -> np.ndarray:
        mixture = self.predictive(outputs, noise)
        centres = mixture.locations / mixture.deviation()
        log_scales = math.sqrt(2) * np.log(mixture.scales)
        return np.stack([centres, log_scales], axis=-1)

    def loss_size(self, log_loss: float) -> float:
        return _TYPICAL_LOG_LOSS


@stored("gaussian")
@dataclass(frozen=True)
class Gaussian(Continuous):
    """Noise of one size, whose precision has a conjugate update."""

    prior: GroupPrior

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def loss_kind(self) -> int:
        return tables.SQUARED

    @property
    def noise_prior(self) -> NoisePrior:
        return _noise_prior(self.prior, 0, _GAUSSIAN_FREEDOM)

    def predictive(self, outputs: np.ndarray, noise: NoiseDraws) -> Mixture:
        locations = outputs[..., 0].astype(float)
        scales = np.broadcast_to(noise.precision[:, None] ** -0.5, locations.shape)
        return Mixture(locations, scales, noise.freedom[:, None])


@stored("student")
@dataclass(frozen=True)
class Student(Continuous):
    """Noise with the squared scale  exp(2 * second output) / precision + least_variance."""

    prior: GroupPrior
    is_heavy_tailed: bool  # or else Gaussian
    is_varying: bool  # or else there is no second output
    least_variance: float
    typical_range: tuple[float, float] = (-math.inf, math.inf)  # of the targets, without outliers

    @property
    def n_outputs(self) -> int:
        return 2 if self.is_varying else 1

    @property
    def loss_kind(self) -> int:
        return tables.STUDENT

    @property
    def has_noise_output(self) -> bool:
        return self.is_varying

    @property
    def noise_prior(self) -> NoisePrior:
        freedom_range = FREEDOM_RANGE if self.is_heavy_tailed else _GAUSSIAN_FREEDOM
        return _noise_prior(self.prior, self.least_variance, freedom_range)

    def _variance_factors(self, outputs: np.ndarray) -> np.ndarray:
        if not self.is_varying:
            return np.ones_like(outputs[..., 0])
        return np.exp(2 * outputs[..., 1].clip(-LARGEST_LOG_SCALE, LARGEST_LOG_SCALE))

    def predictive(self, outputs: np.ndarray, noise: NoiseDraws) -> Mixture:
        outputs = outputs.astype(float)
        variances = self._variance_factors(outputs) / noise.precision[:, None] + self.least_variance
        return Mixture(outputs[..., 0], np.sqrt(variances), noise.freedom[:, None])
