"""A study's scores, ranks and predictions, as DataFrames."""

import json
import math

import numpy as np
import pandas as pd

from esl11bench.harness.results.archive import jsonable
from esl11bench.harness.results.manifest import SELECTION_STEPS
from esl11bench.harness.results.records import Identity
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.metrics import Predictions
from esl11bench.harness.stats.ranks import rank_rows

_TIMES = ["select_seconds", "tune_seconds", "fit_seconds", "predict_seconds"]
# Programs read these by position, so new columns go after them.
_FIRST_COLUMNS = [
    "dataset", "features", "method", "split", "status", "n_train", "n_test", "n_features",
    "error", "ber", "log_loss", "auc", *_TIMES, "brier", "mse",
    "sampler", "settings", "peak_mb", "machine", "message", "traceback", "source", "cpu_seconds",
]  # fmt: skip


def _select_seconds(study: StoredStudy, identity: Identity) -> float:
    total = 0.0
    for step in SELECTION_STEPS[identity.features]:
        selection = study.selections.get(identity._replace(features=step, method=""))
        total += math.nan if selection is None or selection.seconds is None else selection.seconds
    return total


def _identity_columns(study: StoredStudy) -> list[str]:
    has_curves = any(identity.train_size is not None for identity in study.cells)
    return [name for name in Identity._fields if has_curves or name != "train_size"]


def scores_frame(study: StoredStudy) -> pd.DataFrame:
    reference, rows = study.manifest.reference, []
    for identity, cell in study.cells.items():
        row = vars(cell) | identity._asdict()
        row["select_seconds"] = _select_seconds(study, identity)
        row["sampler"] = cell.sampler.status if cell.sampler else None
        row["settings"] = json.dumps(cell.settings, sort_keys=True, default=jsonable) if cell.is_ok else None
        row["machine"] = reference.processor if reference and cell.source == "reference" else cell.machine or None
        row["message"] = cell.message or None
        row["traceback"] = cell.traceback or None
        for metric in study.metrics:
            row[metric.name] = study.score(identity, metric)
        rows.append(row)
    metrics = [metric.name for metric in study.metrics]
    columns = list(dict.fromkeys([*_FIRST_COLUMNS, *metrics, *_identity_columns(study)]))
    if any(targets.weights is not None for targets in study.targets.values()):
        columns.append("ignored_weights")
    numbers = ["error", "ber", "log_loss", "auc", "brier", "mse", *metrics, *_TIMES, "cpu_seconds"]
    counts = [name for name in ("n_features", "peak_mb", "train_size") if name in columns]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(numbers, float) | dict.fromkeys(counts, "Int64"))


def _ranks_for(study: StoredStudy, features: str) -> pd.DataFrame:
    datasets, ranked = study.ranked_sets(features), study.ranked_methods(features)
    losses = pd.DataFrame(study.losses(features, datasets, ranked), columns=ranked)
    ranks = pd.DataFrame(rank_rows(losses.to_numpy(float)) if ranked else None, columns=ranked, dtype=float)
    seconds = pd.DataFrame(
        {method: [study.summaries[name, features, method].seconds for name in datasets] for method in study.methods},
        dtype=float,
    )
    columns = {
        "mean_rank": ranks.mean(),
        "mean_seconds": seconds.mean(),
        "se_seconds": seconds.sem(),
        "failed_sets": losses.isna().sum().reindex(study.methods, fill_value=0),
    }
    table = pd.DataFrame(columns).rename_axis("method").reset_index()
    return table.sort_values(["mean_rank", "method"]).assign(features=features)


def ranks_frame(study: StoredStudy) -> pd.DataFrame:
    """Give a row for each feature set and method. A method that is left out of the ranking has no mean rank."""
    whole = pd.concat([_ranks_for(study, features) for features in study.features], ignore_index=True)
    columns = ["features", "method", "mean_rank", "mean_seconds", "se_seconds"]
    if whole["failed_sets"].any():
        columns.append("failed_sets")
    if len(study.machines) > 1:
        columns.append("machines")
    return whole.assign(machines=len(study.machines))[columns]


def _predicted_columns(p: Predictions) -> dict[str, np.ndarray]:
    if p.labels is None:
        columns = {"truth": p.truth, "predicted": p.predicted}
    else:
        columns = {"truth": p.labels[p.truth], "predicted": p.labels[p.predicted]}
        columns["predicted_balanced"] = p.labels[p.predicted if p.balanced is None else p.balanced]
        if p.probabilities is not None:
            names = [f"probability_{label}" for label in p.labels]
            columns |= dict(zip(names, p.probabilities.T, strict=True))
    optional = {"weight": p.weights, "log_density": p.log_density, "crps": p.crps, "lower": p.lower, "upper": p.upper}
    return columns | {name: values for name, values in optional.items() if values is not None}


def predictions_frame(study: StoredStudy) -> pd.DataFrame:
    """Give a row for each cell and test row.

    The index has no repeats, since its first level counts the predictions. The rest is the rows' own labels, or their
    positions where a data set has none, so that `join` matches it with the frame that was compared.
    """
    names, frames = _identity_columns(study), []
    for identity, cell in study.cells.items():
        predictions = study.predictions(identity)
        if predictions is None or cell.rows is None:
            continue
        own_index = study.targets[identity.dataset].index
        index = pd.Index(cell.rows, dtype="int64") if own_index is None else own_index[cell.rows]
        which = {name: getattr(identity, name) for name in names}
        frames.append(pd.DataFrame(which | {"row": cell.rows} | _predicted_columns(predictions), index=index))
    if not frames:
        return pd.DataFrame(columns=[*names, "row", "truth", "predicted"])
    whole = pd.concat(frames)
    own_levels = [whole.index.get_level_values(level) for level in range(whole.index.nlevels)]
    counter = "_prediction" if "prediction" in whole.index.names else "prediction"
    whole.index = pd.MultiIndex.from_arrays([pd.RangeIndex(len(whole), name=counter), *own_levels])
    return whole.astype({"train_size": "Int64"}) if "train_size" in names else whole
