"""Columns that are the difference, sum, ratio or product of two numbers, which trees approach only in many steps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from esl11bench.pickling import stored


class ArithmeticRules(NamedTuple):
    most_values: int = 6_000_000  # of all the candidates, on all the rows that judge them
    most_columns: int = 48  # the most important
    most_rows: int = 6000
    n_bins: int = 16
    n_finalists: int = 96
    most_kept: int = 20
    least_z: float = 2.0


RULES = ArithmeticRules()
_OPERATIONS = np.subtract, np.add, np.divide, np.multiply


@stored("arithmetic")
@dataclass(frozen=True)
class Arithmetic:
    formulas: np.ndarray  # (formula, 3): an operation and its two columns

    def __call__(self, table: np.ndarray) -> np.ndarray:
        operations, left, right = self.formulas.T
        columns = np.ascontiguousarray(table.T)
        values = np.empty((len(operations), len(table)))
        with np.errstate(all="ignore"):
            for number, operation in enumerate(_OPERATIONS):
                uses_it = operations == number
                values[uses_it] = operation(columns[left[uses_it]], columns[right[uses_it]])
        return values.T


def _bin_means(orders: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Shaped (formula, bin, output), for bins of equally many rows along each formula's order."""
    return np.stack([column[orders].reshape(len(orders), RULES.n_bins, -1).mean(2) for column in residuals.T], axis=2)


def _z_scores(means: np.ndarray, n_rows: int) -> np.ndarray:
    """Of the bins' chi-squared statistic, for residuals with a total variance of one."""
    chi_squared = (means**2).sum((1, 2)) * n_rows / RULES.n_bins
    return (chi_squared - RULES.n_bins) / np.sqrt(2 * RULES.n_bins)


def choose_arithmetic(
    table: np.ndarray, by_importance: list[int], residuals: np.ndarray, least_z: float = RULES.least_z
) -> Arithmetic:
    """The formulas whose values explain the residuals of rows in a random order.

    Each takes its share of them before the next is chosen, so that they differ.
    """
    n_rows = min(len(table), RULES.most_rows) // RULES.n_bins * RULES.n_bins
    columns = np.array(by_importance[: RULES.most_columns], int)
    later, earlier = np.tril_indices(len(columns), -1)  # pairs of important columns come first
    pairs = np.column_stack([columns[earlier], columns[later]]).repeat(len(_OPERATIONS), axis=0)
    formulas = np.column_stack([np.arange(len(pairs)) % len(_OPERATIONS), pairs])
    if not n_rows or not len(formulas):
        return Arithmetic(formulas[:0])
    formulas = formulas[: RULES.most_values // n_rows]
    residuals = residuals[:n_rows].copy()
    values = np.fmin(Arithmetic(formulas)(table[:n_rows]).T, np.inf)  # NaN would slow the sort
    orders = values.argsort(axis=1)
    finalists = np.argsort(-_z_scores(_bin_means(orders, residuals), n_rows), kind="stable")[: RULES.n_finalists]
    orders = orders[finalists]
    chosen: list[int] = []
    for _ in range(min(RULES.most_kept, len(finalists))):
        means = _bin_means(orders, residuals)
        scores = _z_scores(means, n_rows)
        scores[chosen] = -np.inf
        best = int(scores.argmax())
        if scores[best] < least_z:
            break
        chosen.append(best)
        residuals[orders[best]] -= means[best].repeat(n_rows // RULES.n_bins, axis=0) / 2
    return Arithmetic(formulas[finalists[chosen]])
