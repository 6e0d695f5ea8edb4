"""What a fitted net makes of its inputs: their relevance and their effects."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import linalg

from esl11bench.bayes.features import Features
from esl11bench.bayes.mcmc.chain import Chain, family_parameters
from esl11bench.bayes.posterior import Model
from esl11bench.training.scaling import Inputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHUFFLED_DRAWS = 50  # of each chain
_SHUFFLING_WORK = 10**10  # multiply-adds, about a second
_FEWEST_SHUFFLED_ROWS = 32


def shuffling_effects(model: Model, features: Features, chains: list[Chain], inputs: Inputs) -> dict[int, float]:
    """By the table's column, the root mean square change in the mean prediction when it is shuffled among some rows."""
    columns = features.used_columns
    draws = slice(None, None, math.ceil(chains[0].n_draws / _SHUFFLED_DRAWS))
    n_draws = len(chains) * len(range(chains[0].n_draws)[draws])
    n_affordable = _SHUFFLING_WORK // (len(columns) * n_draws * model.layout.level_weights.start)
    chosen = np.random.default_rng(0).permutation(inputs.X.shape[0])[: max(n_affordable, _FEWEST_SHUFFLED_ROWS)]
    rows = inputs.take(chosen)
    dense = rows.dense()

    def mean_predictions(shuffled: int) -> np.ndarray:
        is_shuffled = features.comes_from(shuffled)
        plain = dense[:, : len(is_shuffled)]
        X = np.where(is_shuffled, np.roll(plain, 1, axis=0), plain)
        if features.leaves:
            n_scaled = len(features.expansion.sources)
            X = np.hstack([X, features.leaves(X[:, :n_scaled], cases=dense[:, :n_scaled])])
        levels = rows.levels
        if levels is not None:
            levels = np.where(features.expansion.looked_up == shuffled, np.roll(levels, 1, axis=0), levels)
        outputs = model.outputs([chain.draws.parameters[draws] for chain in chains], Inputs(X, levels=levels))
        parameters = family_parameters(chains, draws)
        predictive = model.family.predictive(model.family.with_offsets(outputs), parameters, np.zeros(len(X)))
        return predictive.means().mean(0)

    intact = mean_predictions(-1)  # which is no column
    changes = {column: mean_predictions(column) - intact for column in columns}
    return {column: linalg.norm(change.ravel()) / math.sqrt(len(intact)) for column, change in changes.items()}


def weight_sizes(model: Model, features: Features, chains: list[Chain]) -> dict[int, float]:
    """By the table's column, the root mean square of the weights out of it."""
    first = model.layout.spans[0]
    space = features.row_space
    matrices = [draw[first.weights].reshape(first.weight_shape) for chain in chains for draw in chain.draws.parameters]
    if space and (features.ridge or (space.is_wide and model.layout.n_direct)):
        # On a wide table each weight is mostly its prior, and only the linear part's mean tells the inputs apart.
        n_outputs = 1 if model.family.has_noise_output else model.family.n_outputs
        linear = np.zeros((space.n_columns, n_outputs))
        linear[: space.rank] = sum(matrix[: space.rank, :n_outputs] for matrix in matrices) / len(matrices)
        if features.ridge:
            linear[: space.rank] += features.ridge.coefficients
        matrices = [linear]
    doubles = (matrix.astype(float) for matrix in matrices)
    if space:
        squares = space.input_variances(np.asarray(sum(matrix @ matrix.T for matrix in doubles)))
    else:
        squares = np.asarray(sum(np.square(matrix).sum(1) for matrix in doubles))
    # A constant column's weights follow the prior, but it has no effect.
    squares = np.where(features.scaler.gain > 0, squares, 0) / len(matrices) / matrices[0].shape[1]
    by_column = np.bincount(features.expansion.sources, squares)
    if len(sizes := features.expansion.lookup_sizes):
        looked_up = np.mean(
            [np.square(chain.draws.parameters[:, model.layout.level_weights]).mean(0) for chain in chains], 0
        )
        by_category = np.split(looked_up.reshape(sizes.sum(), -1), np.cumsum(sizes)[:-1])
        by_column[features.expansion.looked_up] += [rows.mean() for rows in by_category]
    return dict(enumerate(np.sqrt(by_column).tolist()))


def effect_figure(effect: pd.DataFrame, column: str, what: str, *, is_category: bool) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 3.5), layout="constrained")
    axes = figure.subplots()
    curves = list(effect.groupby("class", sort=False)) if "class" in effect else [("", effect)]
    for number, (_, curve) in enumerate(curves):
        if is_category:
            places = np.arange(len(curve)) + 0.5 * (number + 0.5) / len(curves) - 0.25
            [line] = axes.plot(places, curve["mean"], "o", label=str(number))
            axes.vlines(places, curve["low"], curve["high"], color=line.get_color())
            axes.set_xticks(np.arange(len(curve)), [str(level) for level in curve["value"]], parse_math=False)
        else:
            [line] = axes.plot(curve["value"], curve["mean"], label=str(number))
            axes.fill_between(curve["value"], curve["low"], curve["high"], color=line.get_color(), alpha=0.2, lw=0)
    axes.set_xlabel(column, parse_math=False)
    axes.set_ylabel(what)
    if "class" in effect:
        # Named afterwards, as a legend would skip a class that starts with an underscore.
        for text, (label, _) in zip(axes.legend(frameon=False).get_texts(), curves, strict=True):
            text.set_text(str(label))
            text.set_parse_math(False)
    return figure
