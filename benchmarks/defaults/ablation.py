"""Change one default of the Bayesian net at a time, and show what that does to the test log loss.

    python -m benchmarks.defaults.ablation                    # rewrites the table in docs/sampler.md
    python -m benchmarks.defaults.ablation tabular --splits 3
    python -m benchmarks.defaults.ablation wide --variants classic,no-ridge

A figure above 1 is worse than the default. For a continuous target it is the exponential of the difference.
"""

import math
import pkgutil
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.defaults.fitting import PAGE, development_sets, fit, parser_for
from benchmarks.manual import markdown_table, measured_here, write_table
from esl11bench import GroupPrior, NetPrior, load_dataset
from esl11bench.bayes.priors import CLASSIC_CLASSIFIER, without_relevances
from esl11bench.harness.data.dataset import Dataset

_AUTO = NetPrior()
_TALL = "tabular", "tabular-large", "uci-regression"
_CLASSES = "tabular", "tabular-large", "wide"
_CONTINUOUS = ("uci-regression",)


@dataclass(frozen=True)
class Variant:
    settings: dict[str, object] = field(default_factory=dict)
    constants: dict[str, object] = field(default_factory=dict)  # by their full names
    suites: tuple[str, ...] = _TALL


def _prior(base: NetPrior = _AUTO, suites: tuple[str, ...] = _TALL, **changes: object) -> Variant:
    return Variant({"prior": replace(base, **changes)}, suites=suites)


def _changed(address: str, suites: tuple[str, ...] = _TALL, **changes: object) -> Variant:
    """With some fields changed in one of the records of constants, which is named from `esl11bench.bayes`."""
    name = f"esl11bench.bayes.{address}"
    return Variant(constants={name: pkgutil.resolve_name(name)._replace(**changes)}, suites=suites)


VARIANTS = {
    "classic": Variant({"prior": "classic"}, suites=(*_TALL, "wide")),
    "no-direct": _prior(direct=None),
    "no-thresholds": _prior(steps=None),
    "every-threshold": _changed("terms.thresholds.SEARCH", lead_over_line=-math.inf),
    "one-tree": _changed("terms.thresholds.SEARCH", n_trees=1),
    "no-curves": _prior(curves=None),
    "shorter-curves": _changed("terms.curves.SEARCH", most_functions=24),
    "free-choice-of-curves": _changed("terms.curves.SEARCH", evidence_per_choice=0),
    "no-compression": _changed("tails.RULES", (*_TALL, "wide"), trigger=1e99),
    "no-relevances": _prior(without_relevances(_AUTO)),
    "firmer-relevances": _prior(
        inputs=GroupPrior(0.5, 1, 2), direct=GroupPrior(0.3, 1, 2), steps=GroupPrior(0.1, 1, 2)
    ),
    "fixed-outputs": _prior(outputs=CLASSIC_CLASSIFIER.outputs),
    "unbounded-outputs": _prior(outputs=replace(_AUTO.outputs, largest_scale=None)),
    "looser-outputs": _prior(outputs=replace(_AUTO.outputs, largest_scale=50.0)),
    "lower-outputs": _prior(outputs=GroupPrior(0.3, 0.5)),
    "wider": Variant({"hidden_layer_sizes": (36, 16)}, suites=("tabular", "uci-regression")),
    "narrower": Variant({"hidden_layer_sizes": (20, 8)}, suites=("tabular-large",)),
    "every-rescaling": Variant(constants={"esl11bench.bayes.mcmc.moves.RESCALES_IN_TURN": 100}),
    "one-batch": _changed("mcmc.effort.FOR_CLASSES", ("tabular",), most_batches=1),
    "longer-warmup": _changed("mcmc.effort.FOR_NUMBERS", _CONTINUOUS, first_warmup=40, most_warmup=135),
    "unwhitened-start": _changed("mcmc.adam.DESCENT", least_variance=1.0),
    "exact": Variant({"sampler": "exact"}, suites=("tabular-large", "uci-regression")),
    "minibatch": Variant({"sampler": "minibatch"}, suites=("tabular", "uci-regression")),
    "hotter": _changed("mcmc.langevin.CYCLES", ("tabular-large",), heat=2.0),
    "cooler": _changed("mcmc.langevin.CYCLES", ("tabular-large",), heat=0.4),
    "stronger-pull": _changed("mcmc.langevin.CYCLES", ("tabular-large",), most_pull=0.3),
    "longer-cycles": _changed("mcmc.langevin.CYCLES", ("tabular-large",), n_epochs=4),
    "no-constructed-columns": _prior(constructed=False),
    "smoother-start": Variant(constants={"esl11bench.bayes.mcmc.starting._CLASSIFIERS_DECAY": 1.0}, suites=_CLASSES),
    "no-leaves": _prior(leaves=None),
    "leaves-on-smooth-targets": _changed("terms.leaves.RULES", least_of_rough=0.0, most_of_separable=1.0),
    "fewer-trees": _changed("terms.leaves.RULES", n_rounds=(8, 8)),
    "no-lookups": _prior(levels=None),
    "no-floor": _changed("calibration.LIMITS", _CLASSES, most_floor=0),
    "no-averaging": _changed("calibration.LIMITS", _CLASSES, most_share=0),
    "less-averaging": _changed("calibration.LIMITS", _CLASSES, most_share=0.2),
    "no-ridge": _prior(suites=("wide",), ridge=False),
    "unbounded-noise": _prior(suites=_CONTINUOUS, noise_variation=replace(_AUTO.noise_variation, largest_scale=None)),
    "heavier-tails": _changed("families.student.SETTINGS", _CONTINUOUS, freedom_range=(3.0, 64.0)),
    "no-warp": Variant({"warp": "none"}, suites=_CONTINUOUS),
    "no-skew": _prior(suites=_CONTINUOUS, noise_skew=None),
    "eager-warp": _changed("families.student.SETTINGS", _CONTINUOUS, least_warp_gain=-math.inf),
    "smooth-start": _changed("mcmc.starting.REGRESSION", _CONTINUOUS, n_trials=0),
    **{f"{noise}-noise": Variant({"noise": noise}, suites=_CONTINUOUS) for noise in ("gaussian", "student", "varying")},
}

# The manual's rows: what each says of a variant, and the development sets on which that part of the model matters.
_SMALL_NUMBERS = "yacht", "energy"
SHOWN = {
    "no-thresholds": ("No thresholds or leaves", ("wall-robot-navigation", "sick", *_SMALL_NUMBERS)),
    "no-curves": ("No curves", ("sick", "phoneme", *_SMALL_NUMBERS)),
    "no-leaves": ("No leaves", ("kr-vs-kp", "sick", "phoneme", "letter", "protein")),
    "no-constructed-columns": ("No constructed columns", ("protein",)),
    "no-lookups": ("A column for each level", ("eucalyptus",)),
    "no-averaging": ("No averaging of logits", ("tic-tac-toe", "vehicle", "kr-vs-kp")),
    "no-floor": ("No probability floor", ("tic-tac-toe", "kr-vs-kp")),
    "no-ridge": ("No ridge", ("colon", "lung_small", "Yale")),
    "no-warp": ("No warp", _SMALL_NUMBERS),
    "no-skew": ("No skew", _SMALL_NUMBERS),
    "gaussian-noise": ("Gaussian noise", _SMALL_NUMBERS),
    "smooth-start": ("A start with no held-out rows", _SMALL_NUMBERS),
}
_FEW_ROWS = 1500  # with fewer, a set has three splits in the manual's table, and otherwise one


def _means(data: Dataset, n_splits: int, variant: Variant) -> np.ndarray:
    """The log loss, on a scale where ratios make sense, and the processor time."""
    with ExitStack() as stack:
        for name, value in variant.constants.items():
            stack.enter_context(patch(name, value))
        log_loss, seconds = np.mean([fit(data, split, **variant.settings)[:2] for split in range(n_splits)], axis=0)
    return np.array([log_loss if data.task == "classification" else math.exp(log_loss), seconds])


@cache
def _shown_loss(dataset: str, variant: str | None) -> float:
    data = load_dataset(dataset)
    print(dataset, variant or "default", flush=True)
    return _means(data, 3 if len(data.y) < _FEW_ROWS else 1, VARIANTS[variant] if variant else Variant())[0]


def rewrite_page() -> None:
    measured = measured_here()
    rows = []
    for variant, (change, datasets) in SHOWN.items():
        ratios = [f"`{name}` {_shown_loss(name, variant) / _shown_loss(name, None):.2f}" for name in datasets]
        rows.append([change, ", ".join(ratios)])
    table = markdown_table(["Change", "Log loss over the default's"], rows, n_left=2)
    write_table(PAGE, "ablation", f"{table}\n\n{measured}.")


def main(arguments: list[str]) -> None:
    if not arguments:
        return rewrite_page()
    parser = parser_for(__doc__)
    parser.add_argument("--variants", metavar="A,B", help=f"default: those that apply, of {', '.join(VARIANTS)}")
    options = parser.parse_args(arguments)
    names = [name for name, variant in VARIANTS.items() if options.suite in variant.suites]
    if options.variants:
        names = options.variants.split(",")
    if unknown := set(names) - set(VARIANTS):
        parser.error(f"there is no variant {unknown.pop()}")
    losses = pd.DataFrame(index=names)
    times = pd.DataFrame(index=names)
    for data in development_sets(options):
        default = _means(data, options.splits, Variant())
        ratios = np.array([_means(data, options.splits, VARIANTS[name]) / default for name in names])
        losses[data.name], times[data.name] = ratios.T
        print(data.name, losses[data.name].round(3).to_dict(), flush=True)
    summary = {
        "log loss, geometric mean": np.exp(np.log(losses).mean(axis=1)),
        "worst": losses.max(axis=1),
        "on": losses.idxmax(axis=1),
        "time": np.exp(np.log(times).mean(axis=1)),
    }
    print(pd.DataFrame(summary).round(3).to_string())


if __name__ == "__main__":
    main(sys.argv[1:])
