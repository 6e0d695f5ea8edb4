"""A regressor's uncertainty about a trend beyond the training range.

The training rows say nothing of how an input's effect bends outside them. So there each input's slope is taken to
change by a normal amount, whose variance follows from how steep and how uneven that effect is within the range.
The change is zero at every training row, so it does not enter the likelihood.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from esl11bench.bayes.cases import TrainingSet
from esl11bench.bayes.features import Features
from esl11bench.bayes.mcmc.chain import Chain
from esl11bench.bayes.posterior import Model
from esl11bench.pickling import stored
from esl11bench.training.scaling import Inputs


class SlopeChange(NamedTuple):
    of_variance: float = 2.0  # a slope outside is like another from within, and two of those differ by this much
    of_squared_mean: float = 0.5  # a steady trend may stop, or go on
    window: float = 1 / 8  # of the range, over which a slope is measured
    most_slopes: int = 64  # that are measured for each input,
    most_in_all: int = 4096  # and for all of them
    n_draws: int = 4  # of each chain, whose mean is measured


CHANGE = SlopeChange()


@stored("extrapolation")
@dataclass(frozen=True)
class Extrapolation:
    lows: np.ndarray  # the training range of each of the leading inputs, which are the table's numbers
    highs: np.ndarray
    slope_variances: np.ndarray

    def variance(self, inputs: Inputs) -> np.ndarray:
        """What each row's distance from the range adds to the variance of its score."""
        X = inputs.dense()[:, : len(self.lows)].astype(float)
        return np.square(X - X.clip(self.lows, self.highs)) @ self.slope_variances


def measure_extrapolation(
    model: Model, features: Features, training: TrainingSet, chains: list[Chain]
) -> Extrapolation:
    """From the slope of the mean score in one input at a time, at even places along its range."""
    n_numbers = len(features.expansion.numbers)
    scaled = training.inputs.dense()[:, : len(features.expansion.sources)]
    lows, highs = scaled[:, :n_numbers].min(0), scaled[:, :n_numbers].max(0)
    n_slopes = min(CHANGE.most_slopes, CHANGE.most_in_all // n_numbers)
    columns = np.repeat(np.arange(n_numbers), n_slopes)
    cases = np.random.default_rng(0).integers(len(scaled), size=len(columns))
    rows = scaled[cases].astype(np.float32)
    levels = training.inputs.take(cases).levels
    starts = np.tile(np.linspace(0, 1 - CHANGE.window, n_slopes), n_numbers)
    draws = [chain.draws.parameters[-CHANGE.n_draws :] for chain in chains]

    def mean_scores(places: np.ndarray) -> np.ndarray:
        rows[np.arange(len(rows)), columns] = lows[columns] + places * (highs - lows)[columns]
        return model.outputs(draws, features.from_scaled(Inputs(rows, levels=levels)))[..., 0].mean(0, dtype=float)

    rises = (mean_scores(starts + CHANGE.window) - mean_scores(starts)).reshape(n_numbers, n_slopes)
    slopes = rises / np.where(highs > lows, CHANGE.window * (highs - lows), 1)[:, None]
    return Extrapolation(lows, highs, CHANGE.of_variance * slopes.var(1) + CHANGE.of_squared_mean * slopes.mean(1) ** 2)
