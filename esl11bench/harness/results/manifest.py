"""`study.json`: what a study asked for, and the files that hold its records."""

import json
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from esl11bench.errors import InputError
from esl11bench.harness.results.archive import jsonable
from esl11bench.harness.results.records import Cell, Identity
from esl11bench.migrations.results import FORMAT_VERSION, migrate

MANIFEST = "study.json"
SCRATCH = ".esl11bench"
_PRODUCT = "esl11bench"

# The folder may be a stranger's, and these two become paths.
RecordFile = Annotated[str, StringConstraints(pattern=r"^(cells|selections|datasets)/[0-9a-f-]+\.npz$")]
FeatureSet = Annotated[str, StringConstraints(pattern=r"^(all|screened|ard|pca)$")]
# The selections that make each feature set, in order. ARD cuts the screened columns.
SELECTION_STEPS = {"all": [], "screened": ["screened"], "ard": ["screened", "ard"], "pca": ["pca"]}


class ProtocolInfo(BaseModel):
    kind: str = "auto"
    folds: int = 5
    repeats: int = 1
    holdout: float | None = None
    inputs: str = "matrix"
    train_sizes: list[int] = []
    split_copies: bool = False  # whether copies of a row may fall on both sides of a split


class TuningInfo(BaseModel):
    candidates: int = 8
    folds: int = 3
    enough_rows: int = 2000


class Conditions(BaseModel):
    """What one run held the same for all its methods."""

    seed: int
    threads: int
    tuning: TuningInfo
    tuned_for: str  # a metric
    methods: list[str]


class Commit(BaseModel):
    """The state of the git repository that held the user's code when a study was run."""

    hash: str
    time: int  # of committing, in seconds from 1970
    n_ancestors: int  # orders the commits that were made in one second
    is_dirty: bool  # the code had changes that were not committed

    def __str__(self) -> str:
        return self.hash[:7] + ("+" if self.is_dirty else "")


class Recipe(BaseModel):
    """How `refit` makes a method again. Nothing else uses it, so opening results runs none of it."""

    table: dict[str, object] | None = None  # as in a study file; None if the method held an object that JSON cannot
    is_builtin: bool = False
    selection: dict[str, object] = {}  # the study's table of that name
    folders: list[str] = []  # where the user's modules were


class DataOrigin(BaseModel):
    """How `refit` finds a data set again. One that was given in memory has only its `reading`."""

    reading: dict[str, object] = {}  # the options that say how to read a table
    files: list[str] = []  # that of the rows, and any of test rows
    is_in_catalogue: bool = False
    data_dir: str | None = None


class MethodInfo(BaseModel):
    family: str  # a sweep makes several methods of one family
    label: str | None = None  # shown in place of its name
    swept: dict[str, object] = {}
    estimator: str | None = None
    params: dict[str, object] = {}
    before: list[dict[str, object]] = []
    search: dict[str, object] = {}
    staged: str | None = None
    budget: str = ""  # its own tuning budget in words, where the study's does not apply
    is_own: bool = False  # the user's, rather than one that ships with the package
    recipe: Recipe | None = None


class DatasetInfo(BaseModel):
    file: RecordFile | None = None  # of its `Targets`; a report from the reference alone has none
    label: str | None = None  # shown in place of its name
    digest: str  # of inputs, targets, groups and weights
    n_rows: int
    n_columns: int
    classes: list[bool | int | float | str] = []
    protocol: str  # fixed, folds, holdout, time, given or cv
    splitting: str = ""  # in words, such as "5 forward splits in order of day", where the protocol does not say it
    n_splits: int = Field(ge=1, le=1_000_000)
    split_digests: list[str] = []  # of each split's training and test rows
    weights: str | None = None  # the name of the column
    notes: list[str] = []
    scorer_fingerprints: dict[str, str] = {}  # of each scorer of the user's own: its value on made-up predictions
    skipped: dict[str, str] = {}  # by method, why it does not apply here
    origin: DataOrigin | None = None

    @property
    def task(self) -> str:
        return "classification" if self.classes else "regression"


class PublishedRank(BaseModel):
    rank: float
    minutes: float
    se: float


class PublishedScore(BaseModel):
    value: float
    se: float | None = None


class Published(BaseModel):
    source: str = ""
    ranks: dict[str, dict[str, PublishedRank]] = {}  # by features, then method
    errors: dict[str, dict[str, float]] = {}  # per cent, by data set, then method
    scores: dict[str, dict[str, dict[str, PublishedScore]]] = {}  # by metric, then data set, then published method
    splits: dict[str, int] = {}  # by data set, over how many of its standard splits the figures are means


class BoardEntry(BaseModel):
    tuning: str  # such as "default" or "tuned + ensemble"
    is_pretrained: bool
    errors: dict[str, float]  # by data set; it lacks those on which the entry has no result
    seconds: dict[str, float]  # to train and predict, on its authors' machines


class Board(BaseModel):
    """A public leaderboard's published scores, kept so that a later report needs no download."""

    title: str
    anchor: str  # the entry that is rated 1000, and whose error stands in for any missing one
    halves: dict[str, str]  # of each of the board's sets
    entries: dict[str, BoardEntry]


class Reference(BaseModel):
    """Scores that shipped with the package. Each cell has its `identity`; one that was run here replaces it."""

    version: str
    processor: str
    made: str = ""  # the date
    calibration_seconds: float | None = None  # the processor time of a fixed small fit, there
    local_calibration_seconds: float | None = None  # and on the machine of this run
    cells: list[Cell] = []

    @property
    def time_scale(self) -> float | None:
        """What the reference's times are multiplied by to stand beside this run's."""
        if self.calibration_seconds and self.local_calibration_seconds:
            return self.local_calibration_seconds / self.calibration_seconds
        return None


class Entry(NamedTuple):
    identity: Identity
    file: RecordFile


class Manifest(BaseModel):
    name: str = "study"
    description: str = ""
    notes: list[str] = []
    version: str
    seed: int = 0
    threads: int = 1
    rope: float | None = None
    task: Literal["classification", "regression", "mixed"]
    metric: str
    greater_is_better: dict[str, bool] = {}  # for each scorer of the user's own, whose values are in `Cell.scores`
    protocol: ProtocolInfo = ProtocolInfo()
    tuning: TuningInfo = TuningInfo()
    published: Published = Published()
    board: Board | None = None
    features: list[FeatureSet] = Field(default=["all"], min_length=1)
    pca_sees_test_rows: bool = False
    methods: dict[str, MethodInfo]  # those of the reference too
    datasets: dict[str, DatasetInfo] = {}
    selections: list[Entry] = []
    cells: list[Entry] = []
    reference: Reference | None = None
    tuned_for: str | None = None  # the metric of the run, where a report has since changed `metric`
    focus: str | None = None  # the method that the report sets against each rival
    sources: list[str] = []  # the folders from which `report --out` made this one
    merged_conditions: list[Conditions] = []
    commit: Commit | None = None

    @property
    def conditions(self) -> list[Conditions]:
        """Those of each run that went into this study: one, unless it is a merge."""
        aim = self.tuned_for or self.metric
        own = Conditions(
            seed=self.seed, threads=self.threads, tuning=self.tuning, tuned_for=aim, methods=[*self.methods]
        )
        return [run for run in self.merged_conditions if self.methods.keys() & set(run.methods)] or [own]

    def splitting(self, dataset: str) -> str:
        """How a data set was split, in words."""
        about, protocol = self.datasets[dataset], self.protocol
        if about.splitting:
            return about.splitting
        if about.protocol == "fixed":
            return "a fixed split" if about.n_splits == 1 else f"{about.n_splits} draws or starts with fixed test rows"
        stratified = "stratified " if self.task == "classification" else ""
        if about.protocol == "folds":
            once = f"{protocol.folds} {stratified}folds"
        elif about.protocol == "holdout" and protocol.holdout:
            once = f"a {stratified}holdout of {protocol.holdout:.0%}"
        else:
            return f"{about.n_splits} splits"
        return once if protocol.repeats == 1 else f"{once}, repeated {protocol.repeats} times"

    def to_bytes(self) -> bytes:
        head = {"product": _PRODUCT, "format_version": FORMAT_VERSION}
        return json.dumps(head | self.model_dump(exclude_none=True, warnings=False), default=jsonable).encode()


def parse_manifest(content: bytes, origin: Path) -> Manifest | None:
    """None unless it is ours and intact. An older format is migrated, and a newer one refused."""
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict) or fields.get("product") != _PRODUCT:
        return None
    version = fields.get("format_version")
    if not isinstance(version, int) or version < 1:
        return None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{origin} is in results format {version}, which is newer than the format {FORMAT_VERSION} "
            "that this esl11bench reads. Upgrade esl11bench."
        )
    try:
        return Manifest.model_validate(migrate(fields, version))
    except (ValidationError, KeyError, TypeError, IndexError):
        return None


def find_manifest(folder: Path) -> Manifest | None:
    try:
        return parse_manifest((folder / MANIFEST).read_bytes(), folder)
    except OSError:
        return None


def read_manifest(folder: Path) -> Manifest:
    if manifest := find_manifest(folder):
        return manifest
    if (folder / SCRATCH).is_dir():
        raise InputError(f"{folder / MANIFEST} is missing or damaged. Run the study again; its cells are kept.")
    raise InputError(f"{folder} is not a results folder: it has no intact {MANIFEST} from esl11bench")
