"""What a study file may say."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self, TypeAlias, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from esl11bench.errors import InputError, unknown
from esl11bench.harness.addresses import as_metric_name
from esl11bench.harness.results.manifest import PublishedRank
from esl11bench.harness.study.search import Choices, Values, first_choice
from esl11bench.migrations.study_files import with_todays_addresses

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
_LARGEST_FILE = 1 << 20
_DEEPEST_NESTING = 30


def _plain(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _metric_name(value: object) -> object:
    return as_metric_name(value) if isinstance(value, str) else value


def _rising(sizes: list[int]) -> list[int]:
    return sorted(set(sizes))


def _source(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


Settings: TypeAlias = dict[str, object]  # an estimator's parameters, or the keys of a table before they are checked
Plain = BeforeValidator(_plain)
Task = Annotated[Literal["classification", "regression"], Plain]
Inputs = Annotated[Literal["matrix", "frame"], Plain]
Column: TypeAlias = str | int
Label = Annotated[str, Field(min_length=1, max_length=200)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise unknown("key", str(key), cls.model_fields)
        return given


SomeSection = TypeVar("SomeSection", bound=Section)


class Reading(Section):
    """How to read a table, as `ReadOptions` describes."""

    target: Column | None = None
    group: Column | None = None
    time: Column | None = None
    split: Column | None = None
    weights: Column | None = None
    task: Task | None = None
    drop: list[Column] = []
    keep: list[Column] = []
    categorical: list[Column] = []
    numeric: list[Column] = []
    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    day_first: bool | None = None
    missing: list[str] = []
    sheet: str | None = None


class Source(Reading):
    """A data set: a name from the catalogue, or a file and how to read it."""

    name: str | None = None
    label: Label | None = None
    path: Path | None = None
    test: Path | None = None

    @model_validator(mode="after")
    def _name_or_path(self) -> Self:
        if self.path is not None:
            return self
        if self.name is None:
            raise ValueError("give a data set's `name`, or a file's `path`")
        reading = sorted(self.model_fields_set - {"name", "label"})
        if reading:
            raise ValueError(f"`{reading[0]}` applies to a file's `path`, not to the data set named {self.name}")
        return self


class Library(Section):
    """A module that may not be installed, and the extra of esl11bench that brings it."""

    module: str
    extra: str | None = None


class MethodSpec(Section):
    estimator: str | None = None
    like: str | None = None
    label: Label | None = None
    budget: str = ""  # in words, for a method that tunes itself
    needs: Library | None = None
    task: Task | None = None
    inputs: Inputs | None = None
    params: Settings = {}
    before: list[Settings] = []
    search: dict[str, Choices] = {}
    while_tuning: Settings = {}
    staged: str | None = None
    sweep: dict[str, Values] = {}
    regression: "MethodSpec | None" = None

    @property
    def is_tuned(self) -> bool:
        return bool(self.search or self.staged)

    def first_choices(self) -> Settings:
        """The first candidate of the search."""
        return {key: first_choice(choices) for key, choices in self.search.items()}


class Protocol(Section):
    kind: Annotated[Literal["auto", "fixed", "folds", "standard"], Plain] = "auto"
    folds: int = Field(default=5, ge=2, le=10_000)
    repeats: int = Field(default=1, ge=1, le=10_000)
    holdout: float | None = Field(default=None, gt=0, lt=1)
    splits: int | None = Field(default=None, ge=1)  # how many of the standard splits
    cv: object = Field(default=None, exclude=True)  # a splitter, a table that makes one, or (train, test) pairs
    split_copies: bool = False  # whether copies of a row may fall on both sides of a split
    train_sizes: Annotated[list[Annotated[int, Field(ge=2)]], Field(max_length=100), AfterValidator(_rising)] = []

    @model_validator(mode="after")
    def _one_way_to_split(self) -> Self:
        if self.holdout is not None and self.kind in ("folds", "standard"):
            raise ValueError("Choose folds or a holdout share, not both")
        if self.splits is not None and self.kind != "standard":
            raise ValueError('`splits` applies only where `kind` is "standard"')
        if self.kind == "standard" and self.repeats > 1:
            raise ValueError("Standard splits are each used once, so `repeats` does not apply")
        if self.cv is not None and (self.kind != "auto" or self.holdout is not None or self.repeats > 1):
            raise ValueError("`cv` makes the splits, so folds, repeats and holdout do not apply")
        return self


class Tuning(Section):
    candidates: int = Field(default=8, ge=1, le=10_000)
    folds: int = Field(default=3, ge=2, le=100)
    enough_rows: int = Field(default=2000, ge=1)


class Selection(Section):
    screened: Settings = {}
    ard: Settings = {}
    pca: Settings = {}
    pca_sees_test_rows: bool = False  # their inputs, never their labels


class PublishedScore(Section):
    log_likelihood: float
    log_likelihood_se: float
    rmse: float
    rmse_se: float


class Published(Section):
    source: str = ""
    ranks: dict[str, dict[str, PublishedRank]] = {}  # by features, then method
    errors: dict[str, dict[str, float]] = {}  # per cent, by data set, then method
    columns: dict[str, dict[str, PublishedScore]] = {}  # by title, then data set
    balanced_errors: dict[str, dict[str, float]] = {}  # per cent, by title, then data set
    splits: dict[str, int] = {}  # by data set, over how many of its standard splits the figures are means


class Study(Section):
    name: str = "study"
    description: str = ""
    notes: list[str] = []
    suite: str | None = None  # whose reference scores stand in for the built-in methods
    datasets: list[Annotated[Source, BeforeValidator(_source)]] = []
    features: list[Annotated[Literal["all", "screened", "ard", "pca"], Plain]] = Field(default=["all"], min_length=1)
    methods: list[str] | None = None
    metric: Annotated[str | None, BeforeValidator(_metric_name)] = None
    labels: dict[str, Label] = {}  # shown in place of the names of methods and data sets
    inputs: Inputs = "matrix"  # for the user's own methods
    rope: float | None = Field(default=None, ge=0)
    seed: int = Field(default=0, ge=0, lt=2**63)
    threads: int = Field(default=1, ge=1, le=1024)
    keep: list[Literal["epochs", "weights", "mistakes", "grid", "ridges"]] = []
    protocol: Protocol = Protocol()
    tuning: Tuning = Tuning()
    selection: Selection = Selection()
    method: dict[str, MethodSpec] = {}
    published: Published = Published()


@cache
def builtin_specs() -> dict[str, MethodSpec]:
    return Study.model_validate(tomllib.loads(Path(__file__).with_name("methods.toml").read_text("utf-8"))).method


def _check_depth(value: object, origin: str, depth: int = 0) -> None:
    if depth > _DEEPEST_NESTING:
        raise InputError(f"{origin}: tables and lists are nested over {_DEEPEST_NESTING} deep, the limit")
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _check_depth(item, origin, depth + 1)


class Layer(NamedTuple):
    """Some keys of a study, not yet checked, and what messages call the file or option that gave them."""

    origin: str
    fields: Settings


def checked(kind: type[SomeSection], *layers: Layer) -> SomeSection:
    """Merge the layers in order, and check them. An error names each faulty key, and the layer that made it so."""
    stages: list[Settings] = [{}]  # the keys before the first layer, and after each
    for origin, fields in layers:
        _check_depth(fields, origin)
        stages.append(merged(stages[-1], fields))
    faults = _faults(kind, stages[-1])
    if not faults:
        return kind.model_validate(stages[-1])
    earlier_faults = [_faults(kind, stage) for stage in stages[:-1]]
    messages = []
    for fault in faults:
        culprits = [layer for layer, before in zip(layers, earlier_faults, strict=True) if fault not in before]
        messages.append(f"{culprits[-1].origin}: {fault}")
    raise InputError("; ".join(messages))


def _faults(kind: type[Section], fields: Settings) -> list[str]:
    try:
        kind.model_validate(fields)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(str(part) for part in fault["loc"])
            message = fault["msg"].removeprefix("Value error, ")
            if fault["type"] != "value_error":
                message += f", not {fault['input']!r:.60}"
            faults.append(f"{key}: {message}" if key else message)
        return faults
    return []


def find_study(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    if preset := PRESETS.get(name.strip().lower()):
        return preset
    if name.lower().endswith(".toml"):
        raise InputError(f"There is no study file {name}")
    raise unknown("study", name, PRESETS)


def merged(base: Mapping[str, object], changes: Mapping[str, object]) -> Settings:
    """Tables merge key by key, but a range of a search replaces what was there."""
    result = dict(base)
    for key, value in changes.items():
        old = result.get(key)
        if not isinstance(value, Mapping) or not isinstance(old, Mapping):
            result[key] = value
        elif key == "search":
            result[key] = {**old, **value}
        else:
            result[key] = merged(old, value)
    return result


def _parse_toml(text: str, origin: str, advice: str = "") -> Settings:
    try:
        fields = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{origin}: {error}.{advice}") from None
    except RecursionError:
        raise InputError(f"{origin}: tables and lists are nested over {_DEEPEST_NESTING} deep, the limit") from None
    _check_depth(fields, origin)
    return fields


def parse_assignments(assignments: Sequence[str]) -> Settings:
    """Lines of TOML, such as `tuning.folds=5`."""
    fields: Settings = {}
    for line in assignments:
        parsed = _parse_toml(line, f"--set {line:.200}", ' Write KEY=VALUE as in TOML, with text in "quotes".')
        fields = merged(fields, parsed)
    return fields


def open_study(name: str) -> tuple[Layer, Path]:
    """The keys of a preset or a TOML file, and the folder from which its paths and estimators are found."""
    path = find_study(name)
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is over 1 MB, the limit for a study file. For a table, use `esl11bench compare`.")
    origin = f"{path} is not a study file, which is TOML in UTF-8"
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{origin}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    fields = {"name": as_text(path.stem)} | with_todays_addresses(_parse_toml(text, origin))
    return Layer(str(path), fields), Path() if path in PRESETS.values() else path.parent


def read_study(name: str) -> tuple[Study, Path]:
    """A preset or a TOML file, checked, and its folder."""
    layer, folder = open_study(name)
    return checked(Study, layer), folder


def as_text(file_name: str) -> str:
    """A name from the file system, with any byte that is not UTF-8 replaced."""
    return os.fsencode(file_name).decode(errors="replace")
