"""Is each tuned rival at least level with its library's defaults? Exits with 1 if one is not.

    python -m benchmarks.defaults.rivals tabular --splits 2
    python -m benchmarks.defaults.rivals uci-regression --methods boosted-trees --refit

On the development half of a suite, it prints each rival's loss over that of its library's estimator with default
settings: the geometric mean over the sets, and the worst set. The loss is the suite's: log loss, or squared error.
A rival's scores are the shipped ones if its settings are still those, and `--refit` fits it anyway.
"""

import argparse
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from xgboost import XGBClassifier, XGBRegressor

import esl11bench as eb
from benchmarks.defaults.fitting import development_sets, parser_for


class ProcessOnFewRows(GaussianProcessRegressor):
    """Like the rival, it sees at most 6,000 rows, drawn at random."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        rows = np.random.default_rng(0).permutation(len(y))[:6000]
        return super().fit(X[rows], y[rows])


def standardised(estimator: BaseEstimator) -> BaseEstimator:
    """As scikit-learn's manual advises for all but trees. Without it the defaults would be too easy to beat."""
    return make_pipeline(StandardScaler(), estimator)


# For each rival, its library's estimator with default settings, or the built-in method that is just that.
CLASSIFIERS = {
    "boosted-trees": XGBClassifier(),
    "random-forest": RandomForestClassifier(),
    "catboost-tuned": "catboost",
    "logistic": standardised(LogisticRegression()),
    "svm": standardised(CalibratedClassifierCV(SVC(), ensemble=False)),
    "gaussian-process": standardised(GaussianProcessClassifier()),
    "nearest-neighbours": standardised(KNeighborsClassifier()),
    "deep-ensemble": eb.NeuralNetClassifier(),
    "bagged-nets": eb.BaggedNetClassifier(),
    "boosted-nets": eb.BoostedNetClassifier(),
}
REGRESSORS = {
    "boosted-trees": XGBRegressor(),
    "random-forest": RandomForestRegressor(),
    "catboost-tuned": "catboost",
    "logistic": standardised(Ridge()),
    "svm": standardised(SVR()),
    "gaussian-process": standardised(ProcessOnFewRows(normalize_y=True)),
    "nearest-neighbours": standardised(KNeighborsRegressor()),
    "deep-ensemble": eb.NeuralNetRegressor(),
    "bagged-nets": BaggingRegressor(eb.NeuralNetRegressor()),
}


def loss_ratios(options: argparse.Namespace) -> pd.DataFrame:
    """For each data set and rival, the rival's mean loss over that of the defaults."""
    datasets = list(development_sets(options))
    peers, metric = (CLASSIFIERS, "log_loss") if datasets[0].task == "classification" else (REGRESSORS, "mse")
    if options.methods:
        peers = {rival: peers[rival] for rival in options.methods.split(",")}
    names = {rival: peer if isinstance(peer, str) else f"{rival} (defaults)" for rival, peer in peers.items()}
    results = eb.run_study(
        options.suite,
        datasets=[data.name for data in datasets],
        methods=[*peers, *(peer for peer in peers.values() if isinstance(peer, str))],
        estimators={names[rival]: peer for rival, peer in peers.items() if not isinstance(peer, str)},
        protocol={"splits": options.splits},
        refit=options.refit,
        out=options.out or False,
        jobs=options.jobs,
    )
    losses = results.scores.pivot_table(metric, index="dataset", columns="method", observed=True)
    return pd.DataFrame({rival: losses[rival] / losses[name] for rival, name in names.items()})


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--methods", metavar="A,B", help="default: every tuned rival")
    parser.add_argument("--refit", action="store_true", help="fit the rivals too")
    parser.add_argument("--out", metavar="FOLDER", help="keep the results there, and resume from them")
    parser.add_argument("--jobs", type=int)
    ratios = loss_ratios(parser.parse_args())
    means = ratios.apply(gmean)
    summary = pd.DataFrame({"geometric mean": means, "worst": ratios.max(), "on": ratios.idxmax()})
    print(ratios.round(2).to_string(), summary.round(3).to_string(), sep="\n\n")
    return int(not (means.round(2) <= 1).all())


if __name__ == "__main__":
    raise SystemExit(main())
