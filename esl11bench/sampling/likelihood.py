"""How targets depend on a network's outputs. The sampler knows of a task only through these."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import log_expit, log_softmax

from esl11bench.kernels.hmc.noise import LARGEST_LOG_SCALE, Errors, NoisePrior, draw_noise, log_peak
from esl11bench.kernels.hmc.precisions import gamma_given
from esl11bench.kernels.net import tables
from esl11bench.plain import stored
from esl11bench.sampling.mixture import Mixture
from esl11bench.sampling.priors.settings import GroupPrior
from esl11bench.sampling.state import Noise, NoiseDraws, State

FREEDOM_RANGE = 4.0, 64.0  # its log is uniform a priori. With heavier tails, a net fits some rows and gives up the rest
_TYPICAL_LOG_LOSS = 2.0  # stands in for that of a continuous target, which depends on its unit


class Fit(Protocol):
    """What a likelihood may ask of the training cases."""

    targets: np.ndarray  # (case, output)
    case_weights: np.ndarray
    total_weight: float

    def outputs(self, state: State) -> np.ndarray: ...

    def evaluate(self, state: State) -> None: ...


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

    def kernel_parameters(self, noise: Noise) -> np.ndarray:
        """What the loss reads from the kernels' workspace."""
        return np.zeros(tables.N_NOISE_PARAMETERS)

    def loss_scale(self, noise: Noise) -> float:
        """The energy is this times the loss."""
        return 1.0

    @abstractmethod
    def curvature(self, noise: Noise) -> float:
        """Roughly the energy's second derivative with respect to one case's output."""

    @abstractmethod
    def log_likelihood(self, state: State, fit: Fit) -> float: ...

    def update(self, state: State, fit: Fit, rng: np.random.Generator) -> None:  # noqa: B027
        """Draw the likelihood's own parameters, if it has any, given the weights."""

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

    def curvature(self, noise: Noise) -> float:
        return 0.25

    def log_likelihood(self, state: State, fit: Fit) -> float:
        return -state.loss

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

    def curvature(self, noise: Noise) -> float:
        return noise.precision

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

    def loss_scale(self, noise: Noise) -> float:
        return noise.precision / 2

    def log_likelihood(self, state: State, fit: Fit) -> float:
        constant = fit.total_weight / 2 * math.log(state.noise.precision / (2 * math.pi))
        return constant - self.loss_scale(state.noise) * state.loss

    def update(self, state: State, fit: Fit, rng: np.random.Generator) -> None:
        state.noise = Noise(gamma_given(rng, self.prior.shape, self.prior.scale**2, fit.total_weight, state.loss))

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

    def kernel_parameters(self, noise: Noise) -> np.ndarray:
        parameters = np.zeros(tables.N_NOISE_PARAMETERS)
        parameters[tables.LOG_SCALE] = -math.log(noise.precision) / 2
        parameters[tables.FREEDOM] = 0 if math.isinf(noise.freedom) else noise.freedom
        parameters[tables.LEAST_VARIANCE] = self.least_variance
        return parameters

    def curvature(self, noise: Noise) -> float:
        return 1 / (1 / noise.precision + self.least_variance)

    def log_likelihood(self, state: State, fit: Fit) -> float:
        return fit.total_weight * log_peak(state.noise.freedom) - state.loss

    def _variance_factors(self, outputs: np.ndarray) -> np.ndarray:
        if not self.is_varying:
            return np.ones_like(outputs[..., 0])
        return np.exp(2 * outputs[..., 1].clip(-LARGEST_LOG_SCALE, LARGEST_LOG_SCALE))

    def update(self, state: State, fit: Fit, rng: np.random.Generator) -> None:
        outputs = fit.outputs(state)
        squares = np.square(outputs[:, 0] - fit.targets[:, 0])
        factors = self._variance_factors(outputs)
        errors = Errors(squares, factors, fit.case_weights, fit.total_weight)
        freedom_range = FREEDOM_RANGE if self.is_heavy_tailed else (math.inf, math.inf)
        shape = self.prior.shape / 2
        prior = NoisePrior(shape, shape * self.prior.scale**2, float(self.least_variance), *freedom_range)
        state.noise = Noise(*draw_noise(state.noise.precision, state.noise.freedom, errors, prior, rng))
        fit.evaluate(state)

    def predictive(self, outputs: np.ndarray, noise: NoiseDraws) -> Mixture:
        outputs = outputs.astype(float)
        variances = self._variance_factors(outputs) / noise.precision[:, None] + self.least_variance
        return Mixture(outputs[..., 0], np.sqrt(variances), noise.freedom[:, None])
