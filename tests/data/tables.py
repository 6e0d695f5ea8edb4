"""Reading a table from text or bytes, as if from a file."""

import io
import tempfile
from pathlib import Path

from esl11bench.harness.data.tables.options import ReadOptions
from esl11bench.harness.data.tables.table import read_table


def read(content, test=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "table"), Path(folder, "test")
        for path, data in zip(paths, (content, test or ""), strict=True):
            path.write_bytes(data.encode() if isinstance(data, str) else data)
        return read_table("table", paths[0], ReadOptions(**options), test and paths[1])


def saved(write):
    write(content := io.BytesIO())
    return content.getvalue()
