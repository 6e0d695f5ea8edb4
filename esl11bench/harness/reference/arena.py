"""What a study on TabArena's board needs: its sets, as far as they can be had, and the published scores."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from rich.console import Console

from esl11bench.errors import InputError
from esl11bench.harness.console import say
from esl11bench.harness.data.catalogue import DataFolder
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.tabarena.published import read_scores
from esl11bench.harness.data.tabarena.sets import ARENA_SETS, Absent, ArenaLoader, find_arena_set
from esl11bench.harness.results.manifest import Board, BoardEntry
from esl11bench.harness.study.spec import Protocol, Source, Study

_ANCHOR = "RandomForest (default)"


def check_study(study: Study) -> None:
    """Refuse what would place a method by other scores than those that the published entries have."""
    cure = "For another protocol, compare the sets' files with `esl11bench compare`."
    if study.protocol.model_copy(update={"train_sizes": []}) != Protocol(kind="fixed"):
        raise InputError(f"TabArena's entries were scored on its first split, so the splits cannot change. {cure}")
    if set(study.features) != {"all"}:
        raise InputError(f"TabArena's entries were given all the features, so --features does not apply. {cure}")
    if not study.datasets:
        raise InputError("The study has no data sets. Name some with --datasets, or under `datasets`.")
    for source in study.datasets:
        if source.path:
            raise InputError(f"TabArena's entries have no score on {source.path}. Use `esl11bench compare` for it.")
        find_arena_set(source.name or "")


def read_board(folder: DataFolder) -> Board:
    entries = {}
    for name, rows in read_scores(folder).set_index("dataset").groupby("entry"):
        entries[str(name)] = BoardEntry(
            tuning=rows["tuning"].iloc[0],
            is_pretrained=rows["is_pretrained"].iloc[0],
            errors=rows["error"].dropna().to_dict(),
            seconds=rows["seconds"].dropna().round(3).to_dict(),
        )
    halves = {name: str(member.half) for name, member in ARENA_SETS.items()}
    return Board(title="TabArena", anchor=_ANCHOR, halves=halves, entries=entries)


def load_sets(sources: Sequence[Source], folder: DataFolder, console: Console) -> tuple[list[Dataset], list[str]]:
    """Those of the sets that can be had, and notes on why the others cannot."""
    loader = ArenaLoader(folder, partial(say, console))
    datasets, absent = [], defaultdict(list)
    for member in (find_arena_set(source.name or "") for source in sources):
        try:
            datasets.append(loader.load(member))
        except Absent as cause:
            absent[str(cause)].append(member.name)
    notes = [
        f"Left out, as they are not in the data folder and {cause}: {', '.join(names)}."
        for cause, names in absent.items()
    ]
    if sources and not datasets:
        raise InputError(f"None of these sets of TabArena is in {loader.home}, and {' or '.join(absent)}.")
    if sources:
        for line in f"Read {len(datasets)} of the {len(sources)} sets.", *notes:
            say(console, line)
    return datasets, notes
