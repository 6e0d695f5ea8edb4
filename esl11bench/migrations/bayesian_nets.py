"""Bringing a pickled Bayesian net up to today's format, one format at a time.

Each step takes and gives the plain form of `pickling`, in which a record is a dict that names its kind.
"""

import math
from typing import Any

import numpy as np

from esl11bench.bayes.design import assemble
from esl11bench.bayes.families.categorical import Categorical
from esl11bench.bayes.families.ties import Ties
from esl11bench.bayes.families.warp import Warp
from esl11bench.bayes.priors import CLASSIC_CLASSIFIER, CLASSIC_REGRESSOR, with_relevances
from esl11bench.bayes.terms import table_terms
from esl11bench.bayes.terms.base import InputBlock
from esl11bench.columns.codes import Expansion
from esl11bench.kernels.hmc.metric import FEEDS_NOISE
from esl11bench.migrations.pickles import VERSION_KEY, upgraded
from esl11bench.pickling import KIND, PICKLE_VERSION, Fields, flatten, restore


def upgraded_net(state: Fields, *, is_regressor: bool) -> Fields:
    version = state.get(VERSION_KEY, 0)
    if version < 1:
        state = _from_unversioned(state, is_regressor)
    if version < 2:
        state = _from_format_1(state, is_regressor)
    return state | {VERSION_KEY: max(version, PICKLE_VERSION)}


def _unversioned_chain(old: Any) -> Fields:
    precisions = old.state.precisions
    trajectories = [draw.trajectory.items for draw in old.draws]
    draws = {
        name: np.array([getattr(draw, name) for draw in old.draws])
        for name in ("parameters", "group_precisions", "noise_precision", "log_likelihood")
    }
    draws |= {
        name: np.array([items[place] for items in trajectories])
        for name, place in (("acceptance", 0), ("divergent", 2), ("n_steps", 3))
    }
    position, momentum, gradient = old.state.particle.items
    return {
        KIND: "chain",
        "state": {
            "particle": {KIND: "particle", "position": position, "momentum": momentum, "gradient": gradient},
            "precisions": np.append(precisions.groups, precisions.inputs),
            "loss": old.state.loss,
            "noise": {"precision": precisions.noise, "freedom": math.inf},
        },
        "tuning": {KIND: "tuning", **vars(old.tuning)},
        "rng": old.rng,
        "draws": draws | {"freedom": np.full(len(old.draws), math.inf)},
    } | {name: getattr(old, name) for name in ("n_gradients", "thinning", "n_iterations", "n_accepted", "n_divergent")}


def _from_unversioned(old: Fields, is_regressor: bool) -> Fields:
    """That release had only the classic prior, and its inner classes load as relics."""
    fitted = {"_chains", "_prior", "_layout", "_diagnosed"}
    state = upgraded({name: value for name, value in old.items() if name not in fitted})
    state |= {"prior": "classic", "until": "predictions", "time_limit": None}
    if is_regressor:
        state["noise"] = "auto"
    if "_chains" not in old:
        return state
    scaler = restore(state.pop("_scaler"))
    centres = np.sign(scaler.centre) * np.abs(scaler.centre) ** (1 / scaler.power) * scaler.size
    layout = restore(state["_training"]["layout"])
    prior = CLASSIC_REGRESSOR if is_regressor else CLASSIC_CLASSIFIER
    inputs = InputBlock(slice(None), np.arange(layout.spans[0].fan_in), old["_layout"].spans[0].fan_in)
    terms = [(term, inputs) for term in table_terms(with_relevances(prior) if old["_prior"].ard else prior)]
    family = Categorical(len(state.get("classes_", ())), layout.network.n_outputs)
    model = flatten(assemble(layout.network, 0, terms, family))
    likelihood = {KIND: "gaussian", "prior": prior.noise} if is_regressor else model["family"]
    features = {"expansion": Expansion.of_numbers(centres), "scaler": scaler, "row_space": state.pop("_row_space")}
    return state | {
        "_features": features | {"steps": None, "curves": [], "ridge": None},
        "_model": model | {"likelihood": likelihood},
        "_chains": [_unversioned_chain(chain) for chain in old["_chains"]],
        "_cases_of_rows": np.arange(len(state["_training"]["targets"])),
        "_neighbourhood": None,
        "diagnostics_": {"mixed": False, "cut_short": False, "excess_log_loss": None} | state["diagnostics_"],
    }


def _student(old: Fields, centre: float, scale: float) -> Fields:
    """Format 1 standardised the targets outside its likelihood, and had no warp, ties or bounds."""
    return {
        KIND: "warped student",
        "prior": old["prior"],
        "warp": Warp.straight(centre, scale),
        "ties": Ties.none(),
        "is_heavy_tailed": old.get("is_heavy_tailed", False),
        "is_varying": old.get("is_varying", False),
        "least_variance": old.get("least_variance", 0.0),
        "linear_from": math.inf,
    }


def _chain(old: Fields, is_regressor: bool, log_unit: float) -> Fields:
    """A regressor's loss has other constants now, and its log likelihood is in the target's units."""
    state, draws = old["state"], old["draws"]
    n_parameters = 3 if is_regressor else 0
    noise = np.array([state["noise"]["precision"], state["noise"]["freedom"], 0], float)
    noise_draws = np.column_stack([draws["noise_precision"], draws["freedom"], np.zeros(len(draws["freedom"]))])
    return old | {
        "state": {
            KIND: "state",
            "particle": state["particle"],
            "precisions": state["precisions"],
            "loss": math.nan if is_regressor else state["loss"],
            "family_parameters": noise[:n_parameters],
        },
        "draws": {
            KIND: "draws",
            **{name: draws[name] for name in ("parameters", "group_precisions", "acceptance", "divergent", "n_steps")},
            "family_parameters": noise_draws[:, :n_parameters],
            "log_likelihood": draws["log_likelihood"] - log_unit,
        },
    }


def _features(old: Fields) -> Fields:
    bases = [old["steps"]] if old["steps"] and len(old["steps"]["columns"]) else []
    if old["curves"]:
        bases.append({KIND: "curves", "curves": old["curves"]})
    space = old["row_space"] and old["row_space"] | {"is_wide": old["row_space"]["anchors"] is not None}
    return {KIND: "features", "bases": bases, "row_space": space} | {
        name: old[name] for name in ("expansion", "scaler", "ridge")
    }


def _from_format_1(old: Fields, is_regressor: bool) -> Fields:
    """Format 1 kept the parts of the fit on the estimator itself."""
    state: Fields = old | {"sampler": "auto"} | ({"warp": "auto", "bounds": "auto"} if is_regressor else {})
    if "_chains" not in state:
        return state
    state["diagnostics_"] = state["diagnostics_"] | {"sampler": "exact", "exact": True}
    model = state.pop("_model")
    family = model["likelihood"]
    centre, scale = 0.0, 1.0
    if is_regressor:
        [centre], [scale] = state.pop("_target_mean"), state.pop("_target_scale")
        del state["_target_shape"]
        family = _student(family, centre, scale)
    groups = [
        group | {"feeds": FEEDS_NOISE} if group["name"].startswith("noise") else group
        for group in model["prior"]["groups"]
    ]

    training, weights = None, np.empty(0)
    if problem := state.pop("_training"):
        targets, weights = problem["targets"][:, :-1].astype(float), problem["targets"][:, -1].astype(float)
        classes = targets[:, 0].astype(int) if targets.shape[1] == 1 else targets.argmax(1)
        y = centre + scale * targets[:, 0] if is_regressor else classes
        training = {KIND: "training set", "inputs": problem["inputs"], "y": y, "weights": weights}
    floor, shares = state.pop("_doubt", 0.0), state.pop("_blend_shares", None)
    state["_net"] = {
        KIND: "fitted net",
        "features": _features(state.pop("_features")),
        "model": {
            KIND: "model",
            "layout": model["layout"],
            "prior": model["prior"] | {"groups": groups},
            "family": family,
            "is_whitened": model["is_whitened"],
        },
        "chains": [_chain(chain, is_regressor, weights.sum() * math.log(scale)) for chain in state.pop("_chains")],
        "training": training,
        "cases_of_rows": state.pop("_cases_of_rows"),
        "n_observations": weights.clip(1),  # format 1 took each unit of weight for one
        "calibration": None if shares is None else {KIND: "calibration", "floor": floor, "shares": shares},
        "neighbourhood": state.pop("_neighbourhood"),
    }
    return state
