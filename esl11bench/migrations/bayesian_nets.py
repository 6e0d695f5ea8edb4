"""Reading a Bayesian net that release 0.1.0 pickled, whose inner classes load as relics."""

from typing import Any

import numpy as np

from esl11bench.bayes.design import Features
from esl11bench.bayes.families.likelihood import Categorical, Gaussian, Likelihood
from esl11bench.bayes.mcmc.chain import Chain, Draws
from esl11bench.bayes.mcmc.state import Noise, State, Tuning
from esl11bench.bayes.posterior import Model
from esl11bench.bayes.priors import NetPrior, with_relevances
from esl11bench.bayes.terms.grouping import Columns, group_parameters
from esl11bench.columns.codes import Expansion
from esl11bench.kernels.hmc.leapfrog import Particle
from esl11bench.migrations.pickles import upgraded
from esl11bench.pickling import Fields, restore
from esl11bench.training.scaling import Scaler


def _chain(old: Any) -> Chain:
    precisions = old.state.precisions
    particle = Particle(*old.state.particle.items)
    state = State(particle, old.state.loss, np.append(precisions.groups, precisions.inputs), Noise(precisions.noise))
    rows: list[tuple[object, ...]] = []
    for draw in old.draws:
        acceptance, _, divergent, n_steps, _ = draw.trajectory.items
        scales = draw.group_precisions, draw.noise_precision, np.inf
        rows.append((draw.parameters, *scales, draw.log_likelihood, acceptance, divergent, n_steps))
    counts = old.thinning, old.n_iterations, old.n_accepted, old.n_divergent
    return Chain(state, Tuning(**vars(old.tuning)), old.rng, old.n_gradients, Draws.of(rows), *counts)


def _centres(scaler: Scaler) -> np.ndarray:
    """The value of each column that is scaled to zero."""
    return np.sign(scaler.centre) * np.abs(scaler.centre) ** (1 / scaler.power) * scaler.size


def from_release(old: Fields, prior: NetPrior, new_settings: Fields) -> Fields:
    """Today's attributes, for a model that had that classic prior and lacked those settings."""
    fitted = {"_chains", "_prior", "_layout", "_diagnosed"}
    state = restore(upgraded({name: value for name, value in old.items() if name not in fitted})) | new_settings
    if "_chains" not in old:
        return state
    training = state["_training"]
    scaler = state.pop("_scaler")
    first = training.layout.spans[0]
    likelihood: Likelihood = Gaussian(prior.noise)
    if "classes_" in state:
        likelihood = Categorical(len(state["classes_"]), state["network_"].n_outputs)
    if old["_prior"].ard:
        prior = with_relevances(prior)
    columns = Columns(np.arange(first.fan_in), old["_layout"].spans[0].fan_in)
    row_space = state.pop("_row_space")
    return state | {
        "_features": Features(Expansion.of_numbers(_centres(scaler)), scaler, row_space=row_space),
        "_model": Model(training.layout, group_parameters(prior, training.layout, columns), likelihood),
        "_chains": [_chain(chain) for chain in old["_chains"]],
        "_cases_of_rows": np.arange(training.n_cases),
        "_neighbourhood": None,
        "diagnostics_": {"mixed": False, "cut_short": False, "excess_log_loss": None} | state["diagnostics_"],
    }
