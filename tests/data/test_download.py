import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from esl11bench import InputError
from esl11bench.harness.data import download
from esl11bench.harness.data.catalogue import CATALOGUE, DataFolder, Entry

CONTENT = b"1 2 3 4 5 6"


def archive():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as packed:
        packed.writestr("TOY/toy.data", CONTENT)
    return content.getvalue()


class Handler(BaseHTTPRequestHandler):
    """Plays the server's faults, one for each request, and then behaves."""

    def do_GET(self):
        self.server.requests.append(self.path)
        body = {"/toy.data": CONTENT, "/other-name.txt": CONTENT, "/toy.zip": archive()}.get(self.path)
        fault = self.server.faults.pop(0) if body and self.server.faults else None
        if fault == "silence":
            return
        if body is None or fault == "busy":
            self.send_error(503 if body else 404)
            return
        if fault == "wrong":
            body = body.replace(CONTENT, CONTENT[::-1])
        self.send_response(200)
        if fault != "cut, unannounced":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:5] if fault in ("cut", "cut, unannounced") else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("ESL11BENCH_OFFLINE")
    monkeypatch.setattr(download, "PAUSES", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.faults, server.requests = [], []

        def offer(*paths):
            addresses = [f"http://127.0.0.1:{server.server_port}{path}" for path in paths]
            sha256 = {"toy.data": hashlib.sha256(CONTENT).hexdigest()}
            monkeypatch.setitem(CATALOGUE, "toy", Entry("", "", "", "", addresses, sha256, folder="suite"))

        server.offer = offer
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("path", ["/", "/toy.zip", "/other-name.txt"])
@pytest.mark.parametrize("fault", ["cut", "cut, unannounced", "wrong", "busy", "silence"])
def test_a_broken_download_is_tried_again(server, tmp_path, path, fault):
    server.offer(path)
    server.faults += [fault, fault]
    assert (DataFolder(tmp_path, is_cache=True).checked("toy") / "toy.data").read_bytes() == CONTENT
    assert len(server.requests) == 3


@pytest.mark.parametrize("fault", ["cut", "cut, unannounced", "wrong", "busy", "silence"])
def test_a_download_that_stays_broken_says_where_the_file_belongs_and_leaves_nothing(server, tmp_path, fault):
    server.offer("/")
    server.faults += [fault] * 10
    with pytest.raises(InputError, match="by hand") as caught:
        DataFolder(tmp_path, is_cache=True).checked("toy")
    assert str(tmp_path / "suite" / "toy.data") in str(caught.value)
    assert CATALOGUE["toy"].addresses[0] in str(caught.value)
    assert len(server.requests) == 3
    assert not list((tmp_path / "suite").iterdir())


def test_an_address_that_is_gone_gives_way_to_the_next_at_once(server, tmp_path):
    server.offer("/moved/", "/")
    DataFolder(tmp_path, is_cache=True).checked("toy")
    assert server.requests == ["/moved/toy.data", "/toy.data"]


@pytest.mark.parametrize(("path", "cause"), [("/moved/", "answered 404"), ("/toy.zip", "the archive lacks other.data")])
def test_a_file_that_the_server_lacks_is_named_with_the_cause(server, tmp_path, monkeypatch, path, cause):
    server.offer(path)
    monkeypatch.setitem(CATALOGUE, "toy", replace(CATALOGUE["toy"], sha256={"other.data": "0"}))
    with pytest.raises(InputError, match=f"{cause}.*by hand.*other.data"):
        DataFolder(tmp_path, is_cache=True).checked("toy")
    assert not list((tmp_path / "suite").iterdir())


@pytest.mark.parametrize(("home", "cause"), [(None, "no home folder"), ("file", "Not a directory")])
def test_with_nowhere_to_download_to_nothing_is_asked_of_the_server(server, tmp_path, monkeypatch, home, cause):
    server.offer("/")
    for name in "HOME", "XDG_CACHE_HOME", "ESL11BENCH_DATA":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    if home:
        (tmp_path / home).touch()
        monkeypatch.setenv("HOME", str(tmp_path / home))
    with pytest.raises(InputError, match=f"nowhere to download toy.*{cause}"):
        DataFolder.choose().checked("toy")
    assert not server.requests


def test_a_damaged_file_is_replaced_in_the_cache_but_never_in_a_named_folder(server, tmp_path):
    server.offer("/")
    cache, named = DataFolder(tmp_path, is_cache=True), DataFolder(tmp_path, is_cache=False)
    with pytest.raises(InputError, match=r"toy\.data is missing"):
        named.checked("toy")
    (cache.checked("toy") / "toy.data").write_bytes(b"1 2")
    with pytest.raises(InputError, match=r"toy\.data is truncated or altered"):
        named.checked("toy")
    assert len(server.requests) == 1
    assert (cache.checked("toy") / "toy.data").read_bytes() == CONTENT
