"""Time for each gradient of a p-20-8-1 net: our whole fit, against a compiled JAX loop on the same inputs."""

from collections.abc import Iterator

import numpy as np

from benchmarks.peers.classic import (
    HIDDEN,
    N_FEATURES,
    challenge_set,
    classic_net,
    fixed_lengths,
    sampler_inputs,
    without_row_space,
)
from benchmarks.peers.jax_net import as_rows, faster_form, leapfrog_loop
from benchmarks.peers.measure import SPEED_HEADER, gradient_flops, seconds_each, speed_rows
from benchmarks.suite.common import Matrix, generated
from esl11bench.network import Dense, Network

HEADER = SPEED_HEADER
_ROUNDS = 3


def _our_fit(X: Matrix, y: np.ndarray, lengths: dict[str, int]) -> int:
    return classic_net(random_state=0, **lengths).fit(X, y).n_gradients_


def _against_jax(
    title: str, X: Matrix, y: np.ndarray, lengths: dict[str, int], n_steps: int, rounds: int, smoke: bool
) -> list[list[str]]:
    (inputs,) = sampler_inputs(X, y)
    n_rows, n_columns = inputs.X.shape
    form = faster_form(inputs, y, smoke)
    case = f"{title}, {n_rows:,} x {X.shape[1]:,}"
    if inputs.offsets is None:
        peer = "JAX"
        if n_columns != X.shape[1]:
            case += f", rotated into {n_columns:,} columns"
        network = Network(n_columns, [*map(Dense, HIDDEN), Dense(1)])
        flops = n_rows * gradient_flops(network)
    else:
        peer = f"JAX, faster when {form}"
        case += ", sparse"
        flops = None  # where work is skipped, a share of the peak would mean nothing
    contenders = {"ours": lambda: _our_fit(X, y, lengths), peer: leapfrog_loop(as_rows(inputs, form), y, n_steps)}
    return speed_rows(case, seconds_each(contenders, rounds), flops)


def _row_space_gain(name: str, lengths: dict[str, int], rounds: int) -> list[list[str]]:
    split = challenge_set(name)

    def unrotated() -> int:
        with without_row_space():
            return _our_fit(split.X, split.y, lengths)

    contenders = {"ours": lambda: _our_fit(split.X, split.y, lengths), "Ours, unrotated": unrotated}
    return speed_rows(f"What the row space gains on {name.title()}", seconds_each(contenders, rounds))


def challenge_rows(smoke: bool) -> Iterator[list[str]]:
    n_steps = 2 if smoke else 4000
    rounds = 1 if smoke else _ROUNDS
    for name in N_FEATURES:
        split = challenge_set(name)
        yield from _against_jax(name.title(), split.X, split.y, fixed_lengths(smoke), n_steps, rounds, smoke)


def rows(smoke: bool) -> Iterator[list[str]]:
    lengths = fixed_lengths(smoke)
    yield from challenge_rows(smoke)
    if smoke:
        yield from _against_jax("Generated", *generated(60, 10), lengths, 2, 1, smoke)
    else:
        short = {"n_warmup": 30, "n_draws": 30}
        yield from _against_jax("Generated, with short chains", *generated(6000, 1000), short, 200, 1, smoke)
    yield from _row_space_gain("arcene", lengths, 1 if smoke else _ROUNDS)
