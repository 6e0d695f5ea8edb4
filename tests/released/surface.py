"""What a program that follows the manual can see, and the small models that commit 970b5dd pickled."""

import inspect
import warnings
from importlib import import_module

import numpy as np
import typer
from scipy import sparse

import esl11bench as eb
from esl11bench import network as nets
from esl11bench.cli.app import app

PREDICTING_METHODS = "predict", "predict_proba", "predict_interval", "transform"


def locate(address):
    module, _, name = address.partition(":")
    return getattr(import_module(module), name)


def parameters(function):
    """Name, kind and default of each parameter."""
    return [
        [name, parameter.kind.name, None if parameter.default is parameter.empty else repr(parameter.default)]
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def own_members(kind):
    """The public methods and properties that this package, not scikit-learn, gives a class."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith("esl11bench")]
    return sorted({name for base in bases for name in vars(base) if not name.startswith(("_", "set_"))})


def describe(value):
    if not inspect.isclass(value):
        return {"parameters": parameters(value), "methods": {}, "attributes": []}
    members = {name: getattr(value, name) for name in own_members(value)}
    return {
        "parameters": [] if issubclass(value, Exception) else parameters(value),
        "methods": {name: parameters(member) for name, member in members.items() if inspect.isfunction(member)},
        "attributes": [name for name, member in members.items() if isinstance(member, property)],
    }


def commands(command=None, words=()):
    """The arguments and flags of each command."""
    command = command or typer.main.get_command(app)
    found = {" ".join(words): {"arguments": 0, "flags": []}}
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            found[" ".join(words)]["arguments"] += 1
        else:
            found[" ".join(words)]["flags"] += [*parameter.opts, *parameter.secondary_opts]
    for name, below in getattr(command, "commands", {}).items():
        found |= commands(below, (*words, name))
    return found


def small_data(kind):
    rng = np.random.default_rng(0)
    n_rows, n_columns = {"tall": (30, 4), "wide": (12, 20), "sparse": (40, 30), "images": (24, 16)}[kind]
    X = rng.exponential(size=(n_rows, n_columns))
    if kind == "sparse":
        X *= rng.random(X.shape) < 0.08
    score = X[:, ::2].sum(1) - X[:, 1::2].sum(1) + 0.1 * rng.normal(size=n_rows)
    return sparse.csr_array(X) if kind == "sparse" else X, score


def small_models():
    """By name: an estimator, the kind of data, and its number of classes, or 0 for a continuous target."""
    chains = {"n_warmup": 8, "n_draws": 8, "random_state": 0}
    epochs = {"max_epochs": 3, "random_state": 0}
    layers = [nets.SharedWeight(2, 3, padding=1), nets.MaxPool(2), nets.LocallyConnected(2, 2), nets.Dense(3)]
    images = nets.Network((4, 4), layers)
    online = eb.NeuralNetClassifier(network=images, batch_size=1, distortion=eb.Distortion(rotation=5), **epochs)
    return {
        "bayesian-classifier": (eb.BayesianNetClassifier((3, 2), **chains), "tall", 3),
        "bayesian-classifier-wide": (eb.BayesianNetClassifier(2, **chains), "wide", 2),
        "bayesian-classifier-sparse-ard": (eb.BayesianNetClassifier(2, ard=True, **chains), "sparse", 2),
        "bayesian-classifier-images": (eb.BayesianNetClassifier(network=images, **chains), "images", 3),
        "bayesian-regressor": (eb.BayesianNetRegressor(3, **chains), "tall", 0),
        "neural-classifier": (eb.NeuralNetClassifier(3, n_starts=2, combine="average", **epochs), "tall", 2),
        "neural-classifier-images": (online, "images", 3),
        "neural-regressor": (eb.NeuralNetRegressor(3, solver="lbfgs", **epochs), "sparse", 0),
        "bagged": (eb.BaggedNetClassifier(3, n_estimators=2, **epochs), "tall", 3),
        "boosted": (eb.BoostedNetClassifier(2, n_estimators=3, **epochs), "tall", 2),
        "pursuit": (eb.ProjectionPursuitRegressor(2, random_state=0), "tall", 0),
        "screen": (eb.UnivariateScreen(2), "tall", 2),
        "ard": (eb.ARDSelector(2, hidden_layer_sizes=2, **chains), "tall", 2),
        "deskewer": (eb.Deskewer(), "images", 2),
        "shrink": (locate("esl11bench.digits.parts:Shrink")(4, 2), "images", 2),
        "radial-basis": (locate("esl11bench.digits.parts:RadialBasis")(2, random_state=0), "tall", 2),
    }


def training_data(name):
    _, kind, n_classes = small_models()[name]
    X, score = small_data(kind)
    if not n_classes:
        return X, score
    return X, np.argsort(np.argsort(score)) * n_classes // len(score)


def fitted(name):
    with warnings.catch_warnings(action="ignore"):
        return small_models()[name][0].fit(*training_data(name))


def fitted_attributes(model):
    return [name for name in dir(model) if name.endswith("_") and name[0] != "_" and hasattr(model, name)]


def outputs(model, name):
    """What the model says of rows that it has not seen, and its fitted attributes that are arrays."""
    X = training_data(name)[0][:6] * 1.25
    if not sparse.issparse(X):
        X = X[:, ::-1]
    said = {method: getattr(model, method)(X) for method in PREDICTING_METHODS if hasattr(model, method)}
    for attribute in "relevances_", "feature_importances_", "scores_", "directions_", "loss_curve_":
        if hasattr(model, attribute):
            said[attribute] = getattr(model, attribute)
    return {key: np.asarray(values, float).tolist() for key, values in said.items()}
