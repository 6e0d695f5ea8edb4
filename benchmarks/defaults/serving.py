"""The time to predict one row from a thinned model, beside scikit-learn's logistic regression on the same row.

python -m benchmarks.defaults.serving    # rewrites the table in docs/estimators.md
"""

import timeit
from collections.abc import Callable

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.manual import ROOT, markdown_table, measured_here, write_table
from esl11bench import BayesianNetClassifier

_DRAWS = 50


def _milliseconds(predict: Callable[[object], object], row: object) -> float:
    return min(timeit.repeat(lambda: predict(row), number=100, repeat=10)) * 10


def main() -> None:
    measured = measured_here()
    frame, y = load_breast_cancer(return_X_y=True, as_frame=True)
    rows = []
    for form, X in ("An array", frame.to_numpy()), ("A DataFrame", frame):
        ours = BayesianNetClassifier(random_state=0).fit(X, y).thin(_DRAWS)
        peer = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
        rows.append([form, *(f"{_milliseconds(model.predict_proba, X[:1]):.1f} ms" for model in (ours, peer))])
    table = markdown_table(["The row is", f"The net, with {_DRAWS} draws", "Logistic regression"], rows)
    print(table)
    write_table(ROOT / "docs" / "estimators.md", "serving", f"{table}\n\n{measured}.")


if __name__ == "__main__":
    main()
