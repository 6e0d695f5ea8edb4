"""Compare ways to scale a classifier's weights, on small development sets whose rows are copied in several ways.

    python -m benchmarks.defaults.weights

Each figure is the test log loss over that of the package's rule, in geometric mean over the sets.
"""

import warnings
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from esl11bench import BayesianNetClassifier, load_dataset
from esl11bench.aliases import Matrix
from esl11bench.bayes import cases as case_rules
from esl11bench.bayes.cases import Cases, merged_cases
from esl11bench.estimators.bayesian import classifier

SETS = ("ilpd", "credit-approval", "diabetes", "eucalyptus", "vehicle")
PACKAGE = "the package"


def every_copy_counts(codes: Matrix, y: np.ndarray, row_weights: np.ndarray) -> Cases:
    return merged_cases(codes, y, row_weights)


def one_unit_for_all(codes: Matrix, y: np.ndarray, row_weights: np.ndarray) -> Cases:
    cases = merged_cases(codes, y, row_weights)
    return cases._replace(weights=cases.weights / cases.weights.mean())


def effective_sample_size(codes: Matrix, y: np.ndarray, row_weights: np.ndarray) -> Cases:
    cases = merged_cases(codes, y, row_weights)
    return cases._replace(weights=cases.weights / np.average(cases.weights, weights=cases.weights))


RULES = {
    PACKAGE: nullcontext(),
    "no clipping": patch.object(case_rules, "_CLIPPED_SHARE", 0),
    "a quarter clipped": patch.object(case_rules, "_CLIPPED_SHARE", 0.25),
    "every copy counts": patch.object(classifier, "class_cases", every_copy_counts),
    "a mean of one": patch.object(classifier, "class_cases", one_unit_for_all),
    "Kish's size": patch.object(classifier, "class_cases", effective_sample_size),
}


def copy_counts(y: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """How often each training row is given, in each way of copying."""
    n_rows = len(y)
    places = rng.permutation(n_rows)
    is_rare = y == pd.Series(y).value_counts().idxmin()
    is_kept = ~is_rare | (rng.random(n_rows) < 0.25)
    return {
        "twice": np.full(n_rows, 2),
        "bootstrap": np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows),
        "one row 100 times": np.where(places < 1, 100, 1),
        "a twentieth 20 times": np.where(places < n_rows / 20, 20, 1),
        "a fifth 10 times": np.where(places < n_rows / 5, 10, 1),
        "a rare class 12 times": np.where(is_rare, 12, 1) * is_kept,
    }


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    losses = {}
    for name in SETS:
        data = load_dataset(name)
        X, y = pd.DataFrame(data.X), np.asarray(data.y)
        rng = np.random.default_rng(0)
        test, train = np.split(rng.permutation(len(y)), [len(y) // 3])
        for copying, counts in copy_counts(y[train], rng).items():
            rows = np.repeat(train, counts)
            test_weights = compute_sample_weight("balanced", y[test]) if "class" in copying else None
            for label, rule in RULES.items():
                with rule:
                    model = BayesianNetClassifier(random_state=0).fit(X.iloc[rows], y[rows])
                probabilities = model.predict_proba(X.iloc[test])
                losses[copying, name, label] = log_loss(y[test], probabilities, sample_weight=test_weights)
        print(f"Fitted {name}", flush=True)
    table = pd.Series(losses).unstack()
    logs = np.log(table.div(table.pop(PACKAGE), axis=0))
    print(np.exp(logs.groupby(level=0).mean()).round(2).to_string())
    print("The worst set:")
    print(np.exp(logs.groupby(level=0).max()).round(2).to_string())


if __name__ == "__main__":
    main()
