import pytest

from esl11bench import InputError
from esl11bench.harness.study.building import build
from esl11bench.harness.study.checking import check_method
from esl11bench.harness.study.methods import check_library, choose_methods
from esl11bench.harness.study.spec import PRESETS, builtin_specs, open_study, parse_assignments, read_study
from tests.study.studies import study_of


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_describes_methods_that_can_be_built(name):
    study, _ = read_study(name)
    task = "regression" if name in ("simulated", "ppr", "uci-regression") else "classification"
    methods = choose_methods(study, [], task)
    assert {method.family for method in methods} == set(study.methods) and study.description
    for method in methods:
        check_method(method, task)
    for errors in study.published.errors.values():
        assert set(errors) <= {*study.method, *builtin_specs()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("metrics = 'ber'", "no key 'metrics'.*metric"),
        ("protocol.folds = 1", "protocol.folds.*2"),
        ("tuning.candidate = 3", "tuning: .*candidates"),
        ("features = ['best']", "features.0"),
        ("methods = ['random-forrest']", "nearest: random-forest"),
        ("methods = ['projection-pursuit']", "is for regression"),
        ("method.a.like = 'b'\nmethod.b.like = 'a'", "leads back"),
        ("method.a.params.k = 1", "method.a needs"),
        ("method.random-forest.params.n_tres = 1", "no parameter 'n_tres'"),
        ("method.a.estimator = 'absent_module:Model'", "No module named 'absent_module'"),
        ("method.a.estimator = 'sklearn.svm:SVR'", "does not do classification"),
        ("method.a.estimator = 'sklearn.svm:SVX'", "nearest: .*SVC"),
        ("method.a.estimator = 'collections:Counter'", "has no `fit`"),
        ("method.random-forest.params.n_estimators = -1", "'n_estimators' parameter"),
        ("datasets = [", "line 1|end of document"),
        pytest.param("notes = " + "[" * 2000 + "]" * 2000, "nested over", id="2000 brackets"),
        pytest.param("method.a.params" + ".a" * 100 + " = 1", "nested over", id="100 tables"),
        ("datasets = [{ name = 'hypercube', time = 'day' }]", "`time` applies to a file"),
        ("protocol = { cv = 'a:b', repeats = 2 }", "repeats and holdout do not apply"),
        ("protocol = { kind = 'folds', holdout = 0.2 }", "not both"),
        ("protocol.splits = 2", "applies only"),
        ("protocol.train_sizes = [0.5]", "train_sizes.0"),
        ("method.random-forest.search.a = []", "search.a.*at least 1"),
        ("method.random-forest.search.a = 'sqrt'", "search.a.*list"),
        ("method.random-forest.search.a.uniform = [2, 1]", "must rise"),
        ("method.random-forest.search.a.uniform = [1, inf]", "finite"),
        ("method.random-forest.search.a.uniform = [1]", "two numbers"),
        ("method.random-forest.search.a.log_uniform = [0, 1]", "above zero"),
        ("method.random-forest.search.a.integer = [0.5, 2]", "whole numbers"),
        ("method.random-forest.search.a.normal = [0, 1]", "no kind of range 'normal'"),
        ("method.random-forest.search.n_estimators.integer = [0, 99]", "'n_estimators' parameter"),
        ("method.a = { estimator = 'a:b', needs = { module = 'absent', extra = 'x' } }", r"install .*\[x\]"),
    ],
)
def test_a_fault_names_its_key(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        for method in choose_methods(read_study(str(tmp_path / "study.toml"))[0], [], "classification")[::-1]:
            check_library(method)
            check_method(method, "classification")


def test_a_table_amends_a_built_in_method_and_set_amends_the_table():
    assigned = parse_assignments(["method.committee.params.n_starts=5", "methods=['Committee']"])
    study = study_of(open_study("mnist-full")[0].fields, assigned)
    assert build(choose_methods(study, [], "classification")[0], {}).n_starts == 5
    tables = {"random-forest": {"params": {"min_samples_leaf": 3}}}
    [method] = choose_methods(study_of({"methods": ["random-forest"], "method": tables}), [], "classification")
    assert list(method.spec.search) == ["max_features"] and method.spec.params["n_estimators"] == 500


def test_a_frame_goes_to_the_users_methods_alone():
    tables = {
        "own": {"estimator": "a:b"},
        "copy": {"like": "own"},
        "numbers": {"like": "own", "inputs": "matrix"},
        "forest": {"like": "random-forest"},
    }
    study = study_of({"inputs": "frame", "methods": ["random-forest", *tables], "method": tables})
    methods = choose_methods(study, [("given", "a:c")], "classification")
    assert [method.name for method in methods if method.spec.inputs == "frame"] == ["own", "copy", "given"]


def test_transformers_ahead_of_a_built_in_method_get_the_studys_form_of_inputs():
    tables = {"bayesian-net": {"before": [{"make": "sklearn.preprocessing:StandardScaler"}]}}
    for inputs, expected in ("matrix", None), ("frame", "frame"):
        study = study_of({"inputs": inputs, "methods": ["bayesian-net"], "method": tables})
        assert choose_methods(study, [], "classification")[0].spec.inputs == expected


def test_an_estimator_may_have_a_built_in_methods_name_and_its_own_search():
    study = study_of({"method": {"logistic": {"search": {"C": [1, 2]}}}})
    *defaults, own = choose_methods(study, [("logistic", "a:b")], "classification")
    assert len(defaults) == 5 and own.spec.estimator == "a:b" and own.spec.search == {"C": [1, 2]}
