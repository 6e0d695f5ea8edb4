"""What a chain is at one moment, and how its moves are tuned."""

from dataclasses import dataclass

import numpy as np

from esl11bench.kernels.hmc.leapfrog import Particle
from esl11bench.pickling import stored


@stored("state")
@dataclass
class State:
    particle: Particle
    loss: float  # NaN until it and the gradient have been evaluated
    precisions: np.ndarray  # in the order of `Prior`
    family_parameters: np.ndarray


@stored("tuning")
@dataclass
class Tuning:
    step_size: float
    n_steps: float
    curvature_factors: np.ndarray  # for each group
    rescale_sizes: np.ndarray  # for each direction of rescaling
    mean_squares: np.ndarray | None = None  # of the recent gradients of minibatches
