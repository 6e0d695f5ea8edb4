"""The models, study file and results that commit 7007bd7 stored, in `7007bd7/`.

`python -m tests.released.record_format_2 FOLDER`, with that commit on the path, made them. They are never made again.
"""

import json
import pickle
import sys
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import esl11bench as eb
from esl11bench import network as nets

CHAINS = {"n_warmup": 10, "n_draws": 14, "random_state": 0}
EPOCHS = {"max_epochs": 3, "random_state": 0}
N_NEW_ROWS = 6
PREDICTING_METHODS = "predict", "predict_proba", "predict_interval", "decision_function", "transform", "novelty"
DRAWING_METHODS = "predict_draws", "predict_proba_draws"


def locate(address):
    module, _, name = address.partition(":")
    return getattr(import_module(f"esl11bench.{module}"), name)


def mixed_frame(rng, n_rows):
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "gappy": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "colour": rng.choice(np.array(["red", "Red", "blue", "NA", None], object), n_rows),
            "code": pd.Categorical(rng.choice([10, 20, 30], n_rows)),
            "digits": rng.choice(["1", "2.5", "4"], n_rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 400, n_rows), "D"),
            "day as text": rng.choice(["2021-01-05", "2021-02-11", "2021-03-20"], n_rows),
            "wait": pd.to_timedelta(rng.integers(0, 9000, n_rows), "s"),
            "flag": rng.random(n_rows) < 0.5,
            "serial": [f"s{number}" for number in range(n_rows)],
        }
    )
    return frame, frame["size"].to_numpy() + (frame.colour == "blue").to_numpy(float) + (frame.code == 20).to_numpy()


def inputs_and_score(kind):
    rng = np.random.default_rng(1)
    if kind == "frame":
        return mixed_frame(rng, 66)
    shapes = {"tall": (46, 4), "shaped": (206, 3), "wide": (22, 40), "sparse": (46, 30), "images": (36, 16)}
    X = rng.exponential(size=shapes[kind])
    if kind == "shaped":
        return X, 4 * (X[:, 0] > 1) + 2 * np.sin(3 * X[:, 1]) + 0.1 * rng.normal(size=len(X))
    if kind == "sparse":
        X *= rng.random(X.shape) < 0.08
    score = X[:, ::2].sum(1) - X[:, 1::2].sum(1) + 0.1 * rng.normal(size=len(X))
    return sparse.csr_array(X) if kind == "sparse" else X, score


def data(kind, n_classes):
    """The training inputs and targets, and then the new ones."""
    X, y = inputs_and_score(kind)
    if n_classes:
        y = np.argsort(np.argsort(y)) * n_classes // len(y)
    return X[N_NEW_ROWS:], y[N_NEW_ROWS:], X[:N_NEW_ROWS], y[:N_NEW_ROWS]


def models():
    """By name: an estimator, the kind of data, and its number of classes, or 0 for a continuous target."""
    classifier, regressor = eb.BayesianNetClassifier, eb.BayesianNetRegressor
    images = nets.Network((4, 4), [nets.SharedWeight(2, 3, padding=1), nets.MaxPool(2), nets.Dense(3)])
    smooth = eb.NetPrior(steps=None, curves=None, outputs=eb.GroupPrior(scale=3, shape=100))
    searched = GridSearchCV(regressor(2, **CHAINS), {"prior": [smooth, "classic"]}, cv=2)
    distorted = eb.NeuralNetClassifier(network=images, distortion=eb.Distortion(rotation=5), **EPOCHS)
    return {
        "classifier-frame": (classifier((3, 2), **CHAINS), "frame", 3),
        "classifier-shaped": (classifier(3, **CHAINS), "shaped", 2),
        "classifier-wide": (classifier(2, **CHAINS), "wide", 3),
        "classifier-sparse": (classifier(2, **CHAINS), "sparse", 2),
        "classifier-images": (classifier(network=images, **CHAINS), "images", 3),
        "classifier-classic": (classifier(2, prior="classic", **CHAINS), "frame", 2),
        "classifier-classic-ard": (classifier(2, prior="classic", ard=True, **CHAINS), "tall", 2),
        "classifier-thinned": (classifier(3, **CHAINS), "frame", 2),
        "regressor-frame": (regressor(3, **CHAINS), "frame", 0),
        "regressor-shaped": (regressor((3, 2), **CHAINS), "shaped", 0),
        "regressor-wide": (regressor(2, **CHAINS), "wide", 0),
        "regressor-gaussian": (regressor(2, noise="gaussian", **CHAINS), "tall", 0),
        "regressor-student": (regressor(2, noise="student", **CHAINS), "tall", 0),
        "regressor-varying": (regressor(2, noise="varying", **CHAINS), "tall", 0),
        "regressor-classic": (regressor(2, prior="classic", **CHAINS), "tall", 0),
        "regressor-own-prior": (regressor(2, prior=smooth, **CHAINS), "tall", 0),
        "regressor-thinned": (regressor(3, **CHAINS), "shaped", 0),
        "regressor-searched": (searched, "tall", 0),
        "neural-classifier": (distorted, "images", 3),
        "neural-regressor": (eb.NeuralNetRegressor(3, **EPOCHS), "sparse", 0),
        "bagged": (eb.BaggedNetClassifier(3, n_estimators=2, **EPOCHS), "tall", 3),
        "boosted": (eb.BoostedNetClassifier(2, n_estimators=3, **EPOCHS), "tall", 2),
        "pursuit": (eb.ProjectionPursuitRegressor(2, random_state=0), "tall", 0),
        "components": (make_pipeline(eb.UnivariateScreen(9), eb.PrincipalComponents(2)), "wide", 2),
        "ard": (eb.ARDSelector(2, hidden_layer_sizes=2, **CHAINS), "tall", 2),
        "diffusion": (eb.DiffusionTreeClassifier(random_state=0), "tall", 2),
        "logistic": (locate("rivals.linear:Logistic")(), "tall", 2),
        "gaussian-process": (locate("rivals.gaussian_process:GaussianProcessRegressor")(), "tall", 0),
        "neighbours": (locate("rivals.neighbours:NeighboursClassifier")(), "tall", 2),
        "kernel-machine": (locate("digits.machines.kernel:KernelMachine")(), "images", 3),
    }


def outputs(model, X, y):
    """What the model says of new rows."""
    said = {name: getattr(model, name)(X) for name in PREDICTING_METHODS if hasattr(model, name)}
    said |= {name: getattr(model, name)(X)[:, -1] for name in DRAWING_METHODS if hasattr(model, name)}
    if hasattr(model, "log_predictive_density"):
        said["log_predictive_density"] = model.log_predictive_density(X, y)
    if hasattr(model, "relevances_"):
        said["relevances_"] = model.relevances_
    return {name: np.asarray(values, float).tolist() for name, values in said.items()}


def record(folder):
    (folder / "pickles").mkdir(parents=True, exist_ok=True)
    lines = []
    for name, (model, kind, n_classes) in models().items():
        X, y, new_X, new_y = data(kind, n_classes)
        with warnings.catch_warnings(action="ignore"):
            model.fit(X, y)
        if name.endswith("thinned"):
            model = model.thin(8)
        (folder / "pickles" / f"{name}.pickle").write_bytes(pickle.dumps(model))
        facts = {"data": kind, "n_classes": n_classes, "outputs": outputs(model, new_X, new_y)}
        lines.append(f"{json.dumps(name)}: {json.dumps(facts)}")
    (folder / "models.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    unfitted = [eb.BayesianNetRegressor(prior=eb.NetPrior(ridge=False, calibrated=False)), eb.Distortion(rotation=5)]
    (folder / "unfitted.pickle").write_bytes(pickle.dumps(unfitted))


if __name__ == "__main__":
    record(Path(sys.argv[1]))
