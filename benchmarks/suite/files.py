"""Reading data, and writing a report."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file
from sklearn.naive_bayes import GaussianNB

from .common import SCALES, Timed, generated, on_any_commit


class InFolder(Timed):
    def make_folder(self) -> Path:
        self.scratch = tempfile.TemporaryDirectory()
        return Path(self.scratch.name)

    def teardown(self, *_: object) -> None:
        if hasattr(self, "scratch"):
            self.scratch.cleanup()


def _write_table(path: Path, X: np.ndarray, y: np.ndarray) -> None:
    frame = pd.DataFrame(X.round(2)).add_prefix("x").assign(y=y)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    elif path.suffix == ".parquet":
        frame.to_parquet(path, index=False)
    elif path.suffix == ".libsvm":
        dump_svmlight_file(np.where(X > 1, X, 0), y, str(path))
    elif path.suffix == ".arff":
        attributes = "".join(f"@attribute {name} real\n" for name in frame)
        path.write_text(f"@relation r\n{attributes}@data\n{frame.to_csv(index=False, header=False)}")
    else:
        raise ValueError(f"There is no writer for {path.suffix}")


class Tables(InFolder):
    """Of the shape of Spambase, or for xlsx, a tenth of it."""

    params = ["csv", "arff", "libsvm", "xlsx", "parquet"], SCALES
    param_names = "kind", "scale"

    @on_any_commit
    def setup(self, kind: str, scale: int) -> None:
        from esl11bench.harness.data.tables.options import ReadOptions
        from esl11bench.harness.data.tables.table import read_table

        n_rows = 460 if kind == "xlsx" else 4600
        path = self.make_folder() / f"table.{kind}"
        _write_table(path, *generated(n_rows * scale, 57))
        self.work = lambda: read_table("", path, ReadOptions())

    def time_read(self, *_: object) -> None:
        self.work()


class ChallengeFiles(InFolder):
    """Of the shapes of Arcene, Dexter and Dorothea."""

    params = ["non-sparse", "sparse-integer", "sparse-binary"], SCALES
    param_names = "kind", "scale"

    @on_any_commit
    def setup(self, kind: str, scale: int) -> None:
        from esl11bench.harness.data.nips import read_part

        n_rows, n_columns, gap, entry = {
            "non-sparse": (100, 10_000, 1, "1"),
            "sparse-integer": (300, 20_000, 200, "{}:1"),
            "sparse-binary": (800, 100_000, 110, "{}"),
        }[kind]
        n_rows *= scale
        entries = [entry.format(column) for column in range(1, n_columns + 1, gap)]
        counts = f"{n_rows}\t0\t{n_rows}\t{n_rows * len(entries)}"
        folder = self.make_folder()
        (folder / "set.param").write_text(f"Data type: {kind}\nNumber of features: {n_columns}\nTrain\t{counts}\n")
        (folder / "set_train.data").write_text((" ".join(entries) + "\n") * n_rows)
        (folder / "set_train.labels").write_text("1\n" * n_rows)
        self.work = lambda: read_part(folder, "set", "train")

    def time_read(self, *_: object) -> None:
        self.work()


class Report(InFolder):
    """Of five methods on five sets, with 2 or 20 splits: 50 or 500 cells."""

    params = SCALES
    param_names = ["scale"]
    repeat = 2

    @on_any_commit
    def setup(self, scale: int) -> None:
        from esl11bench import compare
        from esl11bench.cli.app import app

        folder = self.make_folder()
        sets = [generated(600, n_columns) for n_columns in range(3, 8)]
        models = {f"{smoothing:g}": GaussianNB(var_smoothing=smoothing) for smoothing in np.logspace(-2, 2, 5)}
        compare(sets, estimators=models, methods=[], folds=2, repeats=scale, out=folder, jobs=1, verbose=False)
        self.work = lambda: app(["report", str(folder)], standalone_mode=False)

    def time_report(self, _: int) -> None:
        self.work()
