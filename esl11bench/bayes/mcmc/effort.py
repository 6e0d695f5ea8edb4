"""How long the chains run, where that is left to the sampler."""

from typing import NamedTuple

from esl11bench.bayes.families.base import NumericFamily
from esl11bench.bayes.posterior import Model

GOALS = "predictions", "posterior"


class Effort(NamedTuple):
    """Where the lengths start, and where they give up. Gradients are those of one chain."""

    first_warmup: int
    most_warmup: int
    first_draws: int
    draws_per_batch: int  # each batch of a chain's draws follows a fresh start and warm-up
    most_batches: int
    most_draws: int  # of a chain with one batch
    most_work: float
    least_gradients: int  # that it may take, however costly
    growth: float
    most_steps: int
    free_work: float = 0.0  # that a small fit may as well spend on draws
    start_share: float = 1.0  # of the prior's epochs of descent
    stretch: int = 1  # the factor by which trajectories lengthen if the first draws mix slowly


FOR_CLASSES = Effort(
    first_warmup=40, most_warmup=135, first_draws=30, draws_per_batch=45, most_batches=4, most_draws=300,
    most_work=5e11, least_gradients=5_000, growth=1.5, most_steps=64, free_work=5e9,
)  # fmt: skip
# A number's start is tuned on held-out cases, and a further start gains more than a longer warm-up.
FOR_NUMBERS = FOR_CLASSES._replace(
    first_warmup=24, most_warmup=24, first_draws=24, draws_per_batch=24, most_batches=8, most_steps=32, free_work=1e9
)
# Too few draws to judge by, so there are at least two batches.
FOR_MINIBATCHES = FOR_CLASSES._replace(
    first_warmup=6, most_warmup=6, first_draws=10, draws_per_batch=10, most_batches=8, least_gradients=1_000,
    free_work=0.0, start_share=0.25,
)  # fmt: skip
FOR_THE_POSTERIOR = Effort(
    first_warmup=150, most_warmup=25_600, first_draws=400, draws_per_batch=25_600, most_batches=1,
    most_draws=25_600, most_work=2e13, least_gradients=100_000, growth=2.0, most_steps=256, free_work=5e9, stretch=5,
)  # fmt: skip


def effort_for(goal: str, model: Model) -> Effort:
    if goal == "posterior":
        return FOR_THE_POSTERIOR
    if model.takes_minibatches:
        return FOR_MINIBATCHES
    return FOR_NUMBERS if isinstance(model.family, NumericFamily) else FOR_CLASSES
