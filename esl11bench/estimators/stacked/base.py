"""The settings that both stacks have, and their fit."""

import math
import time
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from esl11bench.aliases import Matrix, MatrixLike, Seed
from esl11bench.errors import InputError, unknown
from esl11bench.estimators.bayesian.fitted import BayesianNet
from esl11bench.estimators.bayesian.reading import TableEstimator, as_table
from esl11bench.estimators.estimator import all_or_nothing
from esl11bench.estimators.settings import NONE, POSITIVE, SEQUENCE, Settings, checked_weights, whole, with_constructor
from esl11bench.estimators.stacked.members import BaggedMember, Job, NetMember, Table, fit_bag, fit_net, seeded
from esl11bench.stacking.copies import learn_copies
from esl11bench.stacking.process import PROCESS_MEMBER, ProcessMember, fit_process
from esl11bench.stacking.sample import Fold, Sample, make_folds, without_copies
from esl11bench.stacking.trees import TREE_MEMBERS, TreeMembers, fit_trees, share_of_time
from esl11bench.stacking.weights import discounted, stacking_weights
from esl11bench.training.jobs import spawn_generators

BUILT_IN = "net", PROCESS_MEMBER, *TREE_MEMBERS
_MEMBERS_SHARE = 0.85  # of a time limit; the weights and a regressor's noise take the rest


class HeldOut(NamedTuple):
    """The rows that every member predicted without having seen them."""

    sample: Sample
    predictions: np.ndarray  # (member, row, output)


@with_constructor
class Stack(TableEstimator):
    """Reads the table, fits the members and weighs them. Subclasses say what the targets are."""

    _net_class: ClassVar[type[BayesianNet]]
    _allowed: ClassVar[Settings] = {"estimators": SEQUENCE | NONE, "n_folds": whole(2), "time_limit": POSITIVE | NONE}

    estimators: Sequence[str | tuple[str, BaseEstimator]] | None = None
    _: KW_ONLY
    n_folds: int = 6
    time_limit: float | None = None
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Seed = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def _sample(self, codes: Matrix, is_category: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Sample:
        raise NotImplementedError

    def _for_trees(self, sample: Sample) -> Sample:
        """The sample that the trees and the weights learn from."""
        return sample

    def _within_limits(self, predictions: np.ndarray) -> np.ndarray:
        """Members' predictions, brought within what the target allows."""
        raise NotImplementedError

    def _learn_limits(self, sample: Sample) -> None:
        raise NotImplementedError

    def _learn_distribution(self, held_out: HeldOut, rng: np.random.Generator, deadline: float) -> None:
        """From the weighted average of the held-out predictions."""
        raise NotImplementedError

    @all_or_nothing
    def fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Fit the members, and weigh them by their held-out predictions.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
            A DataFrame may hold categories, text levels and dates. Anything dense may hold NaN.
        y : array
        sample_weight : array, optional
            They weigh the held-out scores, and reach each member whose `fit` takes them. Their unit does not matter.
        groups : array, optional
            Rows with the same label, such as one patient's, are held out together.

        Returns
        -------
        self
        """
        deadline = time.perf_counter() + (self.time_limit or math.inf)
        self.check_settings()
        members = self._named_members()
        folds_rng, members_rng, noise_rng = spawn_generators(self.random_state, 3)
        table, sample, labels = self._read(X, y, sample_weight, groups)
        self._learn_limits(sample)
        folds = self._folds(sample, labels, folds_rng)
        until = share_of_time(deadline, 1 / _MEMBERS_SHARE)
        job = Job(table, sample, folds, labels, until, self.n_jobs, bool(self.verbose))
        plain = self._for_trees(sample)
        by_member = self._fit_members(members, job, plain, members_rng)

        predictions = np.array([by_member[name] for name in members if name in by_member])
        rows = np.flatnonzero(~np.isnan(predictions).any((0, 2)))
        predictions = self._within_limits(predictions[:, rows])
        self._names = [name for name in members if name in by_member]
        is_whole = [isinstance(self._others.get(name), NetMember | ProcessMember) for name in self._names]
        weights = discounted(stacking_weights(predictions, plain.take(rows)), is_whole)
        self.weights_ = dict.fromkeys(members, 0.0) | dict(zip(self._names, weights.tolist(), strict=True))
        held_out = HeldOut(sample.take(rows), predictions)
        self.held_out_losses_ = dict(zip(self._names, map(held_out.sample.loss, predictions), strict=True))
        self._learn_distribution(held_out, noise_rng, deadline)
        self._copies = learn_copies(plain)
        return self

    def _named_members(self) -> dict[str, BaseEstimator | None]:
        """None stands for a built-in member that is no estimator."""
        members: dict[str, BaseEstimator | None] = {}
        for entry in BUILT_IN if self.estimators is None else self.estimators:
            name, estimator = self._named_member(entry)
            if name in members:
                raise InputError(f"Two members are named {name!r}")
            members[name] = estimator
        if not members:
            raise InputError("estimators is empty. Give at least one member, or None for the default ones.")
        return members

    def _named_member(self, entry: object) -> tuple[str, BaseEstimator | None]:
        if isinstance(entry, str):
            if entry not in BUILT_IN:
                raise unknown("built-in member", entry, BUILT_IN)
            return entry, self._net_class(n_jobs=self.n_jobs, verbose=self.verbose) if entry == "net" else None
        match entry:
            case (str(name), estimator) if hasattr(estimator, "fit") and not isinstance(estimator, type):
                is_other_kind = is_classifier if is_regressor(self) else is_regressor
                if isinstance(estimator, BaseEstimator) and is_other_kind(estimator):
                    raise InputError(f"The member {name!r} is of the wrong kind for a {type(self).__name__}")
                return name, estimator
        raise InputError(f"A member must be a pair (name, estimator) or a built-in member's name, not {entry!r:.80}")

    def _read(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> tuple[Table, Sample, np.ndarray | None]:
        """The rows that have weight and are no copies, and the numbers of their groups."""
        X = as_table(X)
        codes = self._learn_columns(X)
        targets = self._checked_targets(y)
        check_consistent_length(codes, targets, groups)
        weights = checked_weights(sample_weight, len(targets))
        unused = [column for column in self._kinds.columns if column.kind == "unused"]
        accounts = [f"{column.name!r} is not used ({column.reason})" for column in unused]
        if len(unused) == codes.shape[1]:
            raise InputError(f"X has nothing to learn from: {'; '.join(accounts[:10])}")
        for account in accounts:
            warnings.warn(f"The column {account}", stacklevel=4)
        table = self._table(X, codes)
        is_category = np.isin(self._used_columns(), self._kinds.positions("category"))
        sample = self._sample(table.codes, is_category, targets, weights)
        weighted = np.flatnonzero(weights)
        labels = None if groups is None else pd.factorize(column_or_1d(groups), use_na_sentinel=False)[0][weighted]
        kept, kept_weights = without_copies(sample.take(weighted), labels)
        rows = weighted[kept]
        return (
            table.take(rows),
            replace(sample.take(rows), weights=kept_weights),
            None if labels is None else labels[kept],
        )

    def _used_columns(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.n_features_in_), self._kinds.positions("unused"))

    def _table(self, X: MatrixLike, codes: Matrix) -> Table:
        if sparse.issparse(codes):
            codes = sparse.csr_array(codes)
            if np.isnan(codes.data).any():
                raise InputError("A sparse X cannot hold NaN. Pass it dense.")
        given = X if isinstance(X, pd.DataFrame | np.ndarray) and not isinstance(X, np.matrix) else codes
        return Table(given, codes[:, self._used_columns()] if self._kinds.positions("unused") else codes)

    def _folds(self, sample: Sample, groups: np.ndarray | None, rng: np.random.Generator) -> list[Fold]:
        fewest_targets = 2 if sample.n_classes else 1
        folds = make_folds(sample, groups, self.n_folds, rng)
        folds = [fold for fold in folds if len(np.unique(sample.y[fold.train])) >= fewest_targets]
        if not folds:
            what = f"{len(sample)} sample(s)" if groups is None else f"{len(np.unique(groups))} group(s)"
            left = "two classes are" if sample.n_classes else "a row is"
            raise InputError(f"A stack holds rows out, but of {what} with weight none can go so that {left} left")
        return folds

    def _fit_members(
        self, members: dict[str, BaseEstimator | None], job: Job, plain: Sample, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Each member's held-out predictions. Our trees together take one share of the time, as each estimator does."""
        trees = [name for name in members if members[name] is None and name != PROCESS_MEMBER]
        others = {name: seeded(estimator, rng) for name, estimator in members.items() if estimator is not None}
        process = [PROCESS_MEMBER] if PROCESS_MEMBER in members.keys() - others.keys() else []
        names = [*process, *others]
        held_out: dict[str, np.ndarray] = {}
        self._trees: TreeMembers | None = None
        if trees:
            deadline = share_of_time(job.deadline, 1 + len(names))
            self._trees, held_out = fit_trees(
                trees, plain, job.folds, rng, deadline=deadline, n_jobs=job.n_jobs, verbose=job.verbose
            )
        self._others: dict[str, NetMember | ProcessMember | BaggedMember] = {}
        for name in names:
            if held_out and time.perf_counter() > job.deadline:
                warnings.warn(f"time_limit left no time for the member {name!r}, so it has no weight", stacklevel=4)
                continue
            share = job._replace(deadline=share_of_time(job.deadline, len(names) - len(self._others)))
            estimator = others.get(name)
            if estimator is None:
                self._others[name], held_out[name] = fit_process(
                    plain, job.folds, job.groups, rng, deadline=share.deadline, n_jobs=job.n_jobs, verbose=job.verbose
                )
            elif isinstance(estimator, BayesianNet):
                self._others[name], held_out[name] = fit_net(estimator, self._used_names(), share)
            else:
                self._others[name], held_out[name] = fit_bag(estimator, name, share)
        return held_out

    def _used_names(self) -> list[Hashable]:
        return [self._kinds.column(position).name for position in self._used_columns().tolist()]

    def _new_table(self, X: MatrixLike) -> Table:
        check_is_fitted(self)
        X = as_table(X)
        return self._table(X, self._codes(X))

    def _predictions(self, table: Table) -> np.ndarray:
        """Shaped (member, row, output)."""
        predictions = self._members_predictions(table)
        return self._copies.recalled(table.codes, predictions) if self._copies else predictions

    def _members_predictions(self, table: Table) -> np.ndarray:
        by_member = self._trees(table.codes) if self._trees else {}
        for name, member in self._others.items():
            by_member[name] = member(table) if isinstance(member, BaggedMember) else member(table.codes)
        return self._within_limits(np.array([by_member[name] for name in self._names]))

    def _averaged(self, predictions: np.ndarray) -> np.ndarray:
        return np.average(predictions, axis=0, weights=[self.weights_[name] for name in self._names])
