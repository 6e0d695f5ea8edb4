"""From a ranking to a model: choosing a study's method and data set, and finding both again."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from esl11bench.errors import InputError
from esl11bench.harness.console import plain_console
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.tabarena.sets import TABARENA
from esl11bench.harness.refitting.model import (
    Procedure,
    RefittedClassifier,
    RefittedModel,
    RefittedRegressor,
    read_rows,
)
from esl11bench.harness.report.api import importing_from
from esl11bench.harness.results.manifest import DataOrigin, Recipe
from esl11bench.harness.results.merging import find_names
from esl11bench.harness.results.records import Identity
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.ranks import rank_rows
from esl11bench.harness.study.building import Method, build
from esl11bench.harness.study.keys import data_digest
from esl11bench.harness.study.methods import check_library, choose_methods
from esl11bench.harness.study.plan import Plan, coded, selectors_of
from esl11bench.harness.study.scoring import load_metric
from esl11bench.harness.study.sources import load_sources
from esl11bench.harness.study.spec import Layer, Reading, Source, Study, builtin_specs, checked
from esl11bench.harness.study.splits import Split
from esl11bench.harness.study.task import Task
from esl11bench.migrations.study_files import with_todays_addresses

_ORIGIN = "In the stored results"
_GIVE_ROWS = "Give the rows, as in refit(X=X, y=y) or refit(X=table)."
_RUN_AGAIN = "Run the study again with the same `out`, which keeps its cells, and refit what that returns."


def _best(study: StoredStudy, datasets: list[str], methods: list[str]) -> tuple[str, str]:
    """The method and feature set with the best mean rank. A tie goes to the first by name, as in `ranks`."""
    pairs = [(method, features) for method in sorted(methods) for features in study.features]
    losses = np.array([[study.summaries[name, pair[1], pair[0]].score for pair in pairs] for name in datasets])
    if np.isnan(losses).all():
        raise InputError("No method has a score yet, so there is no winner. Name the method to fit.")
    return pairs[int(rank_rows(study.metric.losses(losses)).mean(axis=0).argmin())]


def _choose(study: StoredStudy, method: str | None, dataset: str | None) -> tuple[str, str]:
    """The method and its feature set: the best on the data set, or with none, over all of them."""
    first = study.features[0]
    datasets = [dataset] if dataset else study.ranked_sets(first)
    if method is None:
        return _best(study, datasets, study.methods if dataset else study.ranked_methods(first))
    [name] = find_names("method", [method], {name: study.label(name) for name in study.methods})
    try:
        return _best(study, datasets, [name])
    except InputError:  # it has no score, which need not stop it from being fitted
        return name, first


def _stored_study(study: StoredStudy, name: str, features: str, recipe: Recipe) -> Study:
    """A study of one method, under the conditions of the run that scored it."""
    about = study.manifest.methods[name]
    run = next((run for run in study.manifest.conditions if name in run.methods), study.manifest.conditions[0])
    fields = run.model_dump(include={"seed", "threads", "tuning"}) | {"metric": run.tuned_for}
    fields |= {"features": [features], "selection": recipe.selection, "methods": [about.family]}
    if about.recipe is None and about.estimator:  # older results, and shipped scores, kept only the main settings
        table = about.model_dump(include={"estimator", "params", "before", "search", "staged"})
        if (builtin := builtin_specs().get(about.family)) and (
            about.estimator.startswith("esl11bench") or about.estimator == builtin.estimator
        ):
            del table["estimator"]  # so that it amends today's method of that name
        fields |= {"method": {about.family: table}, "inputs": study.manifest.protocol.inputs}
    elif recipe.table is not None:
        fields["method"] = {about.family: recipe.table}
    return checked(Study, Layer(_ORIGIN, with_todays_addresses(fields)))


def _find_method(study: StoredStudy, identity: Identity, stored: Study) -> Method:
    name = identity.method
    if not stored.method:
        raise InputError(f"{name} was given as an object, which a results folder cannot keep. {_RUN_AGAIN}")
    [method] = choose_methods(stored, [], study.datasets[identity.dataset].task)
    check_library(method)
    recipe = study.manifest.methods[name].recipe
    return replace(method, is_builtin=recipe.is_builtin) if recipe else method


def _make_task(study: StoredStudy, plan: Plan | None, identity: Identity, stored: Study) -> Task:
    """With the very objects that the study was given, if it has just run."""
    no_rows = Split(np.arange(0), np.arange(0))
    for job in plan.jobs if plan else ():
        if (
            job.task.identity.method == identity.method
            and job.task.method.task == study.datasets[identity.dataset].task
        ):
            return replace(job.task, identity=identity, split=no_rows, keep=(), columns=None, sees_test_rows=False)
    method = _find_method(study, identity, stored)
    metric = stored.metric or study.metric.name
    try:
        build(method, method.spec.first_choices())
        if method.spec.is_tuned:
            load_metric(metric, None)
    except (ImportError, InputError) as error:
        raise InputError(f"{identity.method}, or its metric, cannot be made here: {error}. {_RUN_AGAIN}") from None
    return Task(identity, method, no_rows, stored.seed, stored.threads, metric, stored.tuning, ())


def _as_in_study(study: StoredStudy, name: str, data: Dataset) -> Dataset | None:
    """If these are the rows that the study had, they come back with its groups, weights and order in time."""
    about, targets = study.datasets[name], study.targets.get(name)
    if targets is None:  # shipped scores, whose data are checked as they are loaded
        return data
    codes, labels = coded(data)
    weights = targets.weights if data.weights is None else data.weights
    for times in data.times, np.arange(len(data.y)):  # a splitter that goes forward takes rows in order
        known = replace(codes, groups=targets.groups, weights=weights, times=times)
        if data_digest(known, [] if labels is None else labels.tolist()) == about.digest:
            return replace(known, y=data.y)
    return None


def _find_data(study: StoredStudy, plan: Plan | None, name: str, origin: DataOrigin) -> Dataset:
    if plan and name in plan.datasets:
        data, classes = plan.datasets[name], study.datasets[name].classes
        data = replace(data, y=np.array(classes)[data.y]) if classes else data
    elif origin.files or origin.is_in_catalogue:
        files = dict(zip(["path", "test"], origin.files, strict=False))
        full_name = f"{TABARENA}/{name}" if study.manifest.board else name
        source = checked(Source, Layer(_ORIGIN, {**origin.reading, **files, "name": full_name}))
        data_dir = Path(origin.data_dir) if origin.data_dir else None
        try:
            [data] = load_sources([source], Path(), data_dir, study.manifest.seed, plain_console(quiet=True))
        except InputError as error:
            raise InputError(f"{name} cannot be read again: {str(error).rstrip('.')}. {_GIVE_ROWS}") from None
    else:
        raise InputError(f"Results do not keep the inputs of {name}, nor is it known to be in a file. {_GIVE_ROWS}")
    if same := _as_in_study(study, name, data):
        return same
    raise InputError(f"The data of {name} have changed since the study ran. {_GIVE_ROWS}")


def _given_data(study: StoredStudy, name: str, data: Dataset) -> Dataset:
    if same := _as_in_study(study, name, data):
        return same
    about = study.datasets[name]
    if (about.weights and data.weights is None) or (about.protocol == "time" and data.times is None):
        warnings.warn("The study's rows had weights or times, and these are fitted without them", stacklevel=4)
    return data


def refit(
    study: StoredStudy, plan: Plan | None, method: str | None, dataset: str | None, X: object, y: ArrayLike | None
) -> RefittedModel:
    """What `Results.refit` describes. `plan` is given if the study has just run."""
    if X is None and y is not None:
        raise InputError("Give X as well as y")
    if dataset is not None:
        [dataset] = find_names("data set", [dataset], {name: study.set_label(name) for name in study.datasets})
    elif X is None and len(study.datasets) > 1:
        raise InputError(f"Say which data set to fit, as in refit(dataset=...): {', '.join(study.datasets)}")
    method, features = _choose(study, method, dataset)
    dataset = dataset or next(iter(study.datasets))
    origin = study.datasets[dataset].origin or DataOrigin()
    recipe = study.manifest.methods[method].recipe or Recipe()
    reading = checked(Reading, Layer(_ORIGIN, origin.reading | {"task": study.datasets[dataset].task}))
    stored = _stored_study(study, method, features, recipe)
    with importing_from(recipe.folders):
        task = _make_task(study, plan, Identity(dataset, features, method, 0), stored)
        if X is None:
            data = _find_data(study, plan, dataset, origin)
        else:
            data = _given_data(study, dataset, read_rows(X, y, reading))
        kind = RefittedRegressor if reading.task == "regression" else RefittedClassifier
        return kind(Procedure(task, list(selectors_of(stored).values()), reading)).fit(data)
