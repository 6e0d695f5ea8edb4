"""Every cell of a study."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product

import numpy as np
import pandas as pd

from esl11bench.errors import InputError
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.results.manifest import SELECTION_STEPS, DatasetInfo, Entry, Manifest
from esl11bench.harness.results.records import Identity, Targets
from esl11bench.harness.stats.metrics import MIXED
from esl11bench.harness.stats.scorers import check_metric, is_own_scorer, rehearsal
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.describing import describe_study
from esl11bench.harness.study.keys import Job, content_digest, data_digest, keyed_job, method_digest, split_digest
from esl11bench.harness.study.methods import meeting
from esl11bench.harness.study.scoring import PickledScorer
from esl11bench.harness.study.spec import MethodSpec, Study
from esl11bench.harness.study.splits import Split, count_splits, seed_from, split_data, training_subsets
from esl11bench.harness.study.splits.given import goes_forward, splitter_splits
from esl11bench.harness.study.splits.protocols import RunSplitter, check_trainable, check_weights
from esl11bench.harness.study.task import Task

MOST_CELLS = 200_000
TASKS = "classification", "regression"
_SELECTORS = {
    "screened": "esl11bench:UnivariateScreen",
    "ard": "esl11bench:ARDSelector",
    "pca": "esl11bench:PrincipalComponents",
}


@dataclass
class Plan:
    manifest: Manifest
    datasets: dict[str, Dataset] = field(default_factory=dict)  # with classes as codes
    dataset_records: dict[str, Targets] = field(default_factory=dict)  # by file
    jobs: list[Job] = field(default_factory=list)  # a selection comes before all that needs it
    account: list[str] = field(default_factory=list)  # what the user is told of the splits

    def skip(self, method: str, task: str) -> None:
        """Take a method off the sets of a task that it does not do."""
        names = {name for name, data in self.datasets.items() if data.task == task}
        for name in names:
            self.manifest.datasets[name].skipped[method] = f"it does not do {task}"

        def stays(identity: Identity) -> bool:
            return identity.method != method or identity.dataset not in names

        self.jobs = [job for job in self.jobs if stays(job.task.identity)]
        self.manifest.cells = [entry for entry in self.manifest.cells if stays(entry.identity)]


@dataclass(frozen=True)
class Spared:
    """The work that a reference spares a study."""

    cells: Container[Identity | None] = ()
    columns: Mapping[Identity, np.ndarray] = field(default_factory=dict)  # of each selection


def common_task(datasets: Sequence[Dataset], suite_task: str | None = None) -> str:
    """The one task that all the data sets call for, which must be that of any suite whose scores stand beside them."""
    if suite_task == MIXED:
        return MIXED
    by_task = {suite_task: "the suite"} if suite_task else {}
    by_task |= {data.task: data.name for data in datasets}
    if not by_task:
        raise InputError("The study has no data sets. Name some with --datasets, or under `datasets`.")
    names = [data.name for data in datasets]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two data sets are named {repeated[0]}")
    if len(by_task) > 1:
        raise InputError(
            f"{by_task['classification']} has classes, but {by_task['regression']} has a continuous target. "
            "Compare them apart, or say what both are with --task."
        )
    return next(iter(by_task))


def coded(data: Dataset) -> tuple[Dataset, np.ndarray | None]:
    """The data set with classes as codes from zero, and what each code stands for."""
    if data.task == "regression":
        return replace(data, y=data.y.astype(float)), None
    classes, codes = np.unique(data.y, return_inverse=True)
    if classes.dtype.kind in "UO":  # so that letter case cannot change the codes, and with them the folds
        order = np.argsort([str(label).casefold() for label in classes], kind="stable")
        classes = classes[order]
        codes = np.argsort(order)[codes]
    return replace(data, y=codes), np.array(classes.tolist())


def make_plan(
    study: Study,
    datasets: Sequence[Dataset],
    methods: Sequence[Method],
    scorer: PickledScorer | None = None,
    run_splitter: RunSplitter = splitter_splits,
    task: str | None = None,
    spared: Spared | None = None,
) -> Plan:
    """List every cell of a study, but for those that are `spared`. This imports none of the methods."""
    manifest = describe_study(study, common_task(datasets, task), methods)
    planner = _Planner(study, manifest, methods, scorer, spared or Spared())
    planner.check_size(sum(count_splits(data, study.protocol) for data in datasets))
    for data in datasets:
        planner.add_dataset(data, run_splitter)
    for size in study.protocol.train_sizes:
        if size > planner.most_training_rows:
            raise InputError(
                f"The training size {size:,} is more than the splits have. "
                f"Give --train-sizes up to {planner.most_training_rows:,}."
            )
    for method, set_task in product(methods, TASKS):
        if meeting(method, set_task).spec.task not in (None, set_task):
            planner.plan.skip(method.name, set_task)
    return planner.plan


def selectors_of(study: Study) -> dict[str, Method]:
    """The selectors that the study's feature sets need, each after any whose columns it takes."""
    selectors = {}
    for name, address in _SELECTORS.items():
        if any(name in SELECTION_STEPS[features] for features in study.features):
            spec = MethodSpec(estimator=address, params=getattr(study.selection, name))
            selectors[name] = Method(name, spec, name, is_builtin=True)
    return selectors


def _targets(data: Dataset, content: str) -> tuple[str, Targets]:
    """The name of the file that keeps a data set's targets, and its record."""
    index = None if data.index is None or data.index.identical(pd.RangeIndex(len(data.y))) else data.index
    parts: list[object] = [content, data.is_probe, *data.truth.values()]
    if index is not None:
        unnamed = index.set_names(list(range(index.nlevels)))
        parts += [list(index.names), unnamed.to_frame(index=False).astype(str)]
    targets = Targets(data.y, data.groups, data.weights, index, data.is_probe, data.truth)
    return f"datasets/{content_digest(*parts)}.npz", targets


class _Planner:
    def __init__(
        self,
        study: Study,
        manifest: Manifest,
        methods: Sequence[Method],
        scorer: PickledScorer | None,
        spared: Spared,
    ) -> None:
        self.plan = Plan(manifest)
        self.most_training_rows = 0  # that every split of some set has
        self._study = study
        self._manifest = manifest
        self._methods = methods
        self._scorer = scorer
        self._spared = spared
        self._selectors = selectors_of(study)
        self._forms = {task: [meeting(method, task) for method in methods] for task in TASKS}
        self._digests = {id(method): method_digest(method) for method in chain(*self._forms.values())}
        self._digests |= {id(selector): method_digest(selector) for selector in self._selectors.values()}

    def check_size(self, n_splits: int) -> None:
        n_sizes = 1 + len(self._study.protocol.train_sizes)
        n_cells = n_splits * n_sizes * len(self._methods) * len(self._manifest.features)
        if n_cells > MOST_CELLS:
            raise InputError(f"The study has {n_cells:,} cells; the limit is {MOST_CELLS:,}")

    def add_dataset(self, given: Dataset, run_splitter: RunSplitter) -> None:
        study = self._study
        data, labels = coded(given)
        classes = [] if labels is None else labels.tolist()
        if data.times is None and goes_forward(study.protocol.cv):  # so that tuning goes forward too
            data = replace(data, times=np.arange(len(data.y)))
        if not is_own_scorer(self._manifest.metric):
            rehearsed = rehearsal(classes, data.y, data.weights is not None)
            check_metric(self._manifest.metric, data.task, rehearsed, data.name)
        if any(method.spec.inputs == "frame" and not method.is_builtin for method in self._methods):
            data.to_frame()  # it refuses a sparse set that is too large
        splits, kind, words, groups, note = split_data(data, study.protocol, study.seed, run_splitter)
        data = replace(data, groups=groups)
        if words and study.protocol.kind != "standard":
            self.plan.account.append(f"Splits of {data.name}: {words}.")
        self.check_size(len(splits) + sum(info.n_splits for info in self._manifest.datasets.values()))

        content = data_digest(data, classes)
        same = [name for name, info in self._manifest.datasets.items() if info.digest == content]
        if same:
            self._manifest.notes.append(f"{data.name} holds the same rows as {same[0]}, so it is no new evidence.")
        file, targets = _targets(data, content)
        self.plan.datasets[data.name] = data
        self.plan.dataset_records[file] = targets
        info = self._manifest.datasets[data.name] = DatasetInfo(
            file=file,
            digest=content,
            n_rows=data.X.shape[0],
            n_columns=data.X.shape[1],
            classes=classes,
            protocol=kind,
            splitting=words,
            n_splits=len(splits),
            split_digests=[split_digest(split) for split in splits],
            weights=None if data.weights is None else "weights",
            notes=list(data.notes),
        )
        if note:
            info.notes.append(note)
            self.plan.account.append(note)
        sizes = self._train_sizes(splits, info)
        for number, split in enumerate(splits):
            self._add_split(Identity(data.name, "", "", number), split, info.split_digests[number], content, labels)
            subsets = training_subsets(data, split, sizes, seed_from(study.seed, "subsets", number))
            for size, subset in zip(sizes, subsets, strict=True):
                name = f"Split {number} of {data.name}, at the training size {size:,},"
                check_trainable(data, subset, name)
                check_weights(data, subset, name)
                self._add_split(
                    Identity(data.name, "", "", number, size), subset, split_digest(subset), content, labels
                )

    def _train_sizes(self, splits: list[Split], info: DatasetInfo) -> list[int]:
        """The training sizes that every split can fill, but for one that takes all the training rows."""
        lengths = {len(split.train) for split in splits}
        self.most_training_rows = max(self.most_training_rows, min(lengths))
        wanted = self._study.protocol.train_sizes
        if too_large := [f"{size:,}" for size in wanted if size > min(lengths)]:
            info.notes.append(f"It has too few training rows for these sizes: {'; '.join(too_large)}.")
        return [size for size in wanted if size <= min(lengths) and lengths != {size}]

    def _add_split(self, place: Identity, split: Split, digest: str, content: str, labels: np.ndarray | None) -> None:
        """Add a split's selections and cells. `digest` is the split's, and `content` the data's."""
        study = self._study
        keep = tuple(sorted(set(study.keep))) if place.train_size is None else ()

        selections: dict[str, Job] = {}

        def add(identity: Identity, method: Method, after: str) -> Job:
            """`after` names the selection whose columns it takes, if any."""
            task = Task(
                identity,
                method,
                split,
                study.seed,
                study.threads,
                self._manifest.metric,
                study.tuning,
                keep,
                columns=self._spared.columns.get(place._replace(features=after)),
                labels=labels,
                scorer=self._scorer if identity.method else None,
                sees_test_rows=identity.features == "pca" and self._manifest.pca_sees_test_rows,
            )
            job = keyed_job(task, self._digests[id(method)], content, digest, selections.get(after))
            self.plan.jobs.append(job)
            entries = self._manifest.cells if job.is_cell else self._manifest.selections
            entries.append(Entry(identity, job.file))
            return job

        for name, selector in self._selectors.items():
            after = ["", *SELECTION_STEPS[name]][-2]
            if place._replace(features=name) not in self._spared.columns:
                selections[name] = add(place._replace(features=name), selector, after)
        for features in self._manifest.features:
            for method in self._forms[self.plan.datasets[place.dataset].task]:
                identity = place._replace(features=features, method=method.name)
                if identity not in self._spared.cells:
                    add(identity, method, features)
