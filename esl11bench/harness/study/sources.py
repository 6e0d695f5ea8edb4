"""Loading the data sets that a study names."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from esl11bench.harness.console import say
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.tables.options import ReadOptions
from esl11bench.harness.data.tables.table import read_table
from esl11bench.harness.study.spec import Reading, Source, as_text


def short_name(path: Path) -> str:
    uncompressed = re.sub(r"(?i)\.(gz|bz2|xz|zip)$", "", path.name)
    return as_text(Path(uncompressed).stem or path.name)


def _names_of(path: Path) -> tuple[str, str, str]:
    return short_name(path), as_text(path.name), as_text(path.as_posix())


def source_names(sources: Sequence[Source]) -> list[str]:
    """Files go by their stems, or by as much more as tells them apart."""
    unnamed = [source.path for source in sources if source.path and not source.name]
    uses = Counter(form for path in unnamed for form in enumerate(_names_of(path)))
    names = []
    for source in sources:
        if source.name:
            names.append(source.name)
            continue
        forms = _names_of(source.path or Path())
        unique = [name for length, name in enumerate(forms) if uses[length, name] == 1]
        names.append(unique[0] if unique else forms[-1])
    return names


def read_options(reading: Reading) -> ReadOptions:
    return ReadOptions(**reading.model_dump(include=set(Reading.model_fields)))


def load_sources(
    sources: Sequence[Source], folder: Path, data_dir: Path | None, seed: int, console: Console
) -> list[Dataset]:
    """Read each data set, and print what was understood of it. Relative paths start from `folder`."""
    datasets = []
    for name, source in zip(source_names(sources), sources, strict=True):
        if source.path is None:
            from esl11bench.harness.data.load import load_dataset  # which imports scikit-learn

            data = load_dataset(name, data_dir, seed=seed)
            account = [f"{data.name}: {len(data.y):,} rows, {data.X.shape[1]:,} input columns"]
            account += [f"  {note}" for note in data.notes]
        else:
            test = None if source.test is None else folder / source.test.expanduser()
            data, account = read_table(name, folder / source.path.expanduser(), read_options(source), test)
        say(console, "\n".join(account))
        datasets.append(data)
    return datasets
