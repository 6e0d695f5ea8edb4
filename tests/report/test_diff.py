"""What `diff` counts as a regression, and how often it is wrong."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_1samp

from benchmarks import regressions as simulation
from esl11bench import InputError, diff
from esl11bench.harness.report.diff import compare_studies
from esl11bench.harness.report.regressions import Levels, Rise, rose_overall
from esl11bench.harness.results.records import Ingredients
from esl11bench.harness.results.study import StoredStudy
from tests.report.made_up import changed, saved, with_mistakes, with_noise


def pair(a=20, b=20, **options):
    return with_mistakes({"a": [a], "b": [b]}, **options)


def shipped(a):
    return StoredStudy(pair(a, folds=10).as_reference(), {})


def with_version(version):
    study = pair(22)
    for cell in study.cells.values():
        cell.ingredients = Ingredients(libraries={"numpy": version})
    return study


def ten(mistakes=(40,) * 10, **options):
    return with_mistakes({"a": mistakes}, **options)


def overconfident(chances):
    return chances**40 / (chances**40).sum(axis=1, keepdims=True)


def reworked(study, change):
    for cell in study.cells.values():
        cell.probabilities = change(cell.probabilities)
    return study


PREDICTING = {"predict_cpu_seconds": 0.1, "predict_seconds": 0.1}
ZEN_3 = "AMD EPYC (family 25 model 1), 2 cores, host a"
ZEN_4 = "AMD EPYC (family 25 model 17), 2 cores, host b"


@pytest.mark.parametrize(
    ("old", "new", "is_regression", "phrase"),
    [
        (pair(), pair(), False, "2 cells compared. No regression"),
        (with_version("1"), with_version("2"), False, "numpy: 1 -> 2"),
        (pair(), pair(22, cpu_seconds=1.3), False, "No regression"),
        (pair(), pair(40), True, "Worse:\n  set0 / all / a"),
        (pair(folds=2), pair(40, folds=2, seed=1), True, "Worse:"),
        (pair(), pair(2), False, "Better:"),
        (changed(pair(), metric="accuracy"), pair(40), True, "Worse:"),
        (shipped(20), pair(60, folds=10), True, "Worse:"),
        (pair(), pair(cpu_seconds=3), True, "Slower:"),
        (pair(), pair(fit_seconds=3), False, "2 cells compared. No regression"),
        (pair(), pair(cpu_seconds=3, machine="other, host b"), False, "another processor"),
        (pair(machine=ZEN_3), pair(cpu_seconds=3, machine=ZEN_4), False, "another processor"),
        (pair(machine=ZEN_4), pair(cpu_seconds=3, machine=ZEN_4), True, "Slower:"),
        (pair(machine="AMD EPYC, 2 cores, host a"), pair(cpu_seconds=3, machine=ZEN_4), True, "Slower:"),
        (pair(cpu_seconds=None), pair(cpu_seconds=3), True, "Slower:"),
        (pair(cpu_seconds=None), pair(fit_seconds=3), False, "may have been busy"),
        (pair(cpu_seconds=None), pair(cpu_seconds=None, fit_seconds=3), False, "may have been busy"),
        (pair(predict_cpu_seconds=0.01), pair(predict_cpu_seconds=0.4), True, "to predict"),
        (pair(predict_cpu_seconds=0.01), pair(predict_cpu_seconds=0.1), False, "No regression"),
        (pair(predict_seconds=0.01), pair(predict_cpu_seconds=0.4), True, "to predict"),
        (pair(**PREDICTING), pair(**PREDICTING | {"predict_seconds": 2}), False, "may have been busy"),
        (pair(peak_mb=140), pair(peak_mb=520), True, "Larger:\n  set0 / all / a: peak memory 140 MB -> 520 MB"),
        (pair(peak_mb=520), pair(peak_mb=140), False, "Smaller:"),
        (pair(peak_mb=140), pair(peak_mb=180), False, "No regression"),
        (pair(peak_mb=1000), pair(peak_mb=1100), False, "No regression"),
        (pair(), pair(peak_mb=520), False, "No regression"),
        (pair(folds=2, peak_mb=140), pair(folds=2, peak_mb=lambda cell: [520, 140][cell.split]), False, "No reg"),
        (pair(folds=5), pair(folds=5, cpu_seconds=lambda cell: 4 if cell.split else 1), True, "Slower:"),
        (pair(folds=5), pair(folds=5, cpu_seconds=lambda cell: 1 if cell.split else 4), False, "No regression"),
        (pair(folds=5), pair(folds=5, cpu_seconds=lambda cell: 1 if cell.split else 40), True, "Slower:"),
        (ten(cpu_seconds=0.125), ten(cpu_seconds=0.3), True, "Slower:\n  All data sets / all / a: 1.25 s -> 3.00 s"),
        (ten(), ten([42] * 9 + [40]), True, "error rate is worse on 9 of the 9 sets where it moved"),
        (ten([42] * 9 + [40]), ten(), False, "error rate is better on 9"),
        (ten(), ten([42, 38] * 5), False, "No regression"),
        (ten(), ten([41, 41] + [40] * 8), False, "No regression"),
        (ten(), ten([140, 0] + [40] * 8), True, "Worse:\n  set0"),
        (pair(), reworked(pair(), overconfident), True, "log loss"),
        (pair(), reworked(pair(), lambda chances: None), True, "no longer gives a log loss"),
        (pair(), reworked(pair(), lambda chances: chances + 1e-9), False, "No regression"),
        (pair(), pair("error"), True, "Failed:"),
        (pair("error"), pair(), False, "Mended:"),
        (pair(), with_mistakes({"a": [20]}), True, "Vanished:\n  set0 / all / b"),
    ],
)
def test_diff(old, new, is_regression, phrase):
    changes = compare_studies(old, new, 1.5)
    assert changes.is_regression == is_regression and phrase in str(changes), str(changes)


def test_the_test_over_data_sets_is_scipys_t_test():
    sizes, errors = np.array([0.3, 0.1, -0.05, 0.2, 0.4]), np.array([0.1, 0.05, 0.1, 0.2, 0.1])
    p_value = ttest_1samp(sizes / errors, 0, alternative="greater").pvalue
    rises = [Rise(size, error, 99) for size, error in zip(sizes, errors, strict=True)]
    assert rose_overall(rises, Levels(p_value * 1.001, 0)) and not rose_overall(rises, Levels(p_value * 0.999, 0))


@settings(max_examples=15, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 90)), min_size=1, max_size=6))
def test_what_is_worse_one_way_is_better_the_other(counts):
    first, second = (with_mistakes({"a": side}) for side in zip(*counts, strict=True))
    assert len(compare_studies(first, second).found["Worse"]) == len(compare_studies(second, first).found["Better"])
    assert not compare_studies(first, first).is_regression


def test_a_predictive_distribution_that_became_too_narrow_is_worse():
    said = str(compare_studies(with_noise({"a": (1, 1)}), with_noise({"a": (1, 0.3)})))
    assert "negative log likelihood" in said and "coverage" in said and "squared error" not in said


def test_metrics_chooses_the_scores_that_are_tested(tmp_path):
    old, new = saved(pair(), tmp_path / "old"), saved(reworked(pair(), overconfident), tmp_path / "new")
    assert not diff(old, new, metrics="error, F1").is_regression
    assert diff(old, new, metrics=["error", "log_loss"]).is_regression
    for metrics, reason in ("log_lass", "The nearest: log_loss"), ("mse", "does not suit"), (",", "names no score"):
        with pytest.raises(InputError, match=reason):
            diff(old, new, metrics=metrics)


def test_the_summary_keeps_names_as_text(project):
    for folder, mistakes in ("old", 20), ("new", 60):
        saved(with_mistakes({"<b>|*": [mistakes]}), project.folder / folder)
    project.run("diff", "old", "new", "--metrics", "error", "--markdown", "summary.md", code=1)
    summary = (project.folder / "summary.md").read_text()
    assert summary.startswith("## 1 cell compared. There is a regression.")
    assert r"| set0 / all / &lt;b&gt;\|\* | Error rate, % | 10.00 | 30.00 |" in summary and "<b>" not in summary
    assert "--markdown: cannot write" in project.run("diff", "old", "new", "--markdown", "absent/summary.md", code=2)


def test_the_simulation_passes_honest_repeats_and_fails_a_loss():
    assert simulation.Scenario().failure_rate(10) <= 0.1
    assert simulation.ONE_POINT.failure_rate(10) >= 0.9


@pytest.mark.long
def test_the_rates_that_the_manual_promises():
    for honest in simulation.Scenario(), simulation.Scenario(n_sets=1), simulation.Scenario(is_regression=True):
        assert honest.failure_rate(400) <= 0.05
    assert replace(simulation.ONE_POINT, disagreement=0.04).failure_rate(400) >= 0.9
