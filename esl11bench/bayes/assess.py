"""The draws in ArviZ's hands: leave-one-out scores, and an export."""

import math
import warnings
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from esl11bench.bayes.mcmc.chain import Chain
from esl11bench.bayes.posterior import Model
from esl11bench.bayes.terms.base import biases_name, weights_name


@dataclass(frozen=True)
class LeaveOneOut:
    """How well each training row would have been predicted by a fit without it.

    Attributes
    ----------
    elpd, se : float
        The sum of the rows' log predictive densities, and its standard error.
    p : float
        The effective number of parameters.
    elpd_i, pareto_k : ndarray
        For each row, its log predictive density and the shape of its importance weights' tail.
    good_k : float
        A row's figure is unreliable if its shape is above this.
    """

    elpd: float
    se: float
    p: float
    good_k: float
    elpd_i: np.ndarray = field(repr=False)
    pareto_k: np.ndarray = field(repr=False)

    @property
    def unreliable(self) -> np.ndarray:
        """The positions of the rows whose figures cannot be trusted."""
        return np.flatnonzero(self.pareto_k > self.good_k)


def smoothed_scores(log_densities: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Each case's held-out log density, its log density in the fit, and its Pareto shape.

    The arguments are shaped (draw, case): what is predicted, and what the log posterior owes to one observation.
    """
    log_weights = np.full(log_densities.shape, -math.log(len(log_densities)))
    shapes = np.zeros(left_out.shape[1])
    matters = np.ptp(left_out, axis=0) > 1e-6  # a tail cannot be fitted to equal weights
    if matters.any():
        # ArviZ takes the log likelihood, and negates it to get the importance ratios.
        smoothed, shapes[matters] = array_stats.psislw(left_out[:, matters], axis=0)
        log_weights[:, matters] = smoothed.T - logsumexp(smoothed, axis=1)
    held_out = logsumexp(log_densities + log_weights, axis=0)
    in_fit = logsumexp(log_densities, axis=0) - math.log(len(log_densities))
    return np.array([held_out, in_fit, shapes])


def leave_one_out(held_out: np.ndarray, in_fit: np.ndarray, shapes: np.ndarray, n_draws: int) -> LeaveOneOut:
    good_k = min(1 - 1 / math.log10(n_draws), 0.7)
    standard_error = math.sqrt(len(held_out)) * float(held_out.std())
    result = LeaveOneOut(
        float(held_out.sum()), standard_error, float((in_fit - held_out).sum()), good_k, held_out, shapes
    )
    if len(result.unreliable):
        warnings.warn(
            f"The leave-one-out figures of {len(result.unreliable)} of {len(shapes)} rows are unreliable, and probably "
            f"too good: their Pareto k is above {good_k:.2f}. Call sample_more(), or cross-validate.",
            stacklevel=4,
        )
    return result


class ByRow(NamedTuple):
    """Values shaped (chain, draw, row), and the positions of those rows in the training table."""

    values: np.ndarray
    rows: np.ndarray


def to_data_tree(model: Model, chains: list[Chain], predictions: ByRow, log_densities: ByRow) -> object:
    try:
        from arviz_base import from_dict
    except ImportError as error:
        raise ImportError("to_arviz needs arviz-base, which the package's `arviz` extra installs") from error
    prior = model.prior
    layers = range(len(model.layout.spans))
    scales = np.array([chain.draws.group_precisions for chain in chains]) ** -0.5
    posterior = {
        "weight_scale": scales[:, :, [prior.index(weights_name(layer)) for layer in layers]],
        "bias_scale": scales[:, :, [prior.index(biases_name(layer)) for layer in layers]],
        "group_scale": scales,
        "total_log_likelihood": np.array([chain.draws.log_likelihood for chain in chains]),
    }
    statistics = {
        "acceptance_rate": np.array([chain.draws.acceptance for chain in chains]),
        "diverging": np.array([chain.draws.divergent for chain in chains]),
        "n_steps": np.array([chain.draws.n_steps for chain in chains]),
    }
    posterior |= model.family.named_parameters(np.array([chain.draws.family_parameters for chain in chains]))
    posterior["prediction"] = predictions.values
    dims = {"weight_scale": ["layer"], "bias_scale": ["layer"], "group_scale": ["group"]}
    dims |= {"prediction": ["row"], "y": ["observation"]}
    groups = {"posterior": posterior, "sample_stats": statistics, "log_likelihood": {"y": log_densities.values}}
    coordinates = {"group": np.array(prior.names), "row": predictions.rows, "observation": log_densities.rows}
    return from_dict(groups, dims=dims, coords=coordinates)
