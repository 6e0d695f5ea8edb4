"""A study's results, as a user meets them."""

import html
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from numpy.typing import ArrayLike

from esl11bench.harness.results.board import placings
from esl11bench.harness.results.frames import predictions_frame, ranks_frame, scores_frame
from esl11bench.harness.results.study import StoredStudy

if TYPE_CHECKING:
    from esl11bench.harness.refitting.model import RefittedModel
    from esl11bench.harness.study.plan import Plan

_MOST_SETS_SHOWN = 8


class Results:
    """What `compare` and `load_results` return. It shows as the rank table, and unpacks as (scores, predictions).

    Attributes
    ----------
    scores : DataFrame
        A row for each cell, as in scores.csv.
    ranks : DataFrame
        A row for each feature set and method, as in ranks.csv.
    predictions : DataFrame
        A row for each cell and test row: `row`, `truth` and `predicted`. The first level of its index counts the
        predictions, and the rest is the index of the frame that was given, so that the two can be joined.
        For classes there are also `predicted_balanced` and a column `probability_LABEL` for each, and for a
        predictive distribution `log_density`, `crps`, and the `lower` and `upper` ends of a 90% interval.
    arena : DataFrame or None
        For `tabarena`, a row for each published entry and each method, as in arena.csv.
    folder : Path or None
        Where the report is, if one was written.
    """

    def __init__(self, study: StoredStudy, folder: Path | None = None, plan: "Plan | None" = None) -> None:
        self.study, self.folder = study, folder
        self._plan = plan  # of a study that has just run, which holds its data and estimators

    @cached_property
    def scores(self) -> pd.DataFrame:
        return scores_frame(self.study)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        return ranks_frame(self.study)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return predictions_frame(self.study)

    @cached_property
    def arena(self) -> pd.DataFrame | None:
        return placings(self.study).frame() if self.study.manifest.board else None

    def refit(
        self, method: str | None = None, *, dataset: str | None = None, X: object = None, y: ArrayLike | None = None
    ) -> "RefittedModel":
        """Tune and fit one method on every row, with its encoding and feature selection.

        This imports and runs the code that the results name, so call it only on results that you trust.

        Parameters
        ----------
        method : str, optional
            A name or display name. By default the winner. It gets the feature set on which it did best.
        dataset : str, optional
            Which data set to fit, where there are several. The winner is then the best on that set.
        X, y : optional
            The rows to fit, in place of the study's own: inputs and targets, or as `X` alone a path or a frame that
            holds its target. They are needed if the study's data cannot be found again.

        Returns
        -------
        estimator
            A fitted scikit-learn estimator, which takes tables as the study did, gives your own labels, and pickles.
        """
        from esl11bench.harness.refitting import refit  # nothing else here needs the code that fits

        return refit(self.study, self._plan, method, dataset, X, y)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return iter((self.scores, self.predictions))

    def _summary(self) -> tuple[str, pd.DataFrame]:
        study, table = self.study, self.ranks.copy()
        rows = list(zip(table["features"], table["method"], strict=True))
        for name in list(study.datasets)[:_MOST_SETS_SHOWN]:
            scores = [study.summaries[name, features, method].score for features, method in rows]
            table[f"{study.metric.name}: {study.set_label(name)}"] = scores
        table["method"] = table["method"].map(study.label)
        title = f"Ranked by {study.metric.title}."
        if study.n_missing:
            title += f" {study.n_missing:,} cells are not run yet."
        return title, table.dropna(axis=1, how="all")

    def __repr__(self) -> str:
        title, table = self._summary()
        return f"{title}\n{table.to_string(index=False, float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        title, table = self._summary()
        body = table.to_html(index=False, float_format="{:.4g}".format, classes="tex2jax_ignore mathjax_ignore")
        return f"<p>{html.escape(title)}</p>{body}"


def load_results(folder: str | os.PathLike[str]) -> Results:
    """Open a results folder, finished or not.

    Parameters
    ----------
    folder : str or path
        A folder that a study, or `make_report`, wrote.

    Returns
    -------
    Results
        Its scores, ranks and predictions.
    """
    return Results(StoredStudy.read(Path(folder)), Path(folder))
