"""Data sets by name, on synthetic files in their real layouts."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from storage.datasets import load_dataset
from storage.datasets.integrity import is_whole
from storage.datasets.registry import SOURCES
from storage.errors import InputError, ResourceError
from storage.folders import user_cache
from storage.splits import per_class
from tests.storage import raw_files as raw
from tests.storage.examples import assert_same_graph, dense

# folder, writer, splits
LAYOUTS = {
    "texas": ("WebKB/texas/raw", raw.webkb, 10),
    "wiki-cs": ("WikiCS/raw", raw.wiki_cs, 20),
    "cora-full": ("CitationFull/cora/raw", raw.cora_full, 10),
    "flickr": ("Flickr/raw", raw.flickr, 1),
    "penn94": ("LINKXDataset/penn94/raw", raw.penn94, 5),
    "ogbn-arxiv": ("ogbn_arxiv", raw.ogb_csv, 1),
    "ogbn-products": ("ogbn_products", partial(raw.ogb_csv, split="sales_ranking"), 1),
}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def lay_out(root, name):
    folder, write, _ = LAYOUTS[name]
    (root / folder).mkdir(parents=True)
    write(root / folder)
    return root / folder


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(tmp_path, name, capfd):
    lay_out(tmp_path / "root", name)
    before = set((tmp_path / "root").rglob("*"))
    graph = load_dataset(name.upper(), tmp_path / "root")
    assert graph.name == name
    assert (graph.adjacency != raw.ADJACENCY + raw.ADJACENCY.T).nnz == 0
    assert (graph.labels == raw.LABELS).all()
    assert (
        dense(graph.features)[:, 1::2] if name == "penn94" else graph.features
    ).tolist() == raw.FEATURES.tolist()
    assert len(graph.splits) == LAYOUTS[name][2]
    expected = vars(per_class(raw.LABELS)).values() if name == "cora-full" else raw.MASKS
    assert all((a == b).all() for a, b in zip(vars(graph.splits).values(), expected, strict=True))
    assert_same_graph(load_dataset(name, tmp_path / "root"), graph)
    assert set((tmp_path / "root").rglob("*")) == before
    assert [file.suffix for file in user_cache().rglob("*") if file.is_file()] == [".npz"]
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_kind_of_raw_file_shows_a_cut(tmp_path, name):
    folder = lay_out(tmp_path, name)
    for file in (folder / file for file in SOURCES[name].files):
        assert is_whole(file)
        for size in (file.stat().st_size - 10, 0):
            os.truncate(file, size)
            assert not is_whole(file), file


def test_papers100m_layout_and_memory(tmp_path, monkeypatch):
    source = SOURCES["ogbn-papers100m"]
    (tmp_path / "ogbn_papers100M").mkdir()
    raw.ogb_binary(tmp_path / "ogbn_papers100M")
    monkeypatch.setitem(SOURCES, "ogbn-papers100m", replace(source, memory=10**15))
    with pytest.raises(ResourceError, match="GB of memory"):
        load_dataset("ogbn-papers100M", tmp_path)
    monkeypatch.setitem(SOURCES, "ogbn-papers100m", replace(source, memory=0))
    graph = load_dataset("ogbn-papers100M", tmp_path)
    assert (graph.labels == np.where(raw.MASKS[0], -1, raw.LABELS)).all()
    assert (graph.edges, graph.splits.train.sum(), graph.splits.val.sum()) == (raw.NODES, 0, len(raw.VAL))


def test_digits_needs_no_files_and_is_repeatable(tmp_path, monkeypatch):
    graph = load_dataset("Digits", tmp_path / "absent")
    assert (graph.nodes, graph.features.shape[1], graph.classes, len(graph.splits)) == (1797, 64, 10, 10)
    edges = graph.adjacency.tocoo()
    assert np.mean(graph.labels[edges.row] == graph.labels[edges.col]) > 0.9
    assert not (tmp_path / "absent").exists()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another"))
    assert_same_graph(load_dataset("digits"), graph)


def test_a_small_class_gives_what_it_has():
    labels = np.repeat([0, 1, 2, -1], [100, 25, 1, 5])
    masks = vars(per_class(labels)).values()
    counts = [np.bincount(labels[mask[3]], minlength=3).tolist() for mask in masks]
    assert counts == [[20, 20, 1], [30, 5, 0], [50, 0, 0]]


@pytest.mark.parametrize(
    ("name", "hint"), [("chamelon", "chameleon"), ("arxiv", "ogbn-arxiv"), ("?", "lists")]
)
def test_unknown_name(name, hint):
    with pytest.raises(InputError, match=f"no data set named .*{hint}"):
        load_dataset(name)


def test_a_second_load_imports_nothing_heavy(tmp_path):
    lay_out(tmp_path, "flickr")
    load_dataset("flickr", tmp_path)
    script = (
        "import sys, storage.datasets as d; d.load_dataset('flickr', sys.argv[1]);"
        "print({'torch', 'pandas', 'pyarrow', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "set()\n"


def test_changed_edges_are_never_served_from_the_copy(tmp_path, caplog):
    file = lay_out(tmp_path, "texas") / "out1_graph_edges.txt"
    before, stat = load_dataset("texas", tmp_path), file.stat()
    file.write_text(file.read_text().replace("\n0\t1\n", "\n0\t5\n"))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = load_dataset("texas", tmp_path)
    assert after.fingerprint != before.fingerprint
    assert after.adjacency[0, 5] == 1
    assert "279 as published" in caplog.text
    assert len(list(user_cache().rglob("*.npz"))) == 1


def test_a_damaged_or_unwritable_copy_means_converting_again(tmp_path, monkeypatch):
    lay_out(tmp_path, "ogbn-arxiv")
    graph = load_dataset("ogbn-arxiv", tmp_path)
    (copy,) = user_cache().rglob("*.npz")
    copy.write_bytes(copy.read_bytes().replace(b"labels", b"lebals"))
    assert_same_graph(load_dataset("ogbn-arxiv", tmp_path), graph)
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert_same_graph(load_dataset("ogbn-arxiv", tmp_path), graph)


@pytest.mark.parametrize(
    ("file", "rows", "cause"),
    [
        (
            "node-feat",
            np.where(np.eye(raw.NODES, 6, -3), np.nan, 0),
            "NaN or infinite features, first at node 3",
        ),
        ("node-feat", raw.FEATURES[1:], "119 rows of features"),
        ("edge", raw.EDGES.T[1:], "edge.csv.gz has 119 rows"),
        ("edge", raw.EDGES.T + 1, "Cannot read ogbn-arxiv"),
    ],
)
def test_whole_files_with_wrong_contents(tmp_path, file, rows, cause):
    raw.write_csv(lay_out(tmp_path, "ogbn-arxiv") / f"raw/{file}.csv.gz", rows)
    with pytest.raises(InputError, match=cause) as error:
        load_dataset("ogbn-arxiv", tmp_path)
    assert "\n" not in str(error.value)
