"""scikit-learn may change its private names in any release, so the package uses none."""

import ast
from pathlib import Path

from sklearn.base import BaseEstimator

PACKAGE = Path(__file__).parents[1] / "esl11bench"


def is_private(name):
    return name.startswith("_") and not name.endswith("_")  # unlike Python's and IPython's hooks


INHERITED = {name for name in dir(BaseEstimator) if is_private(name)} | {"_parameter_constraints", "_estimator_type"}


def private_names(source):
    """Those that are imported, reached through the module, or used as an estimator's attribute."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        paths = []
        if isinstance(node, ast.Import):
            paths = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            paths = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute):
            paths = [ast.unparse(node)]
        found |= {path for path in paths if path.startswith("sklearn.") and any(map(is_private, path.split(".")))}
        words = (getattr(node, field, None) for field in ("attr", "id", "name", "value"))
        found |= {word for word in words if isinstance(word, str) and word in INHERITED}
    return found


def test_the_package_uses_no_private_name_of_scikit_learn():
    found = {path.relative_to(PACKAGE): private_names(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}
    assert {path: names for path, names in found.items() if names} == {}


def test_each_way_to_reach_one_is_noticed():
    for source in (
        "import sklearn.utils._tags",
        "from sklearn.utils._param_validation import Interval",
        "from sklearn.utils.validation import _check_y",
        "sklearn.base._fit_context",
        "self._validate_params()",
        "hasattr(model, '_parameter_constraints')",
    ):
        assert private_names(source), source
    assert not private_names("from sklearn.utils import Tags\nsklearn.__version__\nself._own()")
