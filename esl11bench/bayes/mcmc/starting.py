"""Where a chain starts: after a run of Adam, which reaches a good fit far sooner than the sampler would."""

import time
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from esl11bench.bayes.families.likelihood import Student
from esl11bench.bayes.posterior import Posterior
from esl11bench.bayes.terms.grouping import NOISE_DIRECT, NOISE_WEIGHTS
from esl11bench.bayes.terms.hierarchy import Prior
from esl11bench.kernels.net import tables
from esl11bench.network import Dense, Network
from esl11bench.network.layout import lay_out
from esl11bench.training.descent import Descender, DescentSettings
from esl11bench.training.jobs import Tick
from esl11bench.training.objective import Objective, Problem, starting_point

MOST_LIGHTENINGS = 3
_ADAM = DescentSettings("adam", 0.01, "cosine", batch_size=64, weight_decay=1.0)
_DECAY_PER_VARIANCE = 5.0  # about a typical weight's prior precision
_HELD_OUT_SHARE = 0.15
_FEWEST_HELD_OUT = 8
_CASES_PER_FINE_DESCENT = 128_000
_NOISE_WEIGHT = 0.01


@dataclass
class Adam:
    rng: np.random.Generator
    tick: Tick
    was_hurried: bool = False

    def descend(self, problem: Problem, start: np.ndarray, decay: float, n_epochs: int, deadline: float) -> np.ndarray:
        """With fewer epochs if the deadline asks it, so that the rate still falls to zero."""
        descender = Descender(start, self.rng)
        settings = replace(_ADAM, weight_decay=decay, max_epochs=n_epochs)
        started = time.perf_counter()
        next(descender.run(problem, settings, lambda _: self.tick(0)))
        n_affordable = (deadline - started) / (time.perf_counter() - started)
        settings = replace(settings, max_epochs=max(1, int(min(n_epochs, n_affordable))))
        for _ in islice(descender.run(problem, settings, lambda _: self.tick(0)), settings.max_epochs - 1):
            if time.perf_counter() > deadline:
                break
        self.was_hurried |= descender.n_epochs < n_epochs
        return descender.parameters


def _centre_problem(posterior: Posterior, likelihood: Student) -> Problem:
    """Descent fits only the centre of a noisy target."""
    problem = posterior.problem
    network = problem.layout.network
    layout = lay_out(Network(network.input_shape, [*network.layers[:-1], Dense(1)]), min(problem.layout.n_direct, 1))
    # Squared error would chase an outlier that Student noise lets be.
    centres = posterior.targets[:, 0].clip(*likelihood.typical_range)
    targets = np.column_stack([centres, posterior.case_weights])
    return replace(problem, layout=layout, targets=targets, loss_kind=tables.SQUARED)


def _mean_squared_error(problem: Problem, parameters: np.ndarray) -> float:
    centres, case_weights = problem.targets.T
    errors = Objective(problem).outputs(parameters)[:, 0] - centres
    return float(np.average(errors**2, weights=case_weights))


def _fit_centre(problem: Problem, adam: Adam, n_epochs: int, deadline: float) -> np.ndarray:
    """The less noise, the less the prior counts. So the decay is lightened for as long as held-out errors fall.

    From a start that is too smooth, a chain takes its misfit for noise, and is very slow to give that up.
    """
    position = starting_point(problem.layout, adam.rng)
    decay = _ADAM.weight_decay
    n_held_out = int(_HELD_OUT_SHARE * problem.n_cases)
    if n_held_out >= _FEWEST_HELD_OUT:
        held_out, fitting = map(problem.take, np.split(adam.rng.permutation(problem.n_cases), [n_held_out]))
        halfway = (time.perf_counter() + deadline) / 2
        n_epochs //= 2
        for _ in range(MOST_LIGHTENINGS):
            position = adam.descend(fitting, position, decay, n_epochs, halfway)
            lighter = _DECAY_PER_VARIANCE * _mean_squared_error(held_out, position)
            if lighter > decay / 2 or adam.was_hurried:
                break
            decay = lighter
            n_epochs = max(n_epochs, _CASES_PER_FINE_DESCENT // max(problem.n_cases, 256))
    return adam.descend(problem, position, decay, n_epochs, deadline)


def _near_offsets(prior: Prior, rng: np.random.Generator) -> np.ndarray:
    """Fixed offsets are a good fit already, which descent would spoil."""
    position = rng.normal(0, np.sqrt(prior.widths_squared[prior.group_labels]))
    for group in prior.groups:
        if group.fixed is not None:
            position[group.parameters] = group.fixed
    return position


def starting_position(posterior: Posterior, adam: Adam, n_epochs: int, deadline: float) -> np.ndarray:
    rng = adam.rng
    prior = posterior.prior
    problem = posterior.problem
    if prior.is_fixed.any():
        return _near_offsets(prior, rng)
    if not isinstance(posterior.likelihood, Student):
        return adam.descend(problem, starting_point(problem.layout, rng), _ADAM.weight_decay, n_epochs, deadline)
    feeds_noise = np.isin(prior.names, [NOISE_WEIGHTS, NOISE_DIRECT])[prior.group_labels]
    position = np.empty(len(feeds_noise), np.float32)
    position[~feeds_noise] = _fit_centre(_centre_problem(posterior, posterior.likelihood), adam, n_epochs, deadline)
    position[feeds_noise] = rng.normal(0, _NOISE_WEIGHT, feeds_noise.sum())
    return position
