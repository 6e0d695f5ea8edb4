"""The two ends of a trajectory of Hamiltonian Monte Carlo. `leapfrog` takes the steps between them."""

import math

import numpy as np

from esl11bench.kernels.hmc.leapfrog import Metric, distance_growth, prior_and_kinetic_energy
from esl11bench.kernels.hmc.metric import Geometry, fill_metric
from esl11bench.kernels.hmc.walker import Walker, copy_values
from esl11bench.kernels.jit.compiler import helper

DIVERGENT_ENERGY = 1000.0


@helper
def begin_trajectory(walker: Walker, metric: Metric, geometry: Geometry, rng: np.random.Generator) -> None:
    """Choose the steps, and give the trial a fresh momentum from where the particle is."""
    now = walker.now
    trial = walker.trial
    # Small steps now and then free a chain from a sharp region; varied lengths avoid resonance.
    step_size = now.step_size * (0.6 + 0.6 * rng.random())
    now.n_steps = math.ceil(now.typical_steps * (1 - 0.5 * rng.random()))
    now.threshold = rng.random()
    fill_metric(metric, geometry, walker.precisions, now.output_curvature, walker.curvature_factors, step_size)
    copy_values(trial.position, walker.particle.position)
    copy_values(trial.gradient, walker.particle.gradient)
    copy_values(trial.momentum, rng.standard_normal(len(trial.momentum), np.float32))
    now.first_energy = now.loss + prior_and_kinetic_energy(trial, metric.precisions)
    now.n_taken = 0
    now.is_under_way = True


@helper
def end_trajectory(walker: Walker, metric: Metric, measures_growth: bool) -> None:
    """Accept or reject the end of the trajectory, by the Metropolis rule."""
    now = walker.now
    trial = walker.trial
    particle = walker.particle
    now.is_under_way = False
    error = now.trial_loss + prior_and_kinetic_energy(trial, metric.precisions) - now.first_energy
    now.divergent = not math.isfinite(error) or error > DIVERGENT_ENERGY
    if now.divergent:
        now.acceptance = 0.0
        now.n_divergent += 1
    else:
        now.acceptance = math.exp(min(-error, 0.0))
        if measures_growth:
            displacement = particle.momentum  # the particle has no use for one
            for i in range(len(displacement)):
                displacement[i] = trial.position[i] - particle.position[i]
            now.growth = now.n_steps * distance_growth(displacement, trial.momentum, metric)
    if now.threshold < now.acceptance:
        copy_values(particle.position, trial.position)
        copy_values(particle.gradient, trial.gradient)
        now.loss = now.trial_loss
        now.n_accepted += 1
