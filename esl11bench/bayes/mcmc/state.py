"""What a chain is at one moment, and how its moves are tuned."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from esl11bench.kernels.hmc.leapfrog import Particle
from esl11bench.pickling import stored


@stored("noise")
class Noise(NamedTuple):
    """A likelihood's own parameters."""

    precision: float = 1.0
    freedom: float = np.inf  # Student's degrees of freedom


class NoiseDraws(NamedTuple):
    """The same, for each of several draws."""

    precision: np.ndarray
    freedom: np.ndarray


@stored("state")
@dataclass
class State:
    particle: Particle
    loss: float
    precisions: np.ndarray  # in the order of `Prior`
    noise: Noise


@stored("tuning")
@dataclass
class Tuning:
    step_size: float
    n_steps: float
    curvature_factors: np.ndarray  # for each group
    rescale_sizes: np.ndarray  # for each direction of rescaling
