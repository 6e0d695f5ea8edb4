"""A chain's state and tuning, as the compiled iterations see them."""

from typing import NamedTuple

import numpy as np

from esl11bench.kernels.hmc.leapfrog import Particle
from esl11bench.kernels.jit.compiler import helper

SCALARS = np.dtype(
    [
        ("loss", float),
        ("output_curvature", float),  # roughly the loss's second derivative with respect to one case's output
        ("log_constant", float),  # the log likelihood is this less the loss
        ("step_size", float),
        ("typical_steps", float),
        ("n_iterations", np.int64),
        ("n_kept", np.int64),
        ("n_gradients", np.int64),
        ("n_accepted", np.int64),
        ("n_divergent", np.int64),
        # Of the latest trajectory, which may outlast a call.
        ("is_under_way", bool),
        ("n_steps", np.int64),
        ("n_taken", np.int64),
        ("first_energy", float),
        ("trial_loss", float),
        ("threshold", float),  # it is accepted if its acceptance is above this
        ("acceptance", float),
        ("divergent", bool),
        ("growth", float),  # d log(squared distance) / d log(time) at the end; 2 on a straight line, 0 at a U-turn
    ],
    align=True,
)


class Walker(NamedTuple):
    """The moves change it in place."""

    now: np.record  # of SCALARS
    particle: Particle
    trial: Particle  # room for a move to try something
    precisions: np.ndarray
    curvature_factors: np.ndarray  # for each group
    rescale_sizes: np.ndarray  # for each direction of rescaling


@helper
def copy_values(out: np.ndarray, values: np.ndarray) -> None:
    """An assignment of slices would compile for seconds, for the sake of its error messages."""
    for i in range(len(out)):
        out[i] = values[i]
