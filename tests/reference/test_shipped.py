"""The scores that ship with the package are those that today's code gives.

When one of these fails, rewrite the method's cells: `python -m benchmarks.reference SUITE --methods NAME --again`.
"""

import pytest

from esl11bench import load_dataset, run_study
from esl11bench.harness.data.catalogue import SUITE_SETS
from esl11bench.harness.data.suites import SUITES, suite_names
from esl11bench.harness.evaluation.cell import perform
from esl11bench.harness.reference.dividing import SHIPPING_PRESETS, preset_method, read_preset
from esl11bench.harness.reference.shipped import Shipped, conditions, recipe
from esl11bench.harness.stats.metrics import METRICS
from esl11bench.harness.study.plan import make_plan
from esl11bench.harness.study.splits import seed_from

SHIPPED = {suite: Shipped.read(suite) for suite in SHIPPING_PRESETS}
CHEAPEST = {
    "tabular": "blood-transfusion-service-center",
    "wide": "lung_small",
    "uci-regression": "yacht",
    "tabarena": "diabetes",
}
QUICK = {
    "tabular": ["catboost", "boosted-trees", "logistic", "svm", "nearest-neighbours", "deep-ensemble", "bayesian-net"],
    "wide": ["gaussian-process"],
    "uci-regression": ["logistic", "gaussian-process"],
    "tabarena": ["bayesian-net"],
}


def refits():
    for suite, name in CHEAPEST.items():
        for method in SHIPPED[suite].about.methods:
            marks = [] if method in QUICK[suite] else [pytest.mark.long]
            yield pytest.param(suite, name, method, marks=marks, id=f"{suite}-{method}")


@pytest.mark.parametrize("suite", SHIPPING_PRESETS)
def test_the_preset_lists_the_suite_and_has_the_settings_that_were_shipped(suite):
    preset = read_preset(suite)
    assert preset.suite == suite
    if suite in SUITES:
        assert [source.name for source in preset.datasets] == suite_names(suite)
    for name, made in SHIPPED[suite].about.methods.items():
        assert made.recipe == recipe(preset_method(suite, name), preset.tuning), name
        assert made.conditions in ("", conditions(preset)), name


@pytest.mark.parametrize(("suite", "name", "method"), list(refits()))
def test_a_refitted_cell_agrees(data_dir, monkeypatch, suite, name, method):
    if method.startswith("catboost"):
        pytest.importorskip("catboost")
    shipped, preset = SHIPPED[suite], read_preset(suite)
    data = load_dataset(name if suite in SUITES else f"{suite}/{name}", data_dir)
    plan = make_plan(preset, [data], [preset_method(suite, method)])
    info, task = plan.manifest.datasets[name], plan.jobs[0].task
    assert info.split_digests == shipped.about.datasets[name].split_digests
    if shipped.about.methods[method].seeded_by_name:
        monkeypatch.setattr(type(task), "seed", seed_from(preset.seed, "all", method, 0))
    predictions = perform(task, plan.datasets[name]).predictions(plan.dataset_records[info.file], task.labels)
    # A net's training amplifies the rounding of another processor.
    is_net = "net" in method or method in ("deep-ensemble", "stack")
    expected = shipped.cells[task.identity].scores[preset.metric]
    assert METRICS[preset.metric](predictions) == pytest.approx(expected, rel=0.05 if is_net else 0.001)


@pytest.mark.parametrize("suite", SUITES)
def test_every_method_is_ranked_from_the_reference_alone_with_no_data(suite, tmp_path):
    scores = run_study(suite, data_dir=tmp_path, verbose=False).scores
    assert set(scores["source"]) == {"reference"}
    assert set(scores["method"]) == set(read_preset(suite).methods)
    n_splits = {name: SUITE_SETS[name].splits for name in suite_names(suite)}
    for method, rows in scores.groupby("method"):
        assert rows["dataset"].value_counts().to_dict() == n_splits, method
    finished = scores[scores["status"] == "ok"]
    assert (finished[read_preset(suite).metric] >= 0).all() and (finished["cpu_seconds"] > 0).all()
