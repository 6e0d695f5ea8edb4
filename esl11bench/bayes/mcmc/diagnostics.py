"""Whether chains can be trusted. Weights are not identified, so the tests are on predictions and likelihood."""

import math
from typing import Literal, NamedTuple, TypedDict

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri
from scipy.stats import rankdata

from esl11bench.aliases import Selection
from esl11bench.bayes.cases import TrainingSet
from esl11bench.bayes.mcmc.chain import Chain, predictive_of
from esl11bench.bayes.posterior import Model

_MONITORED_ROWS = 16
_JUDGED_ROWS = 1000
_JUDGED_DRAWS = 100  # of each chain, evenly spread
_JUDGED_VALUES = 1 << 20
_ROWS_AT_ONCE = 256

FEWEST_DRAWS = 20
_STUCK_BELOW = 0.05
MOST_DIVERGENT = 0.05
_LEAST_TRAVEL = 3.0  # in estimated posterior widths. Chains that stand still may agree, and yet know nothing
_TOLERATED_SHARE = 0.015
_TOLERATED_LOSS = 0.002
# Vehtari et al. (2021)
_STRICT_RHAT = 1.01
_STRICT_ESS = 400

Status = Literal["ok", "unconverged", "stuck"]


class Diagnostics(TypedDict):
    status: Status
    sampler: Literal["exact", "minibatch"]
    exact: bool
    mixed: bool
    cut_short: bool
    excess_log_loss: float | None
    acceptance: float
    divergences: int
    step_size: float
    n_steps: float
    thinning: int
    rhat: float | None
    ess: float | None
    rhat_log_likelihood: float | None
    ess_log_likelihood: float | None


def tolerance(log_loss: float, n_cases: int) -> float:
    """A change in the mean log loss that is too small to matter, beside the loss or the cost of one parameter."""
    return max(_TOLERATED_SHARE * log_loss, _TOLERATED_LOSS, 1 / (2 * n_cases))


class PredictionError(NamedTuple):
    excess: float  # what Monte Carlo error is expected to add to the mean log loss
    tolerated: float


def spread_evenly(count: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, most).astype(int))


def _halves(values: np.ndarray) -> np.ndarray:
    """Split each chain of (chain, draw, ...) values in two."""
    half = values.shape[1] // 2
    return np.concatenate([values[:, :half], values[:, -half:]])


def _variance_of_mean(values: np.ndarray) -> float:
    """Of (run, draw, quantity) values, from the runs' differences, and summed over the quantities."""
    return float(values.mean(1).var(0, ddof=1).sum()) / len(values)


def prediction_error(model: Model, training: TrainingSet, chains: list[Chain]) -> PredictionError | None:
    """From how far the chains' mean predictions differ on training rows. None if the chains are too short."""
    if chains[0].n_iterations < FEWEST_DRAWS or chains[0].n_draws < 2:
        return None
    which = spread_evenly(chains[0].n_draws, _JUDGED_DRAWS)
    values_per_row = len(chains) * len(which) * model.family.n_outputs
    rows = spread_evenly(training.n_cases, min(_JUDGED_ROWS, 1 + _JUDGED_VALUES // values_per_row))
    kept: Selection = which if len(which) < chains[0].n_draws else slice(None)  # a slice copies nothing
    by_halves = by_chains = 0.0
    for some in np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE)):
        values = predictive_of(model, chains, training.inputs.take(some), kept).standardised()
        values = values.reshape(len(chains), len(which), -1)
        by_halves += _variance_of_mean(_halves(values))
        if len(chains) > 1:
            by_chains += _variance_of_mean(values)
    # Halves show a drift that the chains share, but are too alike to show how far apart the chains' modes are.
    excess = max(by_halves, by_chains) / len(rows) / 2
    log_loss = -np.mean([chain.draws.log_likelihood for chain in chains]) / training.weights.sum()
    tolerated = tolerance(model.family.loss_size(float(log_loss)), training.n_cases)
    return PredictionError(excess, tolerated)


def monitored_cases(training: TrainingSet) -> np.ndarray:
    return spread_evenly(training.n_cases, _MONITORED_ROWS)


def monitored_predictions(model: Model, training: TrainingSet, chains: list[Chain]) -> np.ndarray:
    """For a few training rows, shaped (chain, draw, row)."""
    inputs = training.inputs.take(monitored_cases(training))
    return predictive_of(model, chains, inputs).monitored().reshape(len(chains), chains[0].n_draws, -1)


class _Mixing(NamedTuple):
    """Rank-normalised split R-hat and bulk ESS: their medians over some quantities, and whether all pass."""

    rhat: float | None = None
    ess: float | None = None
    is_strict: bool = False


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Of all the quantities at once. ArviZ ranks one at a time, which takes a twentieth of a small fit."""
    ranks = rankdata(values.reshape(-1, values.shape[2]), axis=0)
    return ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(values.shape)


def _mixing(values: np.ndarray) -> _Mixing:
    """Of (chain, draw, quantity) values."""
    moving = values[:, :, (np.ptp(values, axis=1) > 0).all(0)].astype(float)
    if values.shape[1] < 8 or not moving.size:
        return _Mixing()
    halves = _halves(moving)
    bulk = _normal_scores(halves)
    folded = _normal_scores(np.abs(halves - np.median(halves, axis=(0, 1))))
    with np.errstate(all="ignore"):
        rhats = np.fmax(*(array_stats.rhat(scores, 0, 1, method="identity") for scores in (bulk, folded)))
        sizes = array_stats.ess(bulk, 0, 1, method="identity")
    if not np.isfinite(np.median(rhats) + np.median(sizes)):
        return _Mixing()
    is_strict = len(values) > 1 and rhats.max() < _STRICT_RHAT and sizes.min() > _STRICT_ESS
    if is_strict:
        is_strict = array_stats.ess(moving, 0, 1, method="tail", prob=(0.05, 0.95)).min() > _STRICT_ESS
    return _Mixing(float(np.median(rhats)), float(np.median(sizes)), bool(is_strict))


def _travel(chain: Chain) -> float:
    """How far a random walk of its accepted trajectories would reach."""
    return chain.tuning.step_size * chain.tuning.n_steps * math.sqrt(chain.n_accepted)


def diagnose(
    chains: list[Chain],
    monitored: np.ndarray,
    error: PredictionError | None,
    *,
    is_exact: bool = True,
    must_mix: bool = False,
    cut_short: bool = False,
) -> tuple[Diagnostics, str]:
    """Return the diagnostics, and advice that is empty if all is well."""
    n_iterations = chains[0].n_iterations
    acceptances = [chain.n_accepted / n_iterations for chain in chains]
    divergences = sum(chain.n_divergent for chain in chains)
    is_stuck = min(acceptances) < _STUCK_BELOW
    is_divergent = divergences > MOST_DIVERGENT * n_iterations * len(chains)
    predictions = likelihood = _Mixing()
    if not is_stuck:  # a still chain can look perfectly mixed
        predictions = _mixing(monitored)
        likelihood = _mixing(np.array([chain.draws.log_likelihood for chain in chains])[:, :, None])
    is_mixed = predictions.is_strict and likelihood.is_strict and not is_divergent

    smaller_steps = 'Leave step_size at "auto" and raise n_warmup.'
    more_draws = "Raise n_draws or call sample_more(); if that is not enough, raise n_warmup and max_steps."
    if not is_exact:
        smaller_steps = 'Use sampler="exact".'
        more_draws = "Raise n_chains, or call sample_more()."
    if cut_short:
        smaller_steps = more_draws = "The time ran out: raise time_limit."
    status: Status = "unconverged"
    if is_stuck:
        status = "stuck"
        advice = f"A chain is stuck: it accepted {min(acceptances):.0%} of its moves. {smaller_steps}"
    elif is_divergent:
        advice = f"{divergences} of {n_iterations * len(chains)} trajectories diverged. {smaller_steps}"
    elif error is None:
        advice = f"There are too few draws to judge convergence. {more_draws}"
    elif error.excess > error.tolerated:
        advice = (
            f"The predictions have not settled: longer chains should lower the log loss by {error.excess:.2g} "
            f"or more. {more_draws}"
        )
    elif min(map(_travel, chains)) < _LEAST_TRAVEL:
        advice = f"The chains have barely moved, so they understate the uncertainty. {more_draws}"
    elif must_mix and not is_mixed:
        advice = (
            f"The predictions have settled, but R-hat is not under {_STRICT_RHAT} with effective sample sizes over "
            f"{_STRICT_ESS} on two or more chains. {more_draws}"
        )
    else:
        status = "ok"
        advice = ""
    diagnostics = Diagnostics(
        status=status,
        sampler="exact" if is_exact else "minibatch",
        exact=is_exact,
        mixed=is_mixed,
        cut_short=cut_short,
        excess_log_loss=None if error is None else error.excess,
        acceptance=float(np.mean(acceptances)),
        divergences=int(divergences),
        step_size=float(np.mean([chain.tuning.step_size for chain in chains])),
        n_steps=float(np.mean([chain.draws.n_steps for chain in chains])),
        thinning=chains[0].thinning,
        rhat=predictions.rhat,
        ess=predictions.ess,
        rhat_log_likelihood=likelihood.rhat,
        ess_log_likelihood=likelihood.ess,
    )
    return diagnostics, advice
