"""What is stored of a cell, of a selection of features, and of a data set."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from esl11bench.harness.results.archive import DAMAGE, pack, unpack
from esl11bench.harness.stats.metrics import Predictions

Status = Literal["ok", "error", "timeout", "crashed"]


class Identity(NamedTuple):
    """Which cell. A selection has an empty `method`. Only a point of a learning curve has a `train_size`."""

    dataset: str
    features: str
    method: str
    split: int
    train_size: int | None = None

    def __str__(self) -> str:
        size = "" if self.train_size is None else f" / {self.train_size} rows"
        return f"{self.dataset} / {self.features} / {self.method or 'selection'} / split {self.split}{size}"


class Ingredients(BaseModel):
    """What decides whether a stored record is still right. The texts are digests."""

    data: str = ""
    split: str = ""
    seed: int = 0
    settings: str = ""
    tuning: str | None = None
    code: str = ""
    libraries: dict[str, str] = Field(default_factory=dict)  # versions
    selection: str | None = None  # the file of the selection whose columns it took


class Usage(BaseModel):
    """What the worker really imported and read."""

    modules: dict[str, str] = Field(default_factory=dict)  # digests, by name, of the user's and of ours
    places: dict[str, str] = Field(default_factory=dict)  # the files of the user's modules, if it read other files
    packages: dict[str, str] = Field(default_factory=dict)  # digests, by the name that was imported
    libraries: dict[str, str] = Field(default_factory=dict)  # versions of the distributions that those came from
    files: dict[str, str] = Field(default_factory=dict)  # digests, by path
    listings: dict[str, str] = Field(default_factory=dict)  # digests, by the folder's path
    variables: dict[str, str] = Field(default_factory=dict)  # digests, by name


class SamplerDiagnostics(BaseModel):
    """From an estimator's `diagnostics_`, whose other keys are ignored."""

    status: str
    acceptance: float | None
    divergences: int
    n_steps: float | None
    rhat: float | None
    ess: float | None
    rhat_log_likelihood: float | None
    mixed: bool | None = None
    exact: bool | None = None


class NetworkSummary(BaseModel):
    links: int
    weights: int
    shapes: list[list[int]]
    layers: list[tuple[str, int]]  # kind, and the size of its patch


class Outcome(BaseModel):
    """What cells and selections share. The worker, and then the coordinator, fill in what each knows."""

    model_config = ConfigDict(arbitrary_types_allowed=True)
    ARRAYS: ClassVar[tuple[str, ...]] = ()

    status: Status = "ok"
    message: str = ""
    traceback: str = ""
    warnings: list[str] = Field(default_factory=list)
    cpu_seconds: float | None = None  # over the same work as the wall-clock times
    machine: str = ""
    peak_mb: int | None = None
    used: Usage | None = None
    identity: Identity | None = None
    ingredients: Ingredients = Field(default_factory=Ingredients)
    n_train: int | None = None
    n_test: int | None = None
    version: str = ""
    finished: str = ""
    extras: dict[str, np.ndarray] = Field(default_factory=dict, exclude=True)  # what the study's `keep` asks for

    @classmethod
    def failure(cls, status: Status, message: str, traceback: str = "") -> Self:
        return cls(status=status, message=message, traceback=traceback)

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"

    @property
    def libraries(self) -> dict[str, str]:
        """Their versions."""
        return self.ingredients.libraries | (self.used.libraries if self.used else {})

    def to_bytes(self) -> bytes:
        facts = self.model_dump(warnings=False)
        facts["identity"] = self.identity._asdict() if self.identity else None
        arrays = {name: getattr(self, name) for name in self.ARRAYS if getattr(self, name) is not None}
        return pack(facts, arrays | self.extras)

    @classmethod
    def from_parts(cls, facts: dict[str, object], arrays: dict[str, np.ndarray]) -> Self:
        own = {name: values for name, values in arrays.items() if name in cls.ARRAYS}
        extras = {name: values for name, values in arrays.items() if name not in cls.ARRAYS}
        return cls.model_validate({**facts, **own, "extras": extras})

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if the file is absent or damaged."""
        try:
            return cls.from_parts(*unpack(path))
        except DAMAGE:
            return None


class Selection(Outcome):
    """The columns kept on one split. ARD also stores what it was offered, and each one's name and relevance.

    For `pca`, `components` has a row for each training row and then each test row, and `columns` counts its columns.
    """

    ARRAYS = ("columns", "offered", "relevances", "names", "components")

    seconds: float | None = None
    n_offered: int | None = None
    columns: np.ndarray | None = Field(default=None, exclude=True)
    offered: np.ndarray | None = Field(default=None, exclude=True)
    relevances: np.ndarray | None = Field(default=None, exclude=True)
    names: np.ndarray | None = Field(default=None, exclude=True)
    components: np.ndarray | None = Field(default=None, exclude=True)


_PREDICTED = "predicted", "balanced", "probabilities", "decisions", "log_density", "crps", "lower", "upper"


class Cell(Outcome):
    """One method on one split. A reference cell has `scores` and no arrays."""

    ARRAYS = ("rows", *_PREDICTED)

    source: Literal["run", "reference"] = "run"
    scores: dict[str, float] = Field(default_factory=dict)  # those that the arrays cannot give, by metric
    n_features: int | None = None
    tune_seconds: float | None = None
    fit_seconds: float | None = None
    predict_seconds: float | None = None
    predict_cpu_seconds: float | None = None  # the part of `cpu_seconds` that went on predicting
    settings: dict[str, object] = Field(default_factory=dict)  # chosen by tuning
    ignored_weights: bool = False  # the rows have weights, and the method cannot take them
    sampler: SamplerDiagnostics | None = None
    network: NetworkSummary | None = None
    rows: np.ndarray | None = Field(default=None, exclude=True)  # tested; the other arrays are as in `Predictions`
    predicted: np.ndarray | None = Field(default=None, exclude=True)
    balanced: np.ndarray | None = Field(default=None, exclude=True)
    probabilities: np.ndarray | None = Field(default=None, exclude=True)
    decisions: np.ndarray | None = Field(default=None, exclude=True)
    log_density: np.ndarray | None = Field(default=None, exclude=True)
    crps: np.ndarray | None = Field(default=None, exclude=True)
    lower: np.ndarray | None = Field(default=None, exclude=True)
    upper: np.ndarray | None = Field(default=None, exclude=True)

    @property
    def wall_seconds(self) -> float:
        times = [time for time in (self.tune_seconds, self.fit_seconds, self.predict_seconds) if time is not None]
        return sum(times) if times else np.nan

    def keep_predictions(self, rows: np.ndarray, predictions: Predictions) -> None:
        """The truth and the weights are left out, since the data set's record has them."""
        self.rows = rows.astype(np.int32)
        for name in _PREDICTED:
            setattr(self, name, getattr(predictions, name))

    def predictions(self, targets: "Targets", labels: np.ndarray | None) -> Predictions | None:
        if self.rows is None or self.predicted is None:
            return None
        weights = None if targets.weights is None else targets.weights[self.rows]
        arrays = {name: getattr(self, name) for name in _PREDICTED}
        return Predictions(targets.y[self.rows], **arrays, weights=weights, labels=labels)


@dataclass(frozen=True, eq=False)
class Targets:
    """All that is kept of a data set's rows. `y` holds class codes or numbers."""

    y: np.ndarray
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    index: pd.Index | None = None  # the rows' own labels in the user's frame
    is_probe: np.ndarray | None = None
    truth: dict[str, np.ndarray] = field(default_factory=dict)  # what is known of the generating process

    def to_bytes(self) -> bytes:
        known = {"y": self.y, "groups": self.groups, "weights": self.weights, "is_probe": self.is_probe} | self.truth
        arrays = {name: np.asarray(values) for name, values in known.items() if values is not None}
        levels = []
        for number in range(0 if self.index is None else self.index.nlevels):
            assert self.index is not None
            level, arrays[f"index_{number}"] = _IndexLevel.of(self.index.get_level_values(number))
            levels.append(level.model_dump())
        return pack({"status": "ok", "index": levels}, arrays)

    @classmethod
    def from_parts(cls, facts: dict[str, object], stored: dict[str, np.ndarray]) -> Self:
        arrays = dict(stored)
        described = _TargetFacts.model_validate(facts).index
        levels = [level.restore(arrays.pop(f"index_{number}")) for number, level in enumerate(described)]
        index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else next(iter(levels), None)
        y, groups, weights = arrays.pop("y"), arrays.pop("groups", None), arrays.pop("weights", None)
        return cls(y, groups, weights, index, arrays.pop("is_probe", None), arrays)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if the file is absent or damaged."""
        try:
            return cls.from_parts(*unpack(path))
        except DAMAGE:
            return None


class _IndexLevel(BaseModel):
    """With a plain array, one level of an index. Labels that NumPy could only pickle are kept as text."""

    name: str | None
    zone: str | None = None
    period: str | None = None

    @classmethod
    def of(cls, labels: pd.Index) -> tuple[Self, np.ndarray]:
        level = cls(name=None if labels.name is None else str(labels.name))
        if isinstance(labels, pd.DatetimeIndex) and labels.tz is not None:
            level.zone = str(labels.tz)
            labels = labels.tz_convert(None)
        elif isinstance(labels, pd.PeriodIndex):
            level.period = labels.freqstr
        values = pd.Index(labels.to_numpy()).infer_objects().to_numpy()
        return level, values.astype(str) if values.dtype == object else values

    def restore(self, values: np.ndarray) -> pd.Index:
        if self.period:
            return pd.PeriodIndex(values, freq=self.period, name=self.name)
        if self.zone:
            return pd.DatetimeIndex(values, name=self.name).tz_localize("UTC").tz_convert(self.zone)
        return pd.Index(values, name=self.name)


class _TargetFacts(BaseModel):
    index: list[_IndexLevel] = []


Record = Cell | Selection | Targets
