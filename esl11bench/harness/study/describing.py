"""The manifest of a study: what was asked, in the form that results keep."""

from collections import Counter
from collections.abc import Mapping, Sequence

from esl11bench import __version__
from esl11bench.errors import InputError, unknown
from esl11bench.harness.results.manifest import (
    Manifest,
    MethodInfo,
    ProtocolInfo,
    Published,
    PublishedScore,
    TuningInfo,
)
from esl11bench.harness.stats.metrics import metrics_for
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.sources import source_names
from esl11bench.harness.study.spec import Study, builtin_specs


def describe_study(study: Study, task: str, methods: Sequence[Method]) -> Manifest:
    """Without its data sets and cells."""
    takes_frames = any(method.spec.inputs == "frame" and not method.is_builtin for method in methods)
    protocol = study.protocol.model_dump(exclude={"splits"}) | {"inputs": "frame" if takes_frames else "matrix"}
    general = study.model_dump(include={"name", "description", "notes", "seed", "threads", "rope"})
    general["task"] = task
    return Manifest(
        **general,
        version=__version__,
        metric=study.metric or metrics_for(task)[0],
        protocol=ProtocolInfo.model_validate(protocol),
        tuning=TuningInfo(**study.tuning.model_dump()),
        published=_published(study),
        features=list(dict.fromkeys(study.features)),
        pca_sees_test_rows=study.selection.pca_sees_test_rows and "pca" in study.features,
        methods={method.name: _method_info(method) for method in methods},
    )


def _method_info(method: Method) -> MethodInfo:
    settings = method.spec.model_dump(include={"estimator", "params", "before", "search", "staged", "budget"})
    is_own = not method.is_builtin and method.family not in builtin_specs()
    return MethodInfo(family=method.family, swept=method.swept, is_own=is_own, **settings)


def _published(study: Study) -> Published:
    published = Published.model_validate(study.published.model_dump(exclude={"columns", "balanced_errors"}))
    for title, by_set in study.published.columns.items():
        for name, score in by_set.items():
            by_metric = {
                "nll": PublishedScore(value=-score.log_likelihood, se=score.log_likelihood_se),
                "rmse": PublishedScore(value=score.rmse, se=score.rmse_se),
            }
            for metric, figure in by_metric.items():
                published.scores.setdefault(metric, {}).setdefault(name, {})[title] = figure
    for title, errors in study.published.balanced_errors.items():
        for name, percent in errors.items():
            published.scores.setdefault("ber", {}).setdefault(name, {})[title] = PublishedScore(value=percent)
    return published


def add_labels(manifest: Manifest, study: Study) -> None:
    """Display names are in the manifest alone, so they change no cell's key."""
    labels = {name: spec.label for name, spec in (builtin_specs() | study.method).items() if spec.label}
    labels |= {
        name: source.label
        for name, source in zip(source_names(study.datasets), study.datasets, strict=True)
        if source.label
    }
    labels |= study.labels
    for name, method in manifest.methods.items():
        if name in labels:
            method.label = labels[name]
        elif method.family in labels:  # the values of a sweep follow the name
            method.label = labels[method.family] + name.removeprefix(method.family)
    for name, dataset in manifest.datasets.items():
        dataset.label = labels.get(name, dataset.label)
    known = [*manifest.methods, *manifest.datasets, *(method.family for method in manifest.methods.values())]
    for name in study.labels:
        if name not in known and name not in study.method and name not in builtin_specs():
            raise unknown("method or data set to label, named", name, known)
    _check_distinct("methods", {name: method.label for name, method in manifest.methods.items()})
    _check_distinct("data sets", {name: dataset.label for name, dataset in manifest.datasets.items()})


def _check_distinct(kind: str, labels: Mapping[str, str | None]) -> None:
    for shown, count in Counter(label or name for name, label in labels.items()).items():
        if count > 1:
            raise InputError(f"{count} {kind} would be shown as {shown}. Label them apart.")
