"""The sampler for large tables: cycles of stochastic gradient Hamiltonian Monte Carlo (Zhang et al. 2020).

No step looks at more than a minibatch, so there is no Metropolis test, and the draws are approximate. A cycle begins
with steps so long that the gradients' own noise supplies the whole temperature. That noise is too strong in some
directions and too weak in others. As the steps shrink, added noise takes its place, and the draw is taken at the end.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from esl11bench.bayes.mcmc.curvature import Curvature
from esl11bench.bayes.mcmc.minibatches import MOST_WHITENED, Minibatches
from esl11bench.bayes.mcmc.moves import NO_ADAPTATION, Tally, Transition
from esl11bench.bayes.mcmc.state import State, Tuning
from esl11bench.bayes.posterior import Posterior
from esl11bench.kernels.hmc.iteration import Adaptation, Trace
from esl11bench.kernels.hmc.leapfrog import diagonal_metric
from esl11bench.kernels.hmc.minibatch import FRICTION, Pace, take_minibatch_steps
from esl11bench.training.jobs import Tick
from esl11bench.training.objective import gradient_work


class Cycles(NamedTuple):
    n_epochs: int = 2  # of a cycle. A weight that the data fix forgets where it was in about one
    fewest_steps: int = 100  # of a cycle, which must outlast the momentum many times
    warmup_steps: int = 2500  # at least, unless the user says how many cycles
    heat: float = 1.0  # the temperature that the gradients' noise gives at first. More melts what the net has learnt
    most_pull: float = 0.07  # the share of a weight that its prior takes off it in a step. More saturates idle units
    n_frozen: int = 2  # cycles, in which the weights spread from their optimum before other parameters follow them
    n_first_steps: int = 30  # that only measure the gradients' size
    n_spare_normals: int = 1 << 14


CYCLES = Cycles()
_RIDGE = 1e-7  # of each input's own curvature, so that collinear inputs factorise


class MinibatchTransition(Transition):
    """An iteration is a cycle of steps, and then Gibbs updates given all the cases."""

    def __init__(self, posterior: Posterior, curvature: Curvature, minibatch_size: int) -> None:
        super().__init__(posterior, curvature)
        work = gradient_work(posterior.model.layout, posterior.training.inputs)
        self._minibatches = Minibatches(posterior.arguments[1], minibatch_size, work)
        self.n_epochs = max(CYCLES.n_epochs, math.ceil(CYCLES.fewest_steps / self._minibatches.count))
        self.fewest_warmup = math.ceil(CYCLES.warmup_steps / self.n_epochs / self._minibatches.count)
        self._unwhitened = diagonal_metric(self.moves.metric.steps, self.moves.metric.precisions)
        self._metric = self.moves.metric if len(curvature.geometry.gram) <= MOST_WHITENED else self._unwhitened

    def _measured_squares(self, state: State, n_steps: int, rng: np.random.Generator, *, whitens: bool) -> np.ndarray:
        """The mean squares of some minibatches' gradients, where the chain is."""
        self._trial.position[:] = state.particle.position
        self._trial.momentum[:] = 0
        steps = self._minibatches.annealed_steps(n_steps, rng)
        steps["rate"] = 0
        squares = np.zeros_like(self._trial.position)
        pace = Pace(np.ones_like(squares), 0.0, 0.0)
        metric = self._metric if whitens else self._unwhitened
        division = self._minibatches.division
        take_minibatch_steps(
            self._trial, squares, 0, steps, division, pace, pace.least, metric, *self.posterior.arguments
        )
        self.posterior.n_gradients += n_steps / self._minibatches.count
        return squares

    def _fill_metric(self, state: State, rng: np.random.Generator) -> np.ndarray:
        """Whiten the first layer. Return the most that the prior's curvature can be along each coordinate."""
        metric, geometry = self._metric, self.moves.geometry
        metric.steps[:] = 1
        metric.steps[geometry.fixed] = 0
        metric.precisions[:] = state.precisions[geometry.precision_labels]
        curvatures = metric.precisions.copy()
        if not len(metric.whiteners):
            return curvatures
        gram, bounds = geometry.gram, metric.unit_bounds
        first_layer = slice(len(gram) * bounds[-1])
        precisions = metric.precisions[first_layer].reshape(len(gram), -1)
        squares = self._measured_squares(state, 4, rng, whitens=False)[first_layer].reshape(precisions.shape)
        for whitener, first, last in zip(metric.whiteners, bounds, bounds[1:], strict=False):
            # Fisher's information is the variance of a minibatch's gradient, times their number.
            information = squares[:, first:last].mean(1, dtype=float).sum() / self._minibatches.count
            hessian = gram * information / gram.trace()
            hessian += np.diag(precisions[:, first] + _RIDGE * hessian.diagonal())
            whitener[:], _ = linalg.lapack.dtrtri(linalg.lapack.dpotrf(hessian)[0])
        curvatures[first_layer] = 1
        return curvatures

    def _cycle(self, state: State, tuning: Tuning, rng: np.random.Generator, tick: Tick) -> bool:
        """Move the weights. Return whether they stayed finite; if not, they stay where they were."""
        prior_curvatures = self._fill_metric(state, rng)
        if tuning.mean_squares is None:
            squares = self._measured_squares(state, CYCLES.n_first_steps, rng, whitens=True)
            n_averaged = CYCLES.n_first_steps
        else:
            squares = np.array(tuning.mean_squares)
            n_averaged = np.iinfo(np.int32).max
        trial = self._trial
        trial.position[:] = state.particle.position
        trial.momentum[:] = rng.standard_normal(len(squares), np.float32) * math.sqrt(2 / (2 - FRICTION))
        count = self._minibatches.count
        steps = self._minibatches.annealed_steps(self.n_epochs * count, rng)
        # Each step reads the normals from another place, and with either sign, which is far cheaper than new ones.
        normals = rng.standard_normal(len(squares) + CYCLES.n_spare_normals, np.float32)
        steps["noise_at"] = rng.integers(CYCLES.n_spare_normals, size=len(steps))
        steps["noise"] = rng.choice([-1, 1], len(steps))
        pace = Pace(prior_curvatures / np.float32(CYCLES.most_pull), 0.0, 1 / (2 * CYCLES.heat))
        self.posterior.n_gradients += self.n_epochs
        for piece in self._minibatches.pieces(len(steps)):
            loss = take_minibatch_steps(
                trial, squares, n_averaged + piece.start, steps[piece], self._minibatches.division, pace, normals,
                self._metric, *self.posterior.arguments,
            )  # fmt: skip
            tick(0)
            if not math.isfinite(loss):
                return False
        state.particle.position[:] = trial.position
        tuning.mean_squares = squares
        # As for a trajectory, the step size times the number of gradients is how far a free weight would have gone.
        rates = steps["rate"].sum() / (pace.least + pace.by_square * squares)
        tuning.step_size = math.sqrt(np.median(2 * rates * (prior_curvatures + squares / count))) / self.n_epochs
        return True

    def run(
        self,
        state: State,
        tuning: Tuning,
        rng: np.random.Generator,
        iterations: range,
        trace: Trace,
        tick: Tick,
        adaptation: Adaptation = NO_ADAPTATION,
    ) -> Tally:
        posterior = self.posterior
        n_gradients = posterior.n_gradients
        posterior.adopt(state.family_parameters)
        tuning.n_steps = self.n_epochs
        n_finite = 0
        kept_parameters: list[np.ndarray] = []
        for iteration in iterations:
            is_finite = self._cycle(state, tuning, rng, tick)
            n_finite += is_finite
            state.loss = math.nan
            if not adaptation.n_planned or iteration >= CYCLES.n_frozen:
                self.gibbs(state, rng)
            if math.isnan(state.loss):
                posterior.evaluate(state)
            if (iteration + 1) % trace.thinning == 0:
                row = len(kept_parameters)
                trace.parameters[row] = state.particle.position[: trace.parameters.shape[1]]
                trace.group_precisions[row] = state.precisions[: trace.group_precisions.shape[1]]
                log_likelihood = posterior.loss.log_constant - state.loss
                trace.statistics[row] = log_likelihood, is_finite, not is_finite, self.n_epochs, tuning.step_size
                kept_parameters.append(state.family_parameters)
            tick(1)
        kept = np.reshape(kept_parameters, (len(kept_parameters), len(state.family_parameters)))
        return Tally(posterior.n_gradients - n_gradients, n_finite, len(iterations) - n_finite, kept)
