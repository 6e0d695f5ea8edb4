"""Cross-validate the default regressor on counts and amounts, beside a Poisson GLM and CatBoost.

    python -m benchmarks.defaults.skewed FOLDER

The folder holds CSV files whose last column is the target. With the tables that docs/sampler.md names, and no
option, the command rewrites that page's table.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.manual import ROOT, markdown_table, measured_here, write_table
from esl11bench import BayesianNetRegressor

PAGE = ROOT / "docs" / "sampler.md"
TABLES = {
    "affairs", "diamonds", "k401k", "medical-expenses", "nmes-emergency", "nmes-visits", "school-absence",
    "tobacco-share",
}  # fmt: skip
FOLDS = 5


class Figures(NamedTuple):
    r2: float  # of the held-out predictions of all the folds together
    worst_total: float  # of a fold's predictions on its training rows, over their true total
    coverage: float  # of the 90% intervals
    lowest_end: float
    highest_end: float
    log_loss: float
    n_ok: int
    cpu_seconds: float  # of one fit


def net_figures(X: pd.DataFrame, y: np.ndarray, folds: KFold, **settings: object) -> Figures:
    predicted, log_densities, ends = np.empty(len(y)), np.empty(len(y)), np.empty((len(y), 2))
    totals, statuses, seconds = [], [], []
    for number, (train, test) in enumerate(folds.split(X)):
        started = time.process_time()
        model = BayesianNetRegressor(random_state=number, **settings).fit(X.iloc[train], y[train])
        seconds.append(time.process_time() - started)
        predicted[test] = model.predict(X.iloc[test])
        log_densities[test] = model.log_predictive_density(X.iloc[test], y[test])
        ends[test] = model.predict_interval(X.iloc[test])
        totals.append(model.predict(X.iloc[train]).sum() / y[train].sum())
        statuses.append(model.diagnostics_["status"])
    return Figures(
        r2=r2_score(y, predicted),
        worst_total=max(totals, key=lambda total: abs(total - 1)),
        coverage=np.mean((ends[:, 0] <= y) & (y <= ends[:, 1])),
        lowest_end=ends.min(),
        highest_end=ends.max(),
        log_loss=-log_densities.mean(),
        n_ok=statuses.count("ok"),
        cpu_seconds=np.mean(seconds),
    )


def peer_scores(X: pd.DataFrame, y: np.ndarray, folds: KFold) -> dict[str, float]:
    from catboost import CatBoostRegressor

    peers = {
        "glm": make_pipeline(StandardScaler(), PoissonRegressor(alpha=1e-4, max_iter=1000)),
        "catboost": CatBoostRegressor(verbose=False, thread_count=1, allow_writing_files=False),
    }
    numbers = pd.get_dummies(X, dtype=float).to_numpy()
    return {name: r2_score(y, cross_val_predict(peer, numbers, y, cv=folds)) for name, peer in peers.items()}


def page_table(figures: pd.DataFrame) -> str:
    header = ["Table", "R² of a Poisson GLM", "Of CatBoost", "Of the net", "Total", "Coverage of 90% intervals"]
    rows = []
    for row in figures.itertuples():
        numbers = row.glm, row.catboost, row.r2, row.worst_total, row.coverage
        rows.append([f"`{row.Index}`", *(f"{number:z.3f}" for number in numbers), f"{row.n_ok} of {FOLDS}"])
    lowest, highest = figures.lowest_end.min(), figures.highest_end["k401k"]
    ends = f"The lowest end of any interval was {lowest:z.4g}. On `k401k`, a percentage, the highest was {highest:.4g}."
    return f"{markdown_table([*header, 'Fits that are `ok`'], rows)}\n\n{ends}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--folds", type=int, default=FOLDS)
    parser.add_argument("--warp", default="auto")
    options = parser.parse_args()
    folds = KFold(options.folds, shuffle=True, random_state=0)
    rows, measured = {}, measured_here()
    for path in sorted(options.folder.glob("*.csv")):
        table = pd.read_csv(path)
        X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float)
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            rows[path.stem] = peer_scores(X, y, folds) | net_figures(X, y, folds, warp=options.warp)._asdict()
        print(path.stem, "done", flush=True)
    figures = pd.DataFrame.from_dict(rows, orient="index")
    lead = figures.r2 - figures[["glm", "catboost"]].max(axis=1)
    print(figures.round(3).to_string())
    print(f"R2 less that of the better peer: median {lead.median():+.4f}, worst {lead.min():+.4f}")
    if rows.keys() == TABLES and (options.folds, options.warp) == (FOLDS, "auto"):
        write_table(PAGE, "skewed", f"{page_table(figures)}\n{measured}.")


if __name__ == "__main__":
    main()
