"""Downloads, against a server on loopback."""

import gzip
import hashlib
import os
import re
import shutil
import socket
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from eigen_storage.datasets import catalogue, load_dataset
from eigen_storage.datasets.download import HASHES
from eigen_storage.datasets.registry import SOURCES
from eigen_storage.errors import InputError, ResourceError
from tests.storage.datasets import raw_files as raw
from tests.storage.datasets.pyg_classes import OPTIONS, class_of, open_with_pyg

ZEROS = gzip.compress(bytes(2 * 10**6))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        file = self.server.folder / self.path[1:]
        if not file.exists():
            self.send_error(404)
            return
        content = file.read_bytes()
        fault = self.server.faults.pop() if self.server.faults else None
        self.send_response(200)
        if fault == "encoded":
            self.send_header("Content-Encoding", "gzip")
        if fault in (None, "cut"):
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        bodies = {None: content, "page": b"<html>Quota exceeded</html>\n", "encoded": ZEROS}
        self.wfile.write(bodies.get(fault, content[:-10]))

    def log_message(self, *_):
        pass


def point_at(port, monkeypatch):
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
    for name in ("texas", "ogbn-arxiv"):
        source = SOURCES[name]
        files = {
            file: f"http://127.0.0.1:{port}/{url.rsplit('/', 1)[1]}" for file, url in source.files.items()
        }
        monkeypatch.setitem(SOURCES, name, replace(source, files=files))


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("served")
    raw.webkb(folder)
    raw.ogb_csv(folder / "arxiv")
    shutil.make_archive(folder / "arxiv", "zip", folder, "arxiv")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.requests, server.faults = folder, [], []
        point_at(server.server_port, monkeypatch)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def offline(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # bound but not listening, so it refuses
        point_at(closed.getsockname()[1], monkeypatch)
        yield


def files_in(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(("name", "requests"), [("texas", 12), ("ogbn-arxiv", 1)])
def test_what_is_missing_is_downloaded_once(server, tmp_path, name, requests):
    assert [load_dataset(name, tmp_path).edges for _ in range(2)] == [raw.NODES] * 2
    assert len(server.requests) == requests
    assert files_in(tmp_path / SOURCES[name].folder) == set(SOURCES[name].files)
    assert {entry.name for entry in catalogue(tmp_path) if entry.present} == {"digits", name}


@pytest.mark.parametrize("name", ["texas", "ogbn-arxiv"])
@pytest.mark.parametrize("fault", ["cut", "cut with no length", "page"])
def test_a_bad_transfer_is_tried_again_and_never_kept(server, tmp_path, name, fault):
    server.faults = [fault] * 4
    with pytest.raises(InputError, match="Could not download"):
        load_dataset(name, tmp_path)
    assert (len(server.requests), files_in(tmp_path)) == (3, set())
    assert load_dataset(name, tmp_path).edges == raw.NODES


@pytest.mark.parametrize(
    ("name", "file"), [("texas", "out1_graph_edges.txt"), ("ogbn-arxiv", "raw/edge.csv.gz")]
)
def test_a_cut_off_raw_file_is_named_and_fetched_again(server, tmp_path, name, file, caplog):
    expected = load_dataset(name, tmp_path).fingerprint
    path = tmp_path / SOURCES[name].folder / file
    os.truncate(path, path.stat().st_size - 3)
    cut_off = path.read_bytes()
    server.requests.clear()
    assert load_dataset(name, tmp_path).fingerprint == expected
    assert [kept.read_bytes() for kept in path.parent.glob("*.damaged")] == [cut_off]
    assert f"{path} is cut off" in caplog.text
    assert len(server.requests) == 1


def test_a_cut_off_zip_left_by_the_ogb_package_is_ignored(server, tmp_path):
    (tmp_path / "arxiv.zip").write_bytes((server.folder / "arxiv.zip").read_bytes()[:100])
    assert load_dataset("ogbn-arxiv", tmp_path).edges == raw.NODES


def test_a_file_that_is_gone_from_the_server(server, tmp_path):
    (server.folder / "texas_split_0.6_0.2_9.npz").unlink()
    with pytest.raises(InputError, match=r"Not Found.*them: texas_split_0.6_0.2_9.npz from"):
        load_dataset("texas", tmp_path)


def test_the_guard_covers_the_downloader(server, tmp_path, reachable_hosts):
    reachable_hosts.clear()
    with pytest.raises(pytest.fail.Exception, match=r"asked for 127.0.0.1"):
        load_dataset("texas", tmp_path)
    assert not server.requests


def pin(server, monkeypatch):
    for file, url in SOURCES["texas"].files.items():
        monkeypatch.setitem(HASHES, url, hashlib.sha256((server.folder / file).read_bytes()).hexdigest())


def test_a_download_with_another_hash_is_never_kept(server, tmp_path, monkeypatch):
    pin(server, monkeypatch)
    file = server.folder / "out1_graph_edges.txt"
    published = file.read_bytes()
    file.write_bytes(published + b"0\t5\n")
    with pytest.raises(InputError, match=r"out1_graph_edges.txt.*does not match the known hash") as error:
        load_dataset("texas", tmp_path)
    assert "\n" not in str(error.value)
    assert not list(tmp_path.rglob(file.name))
    file.write_bytes(published)
    assert load_dataset("texas", tmp_path).edges == raw.NODES


def test_a_users_own_file_is_kept_whatever_its_hash(server, tmp_path, monkeypatch):
    pin(server, monkeypatch)
    file = tmp_path / SOURCES["texas"].folder / "out1_graph_edges.txt"
    file.parent.mkdir(parents=True)
    file.write_bytes(edited := (server.folder / file.name).read_bytes() + b"0\t5\n")
    assert load_dataset("texas", tmp_path).edges == raw.NODES + 1
    assert (file.read_bytes(), len(server.requests)) == (edited, 11)


@pytest.mark.parametrize("name", ["texas", "ogbn-arxiv"])
def test_downloads_are_quiet_and_have_the_mode_of_any_new_file(server, tmp_path, monkeypatch, name):
    said = []
    monkeypatch.setattr("pooch.utils.LOGGER.callHandlers", said.append)
    load_dataset(name, tmp_path)
    (tmp_path / "new").touch()
    assert len({(tmp_path / file).stat().st_mode for file in files_in(tmp_path)}) == 1
    assert not said


@pytest.mark.parametrize("kind", ["long", "encoded", "zip", "gz in zip"])
def test_a_download_stops_at_the_limit(server, tmp_path, monkeypatch, kind):
    monkeypatch.setitem(SOURCES, "ogbn-arxiv", replace(SOURCES["ogbn-arxiv"], limit=10**6))
    if kind == "encoded":
        server.faults = [kind]
    else:
        method = zipfile.ZIP_STORED if kind == "long" else zipfile.ZIP_DEFLATED
        with zipfile.ZipFile(server.folder / "arxiv.zip", "w", method) as archive:
            archive.writestr(
                "arxiv/raw/edge.csv.gz", ZEROS if kind == "gz in zip" else gzip.decompress(ZEROS)
            )
    with pytest.raises(InputError, match="holds more than"):
        load_dataset("ogbn-arxiv", tmp_path)
    assert (len(server.requests), files_in(tmp_path)) == (1, set())


def test_a_download_that_cannot_fit(server, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(ResourceError, match="MB of disk"):
        load_dataset("ogbn-arxiv", tmp_path)


@pytest.mark.parametrize("name", ["texas", "ogbn-arxiv"])
def test_offline_says_which_files_to_put_where(offline, tmp_path, name):
    with pytest.raises(InputError, match="refused") as error:
        load_dataset(name, tmp_path)
    message = str(error.value)
    assert all(part in message for part in (str(tmp_path / SOURCES[name].folder), *SOURCES[name].files))
    assert "\n" not in message


@pytest.mark.parametrize(("argument", "variable"), [(None, "~/data"), ("~/data", "~/other"), ("~/data", "")])
def test_the_data_root_is_the_argument_or_else_the_variable(
    offline, tmp_path, monkeypatch, argument, variable
):
    (folder := tmp_path / "data" / SOURCES["texas"].folder).mkdir(parents=True)
    raw.webkb(folder)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("EIGEN_DATA_ROOT", variable)
    assert {entry.name for entry in catalogue(argument) if entry.present} == {"digits", "texas"}
    assert load_dataset("texas", argument).edges == raw.NODES


def test_every_url_is_https_and_on_github_names_a_commit():
    urls = [url for source in SOURCES.values() for url in source.files.values()]
    assert [url for url in urls if not url.startswith("https://")] == []
    assert [url for url in urls if "github" in url and not re.search("/[0-9a-f]{40}/", url)] == []


def without_commit(url):
    """On GitHub, the repository's name and the path in it."""
    return re.sub(r"https://[\w.]*github[\w.]*/[^/]+/([^/]+)/(raw/)?[^/]+", r"\1", url)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OPTIONS)
def test_files_and_folders_are_those_of_pyg(name, tmp_path, monkeypatch):
    """Runs each class up to its download step, with every way it fetches replaced by a list."""
    dataset = class_of(name)
    from torch_geometric.data import download
    from torch_geometric.io import fs

    source, asked = SOURCES[name], set()

    def record(url, folder, *_, **__):
        asked.add((without_commit(url), folder))

    def stop(_):
        raise StopIteration

    monkeypatch.setattr(f"{dataset.__module__}.download_url", record, raising=False)
    monkeypatch.setattr(download, "download_url", record)
    monkeypatch.setattr(fs, "cp", record)
    monkeypatch.setattr(dataset, "process", stop)
    with pytest.raises(StopIteration):
        open_with_pyg(name, tmp_path)
    assert asked == {(without_commit(url), str(tmp_path / source.folder)) for url in source.files.values()}
