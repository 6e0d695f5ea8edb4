"""Descent by Adam on a net's penalised loss, which reaches a good fit far sooner than a sampler would."""

import math
import time
from typing import NamedTuple

import numpy as np
from scipy import linalg

from esl11bench.bayes.mcmc.minibatches import MOST_WHITENED, Minibatches
from esl11bench.kernels.hmc.leapfrog import Metric, diagonal_metric, new_particle
from esl11bench.kernels.hmc.minibatch import Pace, take_minibatch_steps
from esl11bench.kernels.net.batch import batch_workspace, make_batch
from esl11bench.kernels.net.frame import aligned_zeros
from esl11bench.network.layout import Layout
from esl11bench.training.jobs import Tick
from esl11bench.training.objective import Problem


class DescentSettings(NamedTuple):
    rate: float = 0.01  # at first
    least_gradient: float = 1e-5  # of the summed loss. A smaller one takes shorter steps
    least_variance: float = 0.02  # added to the inputs' before they are whitened, so that no direction is blown up
    most_steps: int = 8000  # a large table needs fewer epochs
    fewest_pieces: int = 20  # of a descent with a deadline, between which it looks at the clock


DESCENT = DescentSettings()


def input_whitener(gram: np.ndarray) -> np.ndarray | None:
    """From the inputs' Gram matrix, if there is one. Descent is slow along the directions in which they vary little."""
    if not 0 < len(gram) <= MOST_WHITENED:
        return None
    variances, axes = linalg.eigh(gram / gram[-1, -1])
    return (axes / np.sqrt(variances.clip(0) + DESCENT.least_variance) @ axes.T).astype(np.float32, order="C")


class Adam:
    """It counts its gradients, and notes whether a deadline has cut a descent short."""

    def __init__(self, minibatch_size: int, whitener: np.ndarray | None, rng: np.random.Generator, tick: Tick) -> None:
        self._minibatch_size = minibatch_size
        self._whitener = whitener
        self._tick = tick
        self.rng = rng
        self.n_cases_seen = 0.0
        self.was_hurried = False

    def _metric(self, layout: Layout, decay: float, whitens: bool) -> Metric:
        metric = diagonal_metric(np.ones(layout.size, np.float32), np.full(layout.size, 2 * decay, np.float32))
        metric.precisions[layout.spans[-1].biases] = 0
        n_units = layout.spans[0].weight_shape[-1]
        # Or else a level's hidden weights would do the work of its direct link, and hide how large that should be.
        metric.precisions[layout.level_weights].reshape(-1, n_units)[:, layout.n_direct :] *= n_units
        if self._whitener is None or not whitens:
            return metric
        n_rows = len(self._whitener)
        return metric._replace(
            whiteners=self._whitener[None],
            unit_bounds=np.array([0, n_units]),
            rows=np.arange(n_rows, dtype=np.int32),
            scratch=aligned_zeros(2 * n_rows * n_units + 1),
        )

    def descend(
        self, problem: Problem, start: np.ndarray, decay: float, n_epochs: int, deadline: float, *, whitens: bool
    ) -> np.ndarray:
        """The penalty is `decay` times each squared weight. Steps are skipped if the deadline asks it.

        With whitened inputs it gets much nearer to the optimum, which on a small and noisy table has fitted the noise.
        """
        layout = problem.layout
        batch = make_batch(layout.tables, *problem.inputs, problem.targets, problem.loss_kind, self._minibatch_size)
        arguments = self._metric(layout, decay, whitens), layout.tables, batch, batch_workspace(layout.tables, batch)
        minibatches = Minibatches(batch, self._minibatch_size, problem.work)
        particle = new_particle(layout.size)
        particle.position[:] = start
        pace = Pace(np.full(layout.size, DESCENT.least_gradient / DESCENT.rate, np.float32), 1 / DESCENT.rate, 0.0)
        squares, no_noise = np.zeros((2, layout.size), np.float32)
        n_steps = min(n_epochs * minibatches.count, max(DESCENT.most_steps, 3 * minibatches.count))
        steps = minibatches.annealed_steps(n_steps, self.rng)
        started = time.perf_counter()
        n_taken = 0
        for piece in minibatches.pieces(n_steps, DESCENT.fewest_pieces if math.isfinite(deadline) else 1):
            if n_taken and (time.perf_counter() - started) * n_steps > (deadline - started) * piece.stop:
                self.was_hurried = True
                continue
            take_minibatch_steps(
                particle, squares, n_taken, steps[piece], minibatches.division, pace, no_noise, *arguments
            )
            n_taken += len(steps[piece])
            self._tick(0)
        self.n_cases_seen += n_taken / minibatches.count * problem.n_cases
        return particle.position
