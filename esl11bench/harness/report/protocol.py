"""A study's protocol and caveats, in words."""

from collections.abc import Iterable

from esl11bench.harness.report.text import DAGGER, DOUBLE_DAGGER, counted, listing, number, sentences
from esl11bench.harness.results.study import OK, StoredStudy, Summary
from esl11bench.harness.stats.metrics import Metric


def _tuning_text(study: StoredStudy, metric: Metric) -> str:
    methods, tuning = study.manifest.methods.values(), study.manifest.tuning
    if not any(about.search or about.staged for about in methods):
        return ""
    exception = ", unless the table of methods says otherwise" if any(about.budget for about in methods) else ""
    tuned_for = study.manifest.tuned_for or study.metric.name
    aim = f" They were tuned for {tuned_for}." if tuned_for != metric.name else ""
    return (
        f"Methods with a search space tried up to {counted(tuning.candidates, 'setting')} "
        f"in up to {tuning.folds} folds of the training rows{exception}.{aim}"
    )


def _test_rows_text(study: StoredStudy) -> str:
    if not study.manifest.pca_sees_test_rows:
        return ""
    return "The principal components saw the inputs of the test rows, though not their labels."


def protocol_text(study: StoredStudy, shown: Metric | None = None) -> str:
    """`shown` is given where a table shows another metric than the study's."""
    metric = shown or study.metric
    splittings = list(dict.fromkeys(map(study.manifest.splitting, study.datasets)))
    using = " or ".join(splittings) if len(splittings) <= 3 else "each set's own splits"
    if any(targets.groups is not None for targets in study.targets.values()):
        using += ", with groups kept whole"
    parts = [
        f"Scored by {metric.title} on {counted(len(study.datasets), 'data set')}, using {using} "
        f"(seed {study.manifest.seed})."
    ]
    if any(targets.weights is not None for targets in study.targets.values()):
        parts.append("Scores are weighted by the rows' weights.")
    parts += [_test_rows_text(study), _tuning_text(study, metric)]
    if study.n_missing:
        parts.append(
            f"The study is unfinished: {study.n_missing:,} cells are not run, and ranks leave out the sets that "
            "lack any."
        )
    return sentences(*parts)


def _reference_times_text(study: StoredStudy) -> str:
    reference = study.manifest.reference
    if reference is None or not study.reference_cells:
        return ""
    if not study.run_cells and " and " in reference.processor:
        return (
            f"They were measured on {reference.processor}, and put on one scale by a short calibration fit, "
            "so they are a rough guide."
        )
    if not study.run_cells:
        return f"They were measured on {reference.processor}."
    if reference.time_scale is None:
        return f"The reference's times are left out, as they come from another machine ({reference.processor})."
    return (
        f"The reference's times come from another machine ({reference.processor}) and are multiplied by "
        f"{number(reference.time_scale)}, the ratio of a short calibration fit here and there, "
        "so they are a rough guide."
    )


def time_text(study: StoredStudy) -> str:
    kind = "Processor seconds" if study.reference_cells else "Seconds"
    threads = counted(study.manifest.threads, "thread")
    parts = [f"{kind} cover tuning, fitting and predicting for one split on {threads}, without compilation."]
    if len(study.machines) > 1:
        parts.append(f"These times mix {len(study.machines)} different machines, so they are not comparable.")
    return sentences(*parts, _reference_times_text(study))


def reference_text(study: StoredStudy) -> str:
    reference = study.manifest.reference
    if reference is None or not study.reference_cells:
        return ""
    methods = list(dict.fromkeys(study.label(cell.method) for cell in study.reference_cells))
    whose = f"The scores of {listing(methods, 20)}" if study.run_cells else "All scores"
    when = f", on {reference.made}" if reference.made else ""
    return (
        f"{whose} are the reference that ships with the package, not fitted here: esl11bench {reference.version} "
        f"made them on {reference.processor}{when}."
    )


def caveats(study: StoredStudy) -> list[str]:
    notes = [reference_text(study), _test_rows_text(study), *study.manifest.notes]
    notes += [note for about in study.datasets.values() for note in about.notes]
    if len(study.machines) > 1:
        notes.append(f"Times come from {len(study.machines)} different machines: {listing(study.machines)}.")
    return [note for note in dict.fromkeys(notes) if note]


def has_failed(study: StoredStudy, summary: Summary) -> bool:
    return summary.state != OK and not study.has_no_say(summary)


def _footnotes(study: StoredStudy, summaries: Iterable[Summary]) -> dict[str, str]:
    found = {}
    for summary in summaries:
        if has_failed(study, summary):
            found["*"] = "Failed, timed out or gave no score on some set, and is ranked last there."
        if summary.sampler_in_doubt:
            found[DAGGER] = "A sampler was stuck or had not converged."
        if summary.ignored_weights:
            found[DOUBLE_DAGGER] = "Cannot take weights, so it was fitted without them."
    return dict(sorted(found.items()))


def marked(text: str, study: StoredStudy, summaries: Iterable[Summary]) -> str:
    """With the signs that `legend` explains."""
    return sentences(text, *_footnotes(study, summaries))


def legend(study: StoredStudy) -> str:
    return sentences(*(f"{sign} {meaning}" for sign, meaning in _footnotes(study, study.summaries.values()).items()))
