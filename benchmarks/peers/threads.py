"""A classic Bayesian fit's two chains, on one core and on two, beside what the machine gives bare arithmetic."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.peers.classic import N_FEATURES, Split, challenge_set, classic_net, fixed_lengths
from benchmarks.peers.measure import duration, multiply_and_add, seconds_each
from esl11bench.harness.report.text import number

HEADER = ["Set", "Chains", "One core", "Two cores", "Ratio", "Ratio for bare arithmetic"]
_N_CHAINS = 2


def _fit(split: Split, n_jobs: int, smoke: bool) -> int:
    classic_net(n_chains=_N_CHAINS, n_jobs=n_jobs, random_state=0, **fixed_lengths(smoke)).fit(split.X, split.y)
    return 1


def _arithmetic(n_jobs: int, smoke: bool) -> int:
    n_rounds = 1000 if smoke else 5 * 10**7
    with ThreadPoolExecutor(n_jobs) as pool:
        for _ in range(_N_CHAINS):
            pool.submit(multiply_and_add, n_rounds, 0.5)
    return 1


def rows(smoke: bool) -> Iterator[list[str]]:
    for name in ["dexter"] if smoke else N_FEATURES:
        split = challenge_set(name)
        contenders = {
            "fit on one": partial(_fit, split, 1, smoke),
            "fit on two": partial(_fit, split, 2, smoke),
            "arithmetic on one": partial(_arithmetic, 1, smoke),
            "arithmetic on two": partial(_arithmetic, 2, smoke),
        }
        seconds = seconds_each(contenders, rounds=3)
        times = [duration(seconds["fit on one"]), duration(seconds["fit on two"])]
        gain = seconds["fit on one"] / seconds["fit on two"]
        bare_gain = seconds["arithmetic on one"] / seconds["arithmetic on two"]
        yield [name.title(), str(_N_CHAINS), *times, number(gain), number(bare_gain)]
