"""An error names the option that caused it, and blames a study file only for its own faults."""

import pytest
from sklearn.naive_bayes import GaussianNB

from esl11bench import InputError
from tests.evaluation.inline import compare, run_study
from tests.project import small_table


@pytest.mark.parametrize(
    ("options", "option"),
    [
        ({"settings": {"tuning": {"folds": 0}}, "seed": 1}, "--set"),
        ({"settings": {"tunning": {}}}, "--set"),
        ({"settings": {"protocol": {"splits": 2}}, "train_sizes": [50]}, "--set"),
        ({"settings": {"datasets": ["nothing"]}}, "--set"),
        ({"settings": {"method": {"random-forest": {"params": {"n_estimators": -1}}}}}, "--set"),
        ({"settings": {"selection": {"screened": {"k": -4}}}}, "--set"),
        ({"settings": {"seed": 1}, "seed": -1}, "--seed"),
        ({"datasets": "hypercube,nothing"}, "--datasets"),
        ({"half": "first"}, "--half"),
        ({"methods": "logistic,nothing"}, "--methods"),
        ({"methods": "least-squares"}, "--methods"),
        ({"estimators": "absent_module:Model"}, "--estimator"),
        ({"features": "best"}, "--features"),
        ({"inputs": "list"}, "--inputs"),
        ({"metric": "No such"}, "--metric"),
        ({"metric": "mse"}, "--metric"),
        ({"train_sizes": "1"}, "--train-sizes"),
        ({"labels": {"nothing": "Nothing"}}, "--label"),
    ],
)
def test_a_fault_of_an_option_is_not_blamed_on_the_preset(options, option):
    with pytest.raises(InputError, match=f"^In the option {option}[: ]") as caught:
        run_study("quick", dry_run=True, **options)
    assert "quick.toml" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "option"),
    [
        ({"folds": 1}, "--folds"),
        ({"holdout": 2}, "--holdout"),
        ({"repeats": 0}, "--repeats"),
        ({"task": "ranking"}, "--task"),
        ({"groups": "no such"}, "--group"),
        ({"target": "y", "drop": "nothing"}, "--drop"),
    ],
)
def test_compare_names_the_option_too(options, option):
    with pytest.raises(InputError, match=f"^In the option {option}: "):
        compare(small_table(), estimators=GaussianNB, **options)


def test_a_file_and_an_option_are_each_blamed_for_their_own_fault_and_an_option_may_mend_the_file(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text('datasets = ["hypercube"]\nseed = -1')
    with pytest.raises(InputError, match=r"study\.toml: seed: .*; In the option --set.*tuning\.folds"):
        run_study(path, settings={"tuning": {"folds": 0}})
    assert run_study(path, seed=3, dry_run=True).study.manifest.seed == 3
