"""Running chains for as long as the answer needs, or the user allows.

The rules count iterations and work, never seconds, so a seed gives one result. Only a deadline consults the clock.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs

from esl11bench.bayes.cases import TrainingSet
from esl11bench.bayes.mcmc.adam import Adam, input_whitener
from esl11bench.bayes.mcmc.adaptation import WarmUp
from esl11bench.bayes.mcmc.chain import Chain, Draws
from esl11bench.bayes.mcmc.curvature import Curvature
from esl11bench.bayes.mcmc.diagnostics import (
    MOST_DIVERGENT,
    Diagnostics,
    diagnose,
    monitored_predictions,
    prediction_error,
    tolerance,
)
from esl11bench.bayes.mcmc.effort import effort_for
from esl11bench.bayes.mcmc.langevin import MinibatchTransition
from esl11bench.bayes.mcmc.minibatches import SMALLEST, minibatch_size
from esl11bench.bayes.mcmc.moves import GRADIENT_OVERHEAD, Transition
from esl11bench.bayes.mcmc.starting import find_start
from esl11bench.bayes.posterior import Model, Posterior, training_batch
from esl11bench.kernels.net.tables import LARGEST_BLOCK
from esl11bench.training.jobs import Tick, run_jobs
from esl11bench.training.objective import gradient_work

_WORK_PER_TRAJECTORY = 1.5e9
_ITERATION_OVERHEAD = 3e7  # in the units of `gradient_work`
_STEPS_RANGE = 32, 256
_START_SHARE = 0.6  # of the time that is left. When that is short, descent makes the best use of it
_WARMUP_SHARE = 0.5  # of the work, or of the time that is then left
_USABLE_SHARE = 0.95  # of a time limit; the diagnostics take the rest
_MOST_SHORTENINGS = 3
_LEAST_ACCEPTANCE = 0.4
_STEP_SHRINKAGE = 0.6
_SLOW_MIXING = 0.15  # effective samples for each draw
_DRIFT_TO_COME = 3  # a drift slows, but adds up to about this many times the last third's
_FEWEST_TIMED_ITERATIONS = 40  # trajectories shorten so that a time limit holds this many


@dataclass(frozen=True)
class Request:
    """None stands for a choice that is left to the sampler."""

    until: str
    n_warmup: int | None
    n_draws: int | None
    step_size: float | None
    max_steps: int | None
    most_stored: int  # draws of each chain
    n_jobs: int | None
    verbose: bool


class Outcome(NamedTuple):
    chains: list[Chain]
    monitored: np.ndarray
    diagnostics: Diagnostics
    advice: str


class Clock(NamedTuple):
    started: float
    limit: float = math.inf

    def seconds_used(self) -> float:
        return time.perf_counter() - self.started

    def seconds_left(self) -> float:
        return self.started + _USABLE_SHARE * self.limit - time.perf_counter()

    def deadline(self, share: float) -> float:
        """When that share of the time that is left will have gone."""
        return time.perf_counter() + share * self.seconds_left()


def _mean_gradients(chains: list[Chain]) -> float:
    return float(np.mean([chain.n_gradients for chain in chains]))


def _is_unsettled(outcome: Outcome) -> bool:
    return outcome.diagnostics["status"] == "unconverged"


def _overshoots(before: Chain, after: Chain) -> bool:
    """Whether it has reached a part of the posterior that is stiffer than any that its warm-up saw."""
    n_iterations = after.n_iterations - before.n_iterations
    is_divergent = after.n_divergent - before.n_divergent > MOST_DIVERGENT * n_iterations
    return is_divergent or after.n_accepted - before.n_accepted < _LEAST_ACCEPTANCE * n_iterations


def _with_shorter_steps(before: Chain, after: Chain) -> Chain:
    """The chain as it has moved on, without the draws in between, and with shorter steps if it overshot."""
    tuning = after.tuning
    if _overshoots(before, after):
        tuning = replace(tuning, step_size=_STEP_SHRINKAGE * tuning.step_size)
    return replace(before.moved_to(after), tuning=tuning)


class Sampler:
    """Runs the chains of one model on one training set."""

    def __init__(self, model: Model, training: TrainingSet, request: Request, n_chains: int, clock: Clock) -> None:
        self._model = model
        self._training = training
        self._work = gradient_work(model.layout, training.inputs)
        self._request = request
        self._effort = effort_for(request.until, model)
        self._clock = clock
        curvature = Curvature(model, self._training)
        self._whitener = input_whitener(curvature.geometry.gram)
        transition: Callable[[Posterior, Curvature], Transition] = Transition
        self._minibatch_size, most_block = SMALLEST, LARGEST_BLOCK
        if model.takes_minibatches:
            self._minibatch_size = most_block = minibatch_size(training.n_cases, model.layout.size, self._work)
            transition = partial(MinibatchTransition, minibatch_size=self._minibatch_size)
        batch = training_batch(model, training, most_block)
        self._transitions = [transition(Posterior(model, training, batch), curvature) for _ in range(n_chains)]
        self._chains_per_thread = math.ceil(n_chains / min(effective_n_jobs(request.n_jobs), n_chains))
        self._n_assistants = max(effective_n_jobs(request.n_jobs) // n_chains - 1, 0)  # of each chain
        self._gradient_work = self._work + GRADIENT_OVERHEAD
        self._most_gradients = max(self._effort.most_work / self._gradient_work, self._effort.least_gradients)
        self._seconds_each = 0.0  # for one iteration of all chains, as last seen
        self.is_cut_short = False

    def run(self, generators: list[np.random.Generator], n_start_epochs: int, parameters: np.ndarray) -> Outcome:
        """Start from a descent of that many epochs, and from those parameters of the family."""
        n_start_epochs = math.ceil(self._effort.start_share * n_start_epochs)
        chains, n_warmup = self._warm_up(generators, n_start_epochs, parameters, self._request.n_warmup)
        if self._request.n_draws is not None:
            return self.extend(chains, self._request.n_draws)
        outcome = self._lengthen(self._stretched(chains, self._first_draws(chains)), self._effort.draws_per_batch)

        # Chains that still disagree are in different modes, and a new mode adds more than further draws from these.
        n_draws = outcome.chains[0].n_iterations
        batch_gradients = _mean_gradients(outcome.chains)
        batch_seconds = self._clock.seconds_used()
        n_more_batches = self._effort.most_batches - 1 if self._request.n_warmup is None else 0
        for _ in range(n_more_batches):
            if not _is_unsettled(outcome) or not self._can_afford(outcome.chains, batch_gradients, batch_seconds):
                break
            fresh, _ = self._warm_up([chain.rng for chain in outcome.chains], n_start_epochs, parameters, n_warmup)
            outcome = self._draw_batch(list(map(Chain.moved_to, outcome.chains, fresh)), n_draws)
        has_one_batch = outcome.chains[0].n_iterations == n_draws
        if has_one_batch:
            outcome = self._lengthen(outcome, self._effort.most_draws)
        if self.is_cut_short and not outcome.diagnostics["cut_short"]:  # the time forbade another batch
            outcome = self._judge(outcome.chains)
        return outcome

    def _can_afford(self, chains: list[Chain], n_gradients: float, seconds: float) -> bool:
        if _mean_gradients(chains) + n_gradients > self._most_gradients:
            return False
        has_time = seconds < self._clock.seconds_left()
        self.is_cut_short |= not has_time
        return has_time

    def _first_draws(self, chains: list[Chain]) -> Outcome:
        n_steps = chains[0].tuning.n_steps
        n_affordable = int(self._effort.free_work / (n_steps * self._gradient_work + _ITERATION_OVERHEAD))
        return self._draw_batch(chains, max(self._effort.first_draws, n_affordable))

    def _stretched(self, warmed: list[Chain], outcome: Outcome) -> Outcome:
        """If these draws mix slowly, count them as warm-up and draw again with longer trajectories.

        Warm-up chooses the length that suits most directions. A longer one crosses the few slow ones sooner.
        """
        chains, stretch = outcome.chains, self._effort.stretch
        n_draws = chains[0].n_iterations
        is_slow = (outcome.diagnostics["ess"] or math.inf) < _SLOW_MIXING * n_draws * len(chains)
        if stretch == 1 or not is_slow or self._request.max_steps is not None:
            return outcome
        n_gradients = stretch * n_draws * chains[0].tuning.n_steps
        if not self._can_afford(chains, n_gradients, stretch * n_draws * self._seconds_each):
            return outcome
        longer = [replace(chain.tuning, n_steps=stretch * chain.tuning.n_steps) for chain in chains]
        moved = map(Chain.moved_to, warmed, chains)
        return self._draw_batch(
            [replace(chain, tuning=tuning) for chain, tuning in zip(moved, longer, strict=True)], n_draws
        )

    def _draw_batch(self, warmed: list[Chain], n_draws: int) -> Outcome:
        chains = self._sample(warmed, n_draws)
        for _ in range(_MOST_SHORTENINGS if self._request.step_size is None else 0):
            if not any(map(_overshoots, warmed, chains)):
                break
            if not self._can_afford(chains, n_draws * chains[0].tuning.n_steps, 2 * n_draws * self._seconds_each):
                break
            chains = self._sample(list(map(_with_shorter_steps, warmed, chains)), n_draws)
        return self._judge(chains)

    def _lengthen(self, outcome: Outcome, most_draws: int) -> Outcome:
        while _is_unsettled(outcome):
            chains = outcome.chains
            n_done = chains[0].n_iterations
            n_affordable = (self._most_gradients - _mean_gradients(chains)) / chains[0].tuning.n_steps
            n_more = int(min((self._effort.growth - 1) * n_done, n_affordable, most_draws - n_done))
            if n_more < n_done / 10:
                break
            outcome = self.extend(chains, n_more)
            if outcome.chains[0].n_iterations < n_done + n_more:  # the time ran out
                break
        return outcome

    def extend(self, chains: list[Chain], n_iterations: int) -> Outcome:
        return self._judge(self._sample(chains, n_iterations))

    def _judge(self, chains: list[Chain]) -> Outcome:
        monitored = monitored_predictions(self._model, self._training, chains)
        error = prediction_error(self._model, self._training, chains)
        must_mix = self._request.until == "posterior"
        is_exact = not self._model.takes_minibatches
        diagnostics, advice = diagnose(
            chains,
            monitored,
            error,
            is_exact=is_exact,
            must_mix=must_mix,
            cut_short=self.is_cut_short,
        )
        return Outcome(chains, monitored, diagnostics, advice)

    def _warm_up(
        self, generators: list[np.random.Generator], n_start_epochs: int, parameters: np.ndarray, n_warmup: int | None
    ) -> tuple[list[Chain], int]:
        """The chains, and the iterations that each took: `n_warmup`, or if that is None as many as they need."""
        start_seconds = _START_SHARE * self._clock.seconds_left() / self._chains_per_thread

        def begin(index: int, tick: Tick) -> WarmUp:
            transition = self._transitions[index]
            adam = Adam(self._minibatch_size, self._whitener, generators[index], tick)
            deadline = time.perf_counter() + start_seconds
            start = find_start(self._model, self._training, parameters, adam, n_start_epochs, deadline)
            self.is_cut_short |= adam.was_hurried
            transition.posterior.n_gradients += adam.n_cases_seen / self._training.n_cases
            warm_up = WarmUp.begin(transition, start, generators[index], self._request.step_size)
            tick(1)
            return warm_up

        warm_ups = run_jobs(begin, range(len(generators)), self._request.n_jobs, title=self._title("Starting"))
        max_steps = self._max_steps(warm_ups[0])
        deadline = self._clock.deadline(_WARMUP_SHARE)

        def advance(planned: int, index: int, n_iterations: int, tick: Tick) -> None:
            warm_ups[index].advance(n_iterations, planned, max_steps, tick)

        planned = max(self._effort.first_warmup, self._transitions[0].fewest_warmup) if n_warmup is None else n_warmup
        while True:
            n_more = planned - len(warm_ups[0].log_likelihoods)
            is_complete = self._in_rounds(partial(advance, planned), n_more, "Warming up", deadline)
            if not is_complete or n_warmup is not None or not self._needs_more(warm_ups):
                break
            planned = int(planned * self._effort.growth)

        # One length for all is a steadier estimate, and lets chains on threads end together.
        n_steps = min(float(np.mean([warm_up.tuning.n_steps for warm_up in warm_ups])), max_steps)
        chains = []
        for warm_up in warm_ups:
            tuning = replace(warm_up.final_tuning(), n_steps=n_steps)
            n_gradients = warm_up.transition.posterior.n_gradients
            chains.append(Chain(warm_up.state, tuning, warm_up.rng, n_gradients, Draws.none()))
        return chains, planned

    def _max_steps(self, warm_up: WarmUp) -> int:
        if isinstance(warm_up.transition, MinibatchTransition):
            return warm_up.transition.n_epochs
        max_steps = self._request.max_steps
        if max_steps is None:
            max_steps = int(np.clip(_WORK_PER_TRAJECTORY / self._work, *_STEPS_RANGE))
            if self._request.n_draws is None:
                max_steps = min(max_steps, self._effort.most_steps)
        if math.isinf(self._clock.limit):
            return max_steps
        started = time.perf_counter()
        warm_up.transition.posterior.outputs(warm_up.state)
        gradient_seconds = 3 * (time.perf_counter() - started) * self._chains_per_thread
        affordable = self._clock.seconds_left() / _FEWEST_TIMED_ITERATIONS / gradient_seconds
        if affordable >= max_steps:
            return max_steps
        self.is_cut_short = True
        return max(int(affordable), 2)

    def _needs_more(self, warm_ups: list[WarmUp]) -> bool:
        """Whether the log likelihood is still drifting by enough to matter, and there is work left to follow it."""
        n_gradients = np.mean([warm_up.transition.posterior.n_gradients for warm_up in warm_ups])
        n_done = len(warm_ups[0].log_likelihoods)
        growth = self._effort.growth
        if growth * n_gradients > _WARMUP_SHARE * self._most_gradients or growth * n_done > self._effort.most_warmup:
            return False
        third = n_done // 3
        losses = -np.array([warm_up.log_likelihoods for warm_up in warm_ups]) / self._training.weights.sum()
        earlier, later = losses[:, -2 * third : -third], losses[:, -third:]
        drift = abs(later.mean() - earlier.mean())
        fluctuation = later.std(1).mean()
        tolerated = tolerance(self._model.family.loss_size(later.mean()), self._training.n_cases)
        return bool(drift > fluctuation and _DRIFT_TO_COME * drift > tolerated)

    def _sample(self, chains: list[Chain], n_iterations: int) -> list[Chain]:
        chains = list(chains)

        def advance(index: int, n_iterations: int, tick: Tick) -> None:
            transition = self._transitions[index]
            chains[index] = chains[index].extended(transition, n_iterations, self._request.most_stored, tick)

        self._in_rounds(advance, n_iterations, "Sampling", self._clock.deadline(1))
        if not chains[0].n_iterations:  # however late it is, there must be a draw to predict with
            for index in range(len(chains)):
                advance(index, 1, lambda _: None)
        return chains

    def _in_rounds(
        self, advance: Callable[[int, int, Tick], None], n_iterations: int, title: str, deadline: float
    ) -> bool:
        """Advance all chains alike, until the deadline. Return whether they took every iteration."""

        def advance_assisted(count: int, index: int, tick: Tick) -> None:
            with self._transitions[index].posterior.assisted(self._n_assistants):
                advance(index, count, tick)

        n_done = 0
        while n_done < n_iterations:
            started = time.perf_counter()
            seconds_left = deadline - started
            if seconds_left < self._seconds_each:
                self.is_cut_short = True
                return False
            count = n_iterations - n_done
            if math.isfinite(seconds_left):
                # Trajectories lengthen as they adapt, so a round plans for only a part of what is left.
                affordable = seconds_left / self._seconds_each / 4 if self._seconds_each else 1
                count = max(1, min(count, int(affordable)))
            run_jobs(
                partial(advance_assisted, count),
                range(len(self._transitions)),
                self._request.n_jobs,
                title=self._title(title),
                work_each=count,
            )
            n_done += count
            self._seconds_each = (time.perf_counter() - started) / count
        return True

    def _title(self, title: str) -> str | None:
        return title if self._request.verbose else None
