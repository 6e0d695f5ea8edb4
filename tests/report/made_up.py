"""Stored studies whose every prediction is known, made without fitting anything."""

import re
from xml.etree import ElementTree

import numpy as np

from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.results.manifest import MANIFEST, DatasetInfo, Entry, Manifest, MethodInfo, ProtocolInfo
from esl11bench.harness.results.records import Cell, Identity, Ingredients, Targets
from esl11bench.harness.results.store import digest, open_store
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.metrics import Predictions
from esl11bench.harness.stats.predictive import with_gaussian

N_ROWS = 200
CLASSES = np.arange(N_ROWS) % 2


def study_of(names, methods, predict, *, y=CLASSES, folds=1, sizes=(), data="", seed=0, weights=None, **facts):
    """`predict(identity, rows)` gives a cell's predictions, or the status of its failure."""
    is_regression = y.dtype.kind == "f"
    manifest = Manifest(
        version="0",
        task="regression" if is_regression else "classification",
        metric="mse" if is_regression else "error",
        protocol=ProtocolInfo(folds=folds),
        seed=seed,
        methods={name: MethodInfo(family=name) for name in methods},
    )
    records = {}
    tested = np.array_split(np.random.default_rng(seed).permutation(len(y)), folds)
    for name in names:
        file = f"datasets/{digest([name, data])}.npz"
        records[file] = Targets(y, weights=weights)
        manifest.datasets[name] = DatasetInfo(
            file=file,
            digest=digest([name, data]),
            n_rows=len(y),
            n_columns=3,
            classes=[] if is_regression else ["no", "yes"],
            protocol="folds" if folds > 1 else "fixed",
            n_splits=folds,
            split_digests=[digest(np.sort(rows)) for rows in tested],
        )
        for identity in (Identity(name, "all", m, s, n) for m in methods for s in range(folds) for n in (None, *sizes)):
            rows = np.sort(tested[identity.split])
            outcome = predict(identity, rows)
            usual = {"machine": "cpu, host a", "fit_seconds": 1.0, "cpu_seconds": 1.0}
            own = {key: value(identity) if callable(value) else value for key, value in facts.items()}
            cell = Cell(**usual | own, identity=identity, n_test=len(rows))
            cell.n_train = identity.train_size or len(y) - len(rows) or len(y)
            if isinstance(outcome, str):
                cell.status = outcome
            else:
                cell.keep_predictions(rows, outcome)
                cell.ingredients = Ingredients(settings=digest(outcome.predicted), libraries=cell.libraries)
            manifest.cells.append(Entry(identity, f"cells/{digest([identity, data])}.npz"))
            records[manifest.cells[-1].file] = cell
    return StoredStudy(manifest, records)


def with_mistakes(mistakes, names=None, **options):
    """From {method: how many of the first rows it gets wrong on each set}, where text is a failure's status."""
    names = names or [f"set{n}" for n in range(len(next(iter(mistakes.values()))))]

    def predict(identity, rows):
        count = mistakes[identity.method][names.index(identity.dataset)]
        if isinstance(count, str):
            return count
        predicted = CLASSES[rows] ^ (rows < count + (0 if identity.train_size is None else 1000 // identity.train_size))
        chances = np.where(predicted == 1, 0.6 + rows / 1000, 0.4 - rows / 1000)
        return Predictions(CLASSES[rows], predicted, None, np.c_[1 - chances, chances])

    return study_of(names, list(mistakes), predict, **options)


def with_noise(spreads, n_sets=1, **options):
    """From {method: (the spread of its errors, the spread that it claims or None)}."""
    y = np.random.default_rng(0).normal(size=N_ROWS)

    def predict(identity, rows):
        true, claimed = spreads[identity.method]
        noise = np.random.default_rng(int(digest(identity), 16)).normal(size=len(rows))
        predictions = Predictions(y[rows], y[rows] + true * noise)
        return predictions if claimed is None else with_gaussian(predictions, np.full(len(rows), claimed))

    return study_of([f"set{n}" for n in range(n_sets)], list(spreads), predict, y=y, **options)


def changed(study, **changes):
    return StoredStudy(study.manifest.model_copy(update=changes), study.records)


def only(exhibit, study):
    """The one table or figure that a function of the report makes for this study."""
    [made] = exhibit(Findings(study))
    return made


def read_off(picture):
    """Each method's seconds and score, as a reader takes them from the SVG of a figure against time, by its ticks."""
    svg = ElementTree.fromstring(picture.files()["svg"])
    ticks = [text for text in svg.findall("{*}text") if re.fullmatch(r"[\d.]+", text.text)]
    across = [(float(tick.get("x")), np.log(float(tick.text))) for tick in ticks if tick.get("text-anchor") == "middle"]
    up = [(float(tick.get("y")) - 2.34, float(tick.text)) for tick in ticks if tick.get("text-anchor") == "end"]
    log_seconds, score = (np.polynomial.Polynomial.fit(*np.transpose(axis), 1) for axis in (across, up))
    markers = [shape for shape in svg.findall("{*}polygon") if re.fullmatch(r"method-\d+-all", shape.get("id", ""))]
    found = []
    for marker in sorted(markers, key=lambda shape: shape.get("id")):
        corners = np.array([corner.split(",") for corner in marker.get("points").split()], float)
        x, y = (corners.min(0) + corners.max(0)) / 2
        found.append([np.exp(log_seconds(x)), score(y)])
    return np.array(found)


def saved(study, folder):
    with open_store(folder) as store:
        for file, record in study.records.items():
            store.write(file, record.to_bytes())
        store.write(MANIFEST, study.manifest.to_bytes())
    return folder
