"""What a method is called decides none of its random numbers, and no part of its key varies by chance."""

import cloudpickle
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from esl11bench.harness.study.keys import pickle_digest
from tests.evaluation.inline import compare


class Guesser:
    """It draws from NumPy's global generator."""

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.random.randint(2, size=len(X))  # noqa: NPY002


def test_one_estimator_under_two_names_predicts_the_same_but_each_split_and_seed_draws_anew():
    X, y = np.random.default_rng(0).normal(size=(80, 4)), np.arange(80) % 2
    halves = [(np.arange(40), np.arange(40, 80))] * 2
    for estimator in RandomForestClassifier(3), Guesser():
        drawn = set()
        for seed in 0, 1:
            predictions = compare(X, y, estimators={"a": estimator, "b": estimator}, cv=halves, seed=seed).predictions
            predicted = predictions.groupby(["method", "split"]).predicted.agg(tuple)
            assert predicted["a"].tolist() == predicted["b"].tolist()
            drawn |= set(predicted)
        assert len(drawn) == 4


def test_a_class_that_is_defined_again_has_the_same_digest_unless_its_settings_differ():
    def digest(checksum):
        class Model:
            pass

        model = Model()
        model.checksum = checksum
        return pickle_digest(cloudpickle.dumps(model))

    assert digest("4" * 32) == digest("4" * 32) != digest("4" * 31 + "a")
