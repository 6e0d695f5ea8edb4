"""`run_study`: a preset, a study file, or the same keys in a dict."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from esl11bench.errors import InputError
from esl11bench.harness.arguments import (
    Names,
    PathLike,
    Search,
    Sizes,
    amended_methods,
    listed,
    naming_the_option,
    option_name,
    settings_layer,
    study_layers,
)
from esl11bench.harness.data.suites import in_half
from esl11bench.harness.results.stored import Results
from esl11bench.harness.running import Request, carry_out
from esl11bench.harness.study.sources import source_names
from esl11bench.harness.study.spec import Layer, Source, Study, checked, open_study

if TYPE_CHECKING:
    from distributed import Client


def _opened(study: PathLike | Mapping[str, object]) -> tuple[Layer, Path]:
    if isinstance(study, Mapping):
        return Layer("In the study", dict(study)), Path()
    if not isinstance(study, str | os.PathLike):
        raise InputError(f"A study is a preset's name, a path or a dict, not a {type(study).__name__}")
    return open_study(os.fspath(study))


def _cut_down(study: Study, names: Names | None, half: str | None) -> Study:
    """Cut a study down to the named data sets, its own or the catalogue's, and to one half of a suite."""
    if names is None and half is None:
        return study
    listed_names = source_names(study.datasets)
    own = dict(zip(listed_names, study.datasets, strict=True))
    spellings = {name.casefold(): name for name in own}
    chosen = listed_names if names is None else [spellings.get(name.casefold(), name) for name in listed(names)]
    if half is not None:
        chosen = in_half(chosen, half, study.suite)
    # Each keeps the name that it has in the whole study, so that its cells keep their keys.
    sources = [
        own[name].model_copy(update={"name": name}) if name in own else Source(name=name)
        for name in dict.fromkeys(chosen)
    ]
    labels = {name: label for name, label in study.labels.items() if name in chosen or name not in own}
    notes = study.notes if half is None else [*study.notes, f"These sets are from the {half.strip().lower()} half."]
    return study.model_copy(update={"datasets": sources, "labels": labels, "notes": notes})


def run_study(
    study: PathLike | Mapping[str, object] = "quick",
    *,
    datasets: Names | None = None,
    half: str | None = None,
    refit: bool = False,
    methods: Names | None = None,
    features: Names | None = None,
    estimators: object = (),
    inputs: str | None = None,
    search: Search | None = None,
    labels: Mapping[str, str] | None = None,
    metric: object = None,
    cv: object = None,
    split_copies: bool | None = None,
    train_sizes: Sizes | None = None,
    seed: int | None = None,
    settings: Mapping[str, object] | None = None,
    data_dir: PathLike | None = None,
    out: PathLike | bool | None = None,
    dry_run: bool = False,
    jobs: int | None = None,
    timeout: float | None = None,
    retry_failed: bool = False,
    client: "str | Client | None" = None,
    verbose: bool | Console = True,
    **keys: object,
) -> Results:
    """Run a study, skipping the cells that are already stored. The options override what the study says.

    Parameters
    ----------
    study : str, path or dict
        A preset's name, a TOML file, or the keys of such a file.
    datasets : list of str, optional
        The data sets to run on: the study's own, or any from the catalogue.
    half : {"development", "test"}, optional
        One half of a suite. Choose settings on the first, and make claims on the second.
    refit : bool
        Fit a suite's built-in methods here, rather than take their reference scores.
    methods, features, estimators, inputs, search, labels, metric, cv, split_copies, train_sizes, seed, settings
        As for `compare`.
    data_dir : path, optional
        A folder of data sets, which is only read. By default ESL11BENCH_DATA, or else they are downloaded.
    out, dry_run, jobs, timeout, retry_failed, client, verbose
        As for `compare`.
    **keys
        Any other key of a study file, such as ``tuning={"candidates": 20}``.

    Returns
    -------
    Results
        With the tables `scores`, `ranks` and `predictions`. After a dry run, of the cells that were stored.

    Examples
    --------
    >>> study = {"datasets": ["hypercube"], "methods": []}
    >>> results = run_study(study, estimators="sklearn.naive_bayes:GaussianNB", verbose=False)
    >>> results.scores[["method", "n_train", "n_test"]].to_numpy().tolist()
    [['GaussianNB', 400, 600]]
    """
    arguments = dict(locals())
    own_keys, folder = _opened(study)
    layers = [settings_layer(settings), *(Layer(f"In the argument `{key}`", {key: keys[key]}) for key in keys)]
    if cv is not None:  # it replaces the study's own way to split
        unset = {"kind": "auto", "repeats": 1, "holdout": None, "splits": None, "cv": None}
        layers.append(Layer(option_name("cv"), {"protocol": unset}))
    layers += study_layers(arguments)
    spec = checked(Study, own_keys, *layers)
    if refit and not spec.suite:
        raise InputError(f"--refit applies to the presets that have reference scores. {spec.name} is always fitted.")
    with naming_the_option(arguments):
        request = Request(
            study=_cut_down(spec, datasets, half),
            amended=amended_methods(layers),
            refit=refit,
            folder=folder,
            data_dir=None if data_dir is None else Path(data_dir),
        )
        return carry_out(request, arguments)
