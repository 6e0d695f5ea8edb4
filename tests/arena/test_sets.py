"""TabArena's sets and scores, from a folder and from OpenML. The only server is one that these tests start."""

import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest

from esl11bench import InputError, load_dataset
from esl11bench.harness.console import plain_console
from esl11bench.harness.data.catalogue import CATALOGUE, DataFolder
from esl11bench.harness.data.tabarena import sets
from esl11bench.harness.data.tabarena.published import SCORE_FILES, read_scores
from esl11bench.harness.data.tabarena.sets import ARENA_SETS
from esl11bench.harness.reference.arena import load_sets
from esl11bench.harness.reference.dividing import read_preset
from esl11bench.harness.study.spec import Source

TASK = """<oml:task xmlns:oml="http://openml.org/openml"><oml:task_id>{n}</oml:task_id>
<oml:task_type_id>{kind}</oml:task_type_id><oml:task_type>Supervised</oml:task_type>
<oml:input name="source_data"><oml:data_set><oml:data_set_id>{n}</oml:data_set_id>
<oml:target_feature>y</oml:target_feature></oml:data_set></oml:input>
<oml:input name="estimation_procedure"><oml:estimation_procedure><oml:type>crossvalidation</oml:type>
<oml:data_splits_url>{root}/splits-{n}.arff</oml:data_splits_url>
<oml:parameter name="number_repeats">2</oml:parameter><oml:parameter name="number_folds">3</oml:parameter>
</oml:estimation_procedure></oml:input></oml:task>"""
DESCRIPTION = """<oml:data_set_description xmlns:oml="http://openml.org/openml"><oml:id>{n}</oml:id>
<oml:name>toy</oml:name><oml:version>1</oml:version><oml:description>Toy</oml:description><oml:format>ARFF</oml:format>
<oml:url>{root}/data-{n}.arff</oml:url><oml:md5_checksum>{md5}</oml:md5_checksum>{more}</oml:data_set_description>"""
FEATURES = """<oml:data_features xmlns:oml="http://openml.org/openml"><oml:feature><oml:index>0</oml:index>
<oml:name>y</oml:name><oml:data_type>nominal</oml:data_type><oml:nominal_value>a</oml:nominal_value></oml:feature>
</oml:data_features>"""


class Handler(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.requests.append(self.path)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It serves the files in its `folder`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("ESL11BENCH_OFFLINE")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "served")) as server:
        server.requests, server.folder, server.root = [], tmp_path / "served", f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def openml(server, tmp_path, monkeypatch):
    """The real package, with the test's server and cache."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("OPENML_CACHE_DIR", str(tmp_path / "openml"))
    package = pytest.importorskip("openml")
    monkeypatch.setattr(package.config, "server", f"{server.root}/api/v1/xml")
    monkeypatch.setattr(package.config, "connection_n_retries", 1)
    package.config.set_root_cache_directory(tmp_path / "openml")
    return package


def as_arff(table):
    lines = ["@relation toy"]
    for name, column in table.items():
        levels = column.cat.categories[::-1] if column.dtype == "category" else None
        lines.append(f"@attribute {name} " + ("numeric" if levels is None else f"{{{','.join(levels)}}}"))
    return "\n".join([*lines, "@data", table.to_csv(header=False, index=False, na_rep="?")])


def publish(server, toys, name, more=""):
    """Offer a toy set as OpenML would, with two repeats of three folds."""
    n, root = ARENA_SETS[name].openml_task, server.root
    arff = as_arff(pd.read_parquet(toys / "tabarena" / f"{name}.parquet"))
    splits = [
        f"{'TEST' if (row + repeat) % 3 == fold else 'TRAIN'},{row},{repeat},{fold}"
        for repeat in (1, 0)
        for fold in (2, 0, 1)
        for row in reversed(range(90))
    ]
    head = ["@relation splits", "@attribute type {TRAIN,TEST}"]
    head += [f"@attribute {column} numeric" for column in ("rowid", "repeat", "fold")]
    md5 = hashlib.md5(arff.encode()).hexdigest()
    files = {
        f"api/v1/xml/task/{n}": TASK.format(n=n, root=root, kind=2 if ARENA_SETS[name].kind == "regression" else 1),
        f"api/v1/xml/data/{n}": DESCRIPTION.format(n=n, root=root, md5=md5, more=more),
        f"api/v1/xml/data/features/{n}": FEATURES,
        f"data-{n}.arff": arff,
        f"splits-{n}.arff": "\n".join([*head, "@data", *splits]),
    }
    for path, text in files.items():
        (server.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (server.folder / path).write_text(text)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.X, second.X)
    assert first.task == second.task and first.y.dtype == second.y.dtype and np.array_equal(first.y, second.y)
    assert all(map(np.array_equal, first.fixed_splits[0], second.fixed_splits[0]))


def loaded(names, folder):
    datasets, notes = load_sets(
        [Source(name=name) for name in names], DataFolder.choose(folder), plain_console(quiet=True)
    )
    return [data.name for data in datasets], notes


def test_the_preset_lists_all_51_sets_and_those_without_a_known_split_alternate_by_size():
    assert [source.name for source in read_preset("tabarena").datasets] == list(ARENA_SETS)
    others = sorted((member for member in ARENA_SETS.values() if not member.split_digest), key=lambda one: one.rows)
    assert len(ARENA_SETS) == 51 and [member.half for member in others] == (["development", "test"] * 6)[:11]


def test_a_set_keeps_every_row_and_its_columns_kinds(toys):
    data = load_dataset("TabArena/Toy-Two", toys)
    [(train, test)] = data.fixed_splits
    assert test.tolist() == list(range(0, 90, 3)) and sorted([*train, *test]) == list(range(90))
    assert data.X.dtypes.astype(str).to_dict() == {"x": "float64", "count": "float64", "code": "category"}
    assert data.X["code"].cat.categories.tolist() == ["10", "2", "nan", "rare"] and data.X["code"].isna().sum() == 2


@pytest.mark.parametrize("name", ["toy-two", "toy-three", "toy-amount"])
def test_openml_gives_the_same_set_as_a_folder_and_then_needs_no_server(toys, server, openml, tmp_path, name):
    publish(server, toys, name)
    assert_same(load_dataset(f"tabarena/{name}", tmp_path), load_dataset(f"tabarena/{name}", toys))
    server.requests.clear()
    assert_same(load_dataset(f"tabarena/{name}", tmp_path), load_dataset(f"tabarena/{name}", toys))
    assert not server.requests


def test_so_does_a_parquet_file_in_openmls_cache(toys, server, openml, tmp_path):
    publish(server, toys, "toy-two", f"<oml:parquet_url>{server.root}/bucket/dataset_1.pq</oml:parquet_url>")
    table = pd.read_parquet(toys / "tabarena" / "toy-two.parquet").astype({"count": "uint8"})
    cached = tmp_path / openml.config.get_cache_directory() / "datasets" / "1"
    cached.mkdir(parents=True)
    table.assign(code=table["code"].cat.as_ordered()).to_parquet(cached / "dataset_1.pq")
    assert_same(load_dataset("tabarena/toy-two", tmp_path), load_dataset("tabarena/toy-two", toys))
    assert "/data-1.arff" not in server.requests


def test_a_set_that_openml_lacks_is_left_out_and_the_next_is_still_fetched(toys, server, openml, tmp_path):
    publish(server, toys, "toy-amount")
    names, [note] = loaded(["toy-two", "toy-amount"], tmp_path)
    assert names == ["toy-amount"] and "OpenML failed" in note and note.endswith("toy-two.")


def test_a_server_that_hangs_up_is_asked_once(toys, server, openml, monkeypatch):
    monkeypatch.setattr(Handler, "handle", lambda self: self.server.requests.append("connection"))
    for name in "toy-three", "toy-amount":
        (toys / "tabarena" / f"{name}.parquet").unlink()
    names, [note] = loaded(["toy-three", "toy-two", "toy-amount"], toys)
    assert names == ["toy-two"] and note.endswith("cannot be reached: toy-three, toy-amount.")
    assert server.requests == ["connection"]


def test_without_the_extra_the_error_names_it(toys, tmp_path, monkeypatch):
    monkeypatch.delenv("ESL11BENCH_OFFLINE")
    monkeypatch.setattr(sets, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"None of these sets.*pip install '\.\[openml\]'"):
        loaded(["toy-two"], tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table[1:], "89 rows and 3 inputs, not 90 and 3"),
        (lambda table: table.drop(columns="y"), "lacks the target"),
        (lambda table: table.assign(y=np.arange(90) % 3), "has 3 classes"),
        (lambda table: table.assign(y=table["y"].where(table.index > 0)), "targets are missing"),
    ],
)
def test_another_table_under_a_sets_name_is_refused(toys, change, cause):
    path = toys / "tabarena" / "toy-two.parquet"
    change(pd.read_parquet(path)).to_parquet(path)
    with pytest.raises(InputError, match=cause):
        load_dataset("tabarena/toy-two", toys)


@pytest.mark.parametrize("rows", [range(1, 90, 3), range(61, 91), [0] * 30, ["row"], []])
def test_another_split_is_refused(toys, monkeypatch, rows):
    monkeypatch.setattr(ARENA_SETS["toy-two"], "split_digest", sets.split_digest(np.arange(0, 90, 3)))
    load_dataset("tabarena/toy-two", toys)
    (toys / "tabarena" / "splits" / "toy-two.txt").write_text("\n".join(map(str, rows)))
    with pytest.raises(InputError, match="test rows"):
        load_dataset("tabarena/toy-two", toys)


def test_scores_that_the_folder_lacks_are_downloaded_and_checked(data_dir, server, tmp_path, monkeypatch):
    server.folder.symlink_to(data_dir / "tabarena" / "published")
    monkeypatch.setattr(DataFolder, "cache", lambda: DataFolder(tmp_path / "cache", is_cache=True))
    for name in SCORE_FILES:
        monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], addresses=[f"{server.root}/"]))
    pd.testing.assert_frame_equal(read_scores(DataFolder.choose(tmp_path)), read_scores(DataFolder.choose(data_dir)))
    assert len(server.requests) == 9
    (tmp_path / "cache" / "tabarena" / "published" / "TabM.parquet").write_text("cut")
    with pytest.raises(InputError, match="truncated or altered"):
        read_scores(DataFolder.choose(tmp_path / "cache"))


def test_the_listing_and_the_scores_are_those_of_the_data_folders_own_tables(data_dir):
    home = data_dir / "tabarena"
    ours = pd.DataFrame([member.model_dump() for member in ARENA_SETS.values()]).set_index("name")
    for file, columns in (
        ("all-tasks.csv", ["openml_task", "kind", "rows", "inputs"]),
        ("index.csv", ["target", "half"]),
    ):
        theirs = pd.read_csv(home / file, index_col="name").rename(columns={"task": "kind"})
        assert ours.loc[theirs.index, columns].equals(theirs[columns])
    scores = read_scores(DataFolder.choose(data_dir)).set_index(["entry", "dataset"]).sort_index()
    expected = pd.read_csv(home / "scores.csv", index_col=["entry", "dataset"]).sort_index()
    assert scores.index.equals(expected.index) and scores["is_pretrained"].tolist() == expected["pretrained"].tolist()
    assert scores["error"].tolist() == pytest.approx(expected["error"].tolist(), rel=1e-12)
