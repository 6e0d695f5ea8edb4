"""Effective samples a second of the classic model: our sampler, against NumPyro's NUTS on the same inputs.

Both run two chains on one core, with warm-up counted and compilation not. NUTS is non-centred, of depth 8.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np
import numpyro
from arviz_stats.base import array_stats
from numpyro import distributions
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import initialize_model
from scipy.stats import gmean
from sklearn.metrics import log_loss

from benchmarks.peers.classic import (
    HIDDEN,
    N_FEATURES,
    Split,
    challenge_set,
    classic_net,
    fixed_lengths,
    sampler_inputs,
    without_row_space,
)
from benchmarks.peers.jax_net import Rows, as_rows, faster_form, logits
from benchmarks.peers.measure import lead, timed
from esl11bench.bayes.priors import CLASSIC_CLASSIFIER, GroupPrior
from esl11bench.harness.report.text import number

HEADER = [
    "Set", "Peer", "Our ESS/s", "Peer's ESS/s", "Ratio", "Our log loss", "Peer's log loss", "Our fit, s",
    "Ratio at the peer's lengths",
]  # fmt: skip
_N_CHAINS = 2
_NUTS_WARMUP = 250
_NUTS_DRAWS = 400
_MOST_FITS = 3
_ENOUGH_SECONDS = 30


class Run(NamedTuple):
    ess_per_second: float
    log_loss: float
    seconds: float


def _judged(seconds: float, draws: np.ndarray, y_valid: np.ndarray) -> Run:
    """`draws` holds the probability of class 1, by chain, draw and validation row."""
    ess = np.nanmedian(array_stats.ess(draws, chain_axis=0, draw_axis=1))
    return Run(ess / seconds, log_loss(y_valid, draws.mean((0, 1))), seconds)


def _group(name: str, prior: GroupPrior, fan_in: int, size: tuple[int, ...]) -> jax.Array:
    rate = prior.shape * prior.scale**2 / fan_in / 2
    precision = numpyro.sample(f"{name} precision", distributions.Gamma(prior.shape / 2, rate))
    return numpyro.sample(name, distributions.Normal().expand(size)) * precision**-0.5


def _model(train: Rows, y: np.ndarray, valid: Rows, n_inputs: int) -> None:
    """`n_inputs` counts the columns before rotation, by which the first layer's prior is scaled."""
    sizes = pairwise([train.X.shape[1], *HIDDEN, 1])
    priors = CLASSIC_CLASSIFIER.inputs, CLASSIC_CLASSIFIER.hidden, CLASSIC_CLASSIFIER.outputs
    fan_ins = n_inputs, *HIDDEN
    layers = []
    for layer, (below, above) in enumerate(sizes):
        weights = _group(f"weights {layer}", priors[layer], fan_ins[layer], (below, above))
        biases = _group(f"biases {layer}", CLASSIC_CLASSIFIER.biases, 1, (above,))
        layers.append((weights, biases))
    numpyro.sample("y", distributions.BernoulliLogits(logits(layers, train)), obs=y)
    numpyro.deterministic("probabilities", jax.nn.sigmoid(logits(layers, valid)))


def _nuts(split: Split, smoke: bool) -> Run:
    n_warmup, n_draws, depth = (2, 8, 2) if smoke else (_NUTS_WARMUP, _NUTS_DRAWS, 8)
    train, valid = sampler_inputs(split.X, split.y, split.X_valid)
    form = faster_form(train, split.y, smoke)
    model = partial(_model, as_rows(train, form), split.y, as_rows(valid, form), split.X.shape[1])
    keys = jax.random.split(jax.random.key(0), _N_CHAINS)
    prepared = [initialize_model(key, model, init_strategy=numpyro.infer.init_to_sample) for key in keys]
    begin, advance = hmc(prepared[0].potential_fn, algo="NUTS")
    starts = [
        begin(one.param_info, n_warmup, max_tree_depth=depth, rng_key=key)
        for one, key in zip(prepared, keys, strict=True)
    ]

    def step(state: HMCState, _: None) -> tuple[HMCState, jax.Array]:
        state = advance(state)
        return state, prepared[0].postprocess_fn(state.z)["probabilities"]

    def chain(start: HMCState) -> jax.Array:
        _, probabilities = jax.lax.scan(step, start, length=n_warmup + n_draws)
        return probabilities[n_warmup:]

    compiled = jax.jit(chain).lower(starts[0]).compile()
    seconds, draws = timed(lambda: np.array([compiled(start) for start in starts], float))
    return _judged(seconds, draws, split.y_valid)


def _ours(split: Split, smoke: bool, **lengths: int) -> Run:
    """The median of a few fits. One long fit is as steady as several short ones."""
    model = classic_net(until="posterior", n_chains=_N_CHAINS, **lengths)
    if smoke:
        model.set_params(**fixed_lengths(smoke))
    runs = []
    for seed in range(_MOST_FITS):
        model.set_params(random_state=seed)
        seconds, _ = timed(lambda: model.fit(split.X, split.y))
        runs.append(_judged(seconds, model.predict_proba_draws(split.X_valid)[..., 1], split.y_valid))
        if sum(run.seconds for run in runs) > _ENOUGH_SECONDS:
            break
    return Run(*np.median(runs, axis=0))


def _row(title: str, peer: str, ours: Run, theirs: Run) -> list[str]:
    rates = [number(ours.ess_per_second), number(theirs.ess_per_second)]
    losses = [number(ours.log_loss), number(theirs.log_loss)]
    return [title, peer, *rates, lead(ours.ess_per_second / theirs.ess_per_second, 3), *losses, number(ours.seconds, 2)]


def rows(smoke: bool) -> Iterator[list[str]]:
    ratios = []
    like_ratios = []
    for name in ["dexter"] if smoke else N_FEATURES:
        split = challenge_set(name)
        theirs = _nuts(split, smoke)  # first, since finding its inputs loads our kernels
        ours = _ours(split, smoke)
        ratios.append(ours.ess_per_second / theirs.ess_per_second)
        alike = _ours(split, smoke, n_warmup=_NUTS_WARMUP, n_draws=_NUTS_DRAWS)
        like_ratios.append(alike.ess_per_second / theirs.ess_per_second)
        yield [*_row(name.title(), "NUTS", ours, theirs), lead(like_ratios[-1], 3)]
    yield ["Geometric mean", "NUTS", "", "", number(gmean(ratios)), "", "", "", number(gmean(like_ratios))]

    arcene = challenge_set("arcene")
    rotated = _ours(arcene, smoke)
    with without_row_space():
        unrotated = _ours(arcene, smoke)
    yield [*_row("What the row space gains on Arcene", "Ours, unrotated", rotated, unrotated), ""]
