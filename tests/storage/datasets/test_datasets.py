"""Data sets by name, on synthetic files in their real layouts."""

import gzip
import os
import pickle
import subprocess
import sys
import zipfile
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.io import savemat

from eigen_storage.datasets import converted, load_dataset
from eigen_storage.datasets.integrity import is_whole
from eigen_storage.datasets.registry import SOURCES
from eigen_storage.errors import InputError, ResourceError
from eigen_storage.readers import opening
from eigen_storage.records.splits import per_class
from eigen_storage.system.files.folders import user_cache
from tests.storage.datasets import raw_files as raw
from tests.storage.datasets.pyg_classes import assert_pyg_agrees
from tests.storage.examples import assert_same_graph, dense

# folder, writer, splits
LAYOUTS = {
    "texas": ("WebKB/texas/raw", raw.webkb, 10),
    "cora": ("Planetoid/Cora/geom-gcn/raw", raw.planetoid, 10),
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


def lay_out(root, name, **options):
    folder, write, _ = LAYOUTS[name]
    (root / folder).mkdir(parents=True)
    write(root / folder, **options)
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


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["wiki-cs", "cora-full", "flickr", "penn94"])
def test_pyg_reads_the_same(tmp_path, name):
    lay_out(tmp_path / "root", name)
    assert_pyg_agrees(load_dataset(name, tmp_path / "root"), tmp_path / "root", tmp_path / "pyg")


def test_nodes_are_placed_by_their_ids(tmp_path):
    file = lay_out(tmp_path, "texas") / "out1_node_feature_label.txt"
    expected, (header, *rows) = load_dataset("texas", tmp_path), file.read_text().splitlines(keepends=True)
    file.write_text("".join([header, *rows[::-1]]))
    assert_same_graph(load_dataset("texas", tmp_path), expected)
    file.write_text("".join([header, *rows[1:], rows[1]]))
    with pytest.raises(InputError, match="each node from 0 once"):
        load_dataset("texas", tmp_path)


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_kind_of_raw_file_shows_a_cut(tmp_path, name):
    folder = lay_out(tmp_path, name)
    for file in (folder / file for file in SOURCES[name].files):
        assert is_whole(file, SOURCES[name].limit)
        for size in (file.stat().st_size - 10, 0):
            os.truncate(file, size)
            assert not is_whole(file, SOURCES[name].limit), file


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


def test_a_first_load_needs_no_torch(tmp_path):
    for name in LAYOUTS:
        lay_out(tmp_path, name)
    script = (
        "import sys, eigen_storage.datasets as d;"
        "[d.load_dataset(name, sys.argv[1]) for name in sys.argv[2:]];"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path, *LAYOUTS], text=True) == "False\n"


def test_a_second_load_imports_nothing_heavy(tmp_path):
    lay_out(tmp_path, "flickr")
    load_dataset("flickr", tmp_path)
    script = (
        "import sys, eigen_storage.datasets as d; d.load_dataset('flickr', sys.argv[1]);"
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


def test_a_copy_from_the_first_release_is_not_served(tmp_path, monkeypatch):
    folder = lay_out(tmp_path, "texas")
    graph = load_dataset("texas", tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(converted, "CONVERSION_VERSION", 1)
        key = converted.content_key(folder / file for file in SOURCES["texas"].files)
    converted.save_copy("texas", key, replace(graph, labels=1 - graph.labels))
    assert_same_graph(load_dataset("texas", tmp_path), graph)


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


class Call:
    """Pickles as a call, and then as the state to give its result."""

    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("function", [os.mkdir, partial(np.savetxt, X=[1])])
@pytest.mark.parametrize(
    ("name", "file"),
    [("cora", "ind.cora.allx"), ("cora", "ind.cora.graph"), ("penn94", "fb100-Penn94-splits.npy")],
)
def test_a_pickle_runs_nothing(tmp_path, name, file, function):
    path, call = lay_out(tmp_path, name) / file, Call(function, (str(tmp_path / "ran"),))
    if path.suffix == ".npy":
        np.save(path, [call])
    else:
        path.write_bytes(pickle.dumps(call))
    before = path.read_bytes()
    with pytest.raises(InputError) as error:
        load_dataset(name, tmp_path)
    assert not (tmp_path / "ran").exists()
    assert error.match(f"{file}: the pickle asks for")
    assert path.read_bytes() == before


def test_objects_in_an_npz_file_are_never_unpickled(tmp_path):
    objects = np.array([Call(os.mkdir, (str(tmp_path / "ran"),))])
    folder = lay_out(tmp_path, "cora-full", idx_to_class=objects)
    assert load_dataset("cora-full", tmp_path).nodes == raw.NODES
    raw.cora_full(folder, attr_data=objects)
    with pytest.raises(InputError, match="Cannot read cora-full"):
        load_dataset("cora-full", tmp_path)
    assert not (tmp_path / "ran").exists()


def out_of_range():
    matrix = sp.csr_matrix(raw.FEATURES[:100])
    matrix.indices[0] = 2**30
    return matrix


def array_of(dtype, content):
    return Call(*np.empty(0).__reduce__()[:2], (1, (100, 6), dtype, False, content))


@pytest.mark.parametrize(
    "content",
    [
        out_of_range(),
        array_of(np.dtype(object), [1]),
        array_of(Call(np.dtype, ("O8", False, True), (3, "|", None, None, None, -1, -1, 0)), b"\1" * 4800),
        Call(np.ndarray, ((100, 6), "O", b"\1" * 4800)),
    ],
    ids=["index", "short list", "forged flags", "buffer"],
)
def test_a_pickle_cannot_point_into_memory(tmp_path, content):
    (lay_out(tmp_path, "cora") / "ind.cora.allx").write_bytes(pickle.dumps(content))
    with pytest.raises(InputError, match="Cannot read cora"):
        load_dataset("cora", tmp_path)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("matrix", [sp.csr_matrix, sp.csc_array, sp.coo_matrix, np.matrix, np.asfortranarray])
def test_planetoid_files_that_were_pickled_again(tmp_path, protocol, matrix):
    lay_out(tmp_path, "cora", protocol=protocol, matrix=matrix)
    graph = load_dataset("cora", tmp_path)
    assert (graph.features.tolist(), graph.labels.tolist()) == (raw.FEATURES.tolist(), raw.LABELS.tolist())


def test_a_small_gz_file_is_refused_at_the_real_limit(tmp_path):
    file = lay_out(tmp_path, "ogbn-arxiv") / "raw/node-label.csv.gz"
    file.write_bytes(gzip.compress(b"0" * 10**7) * 1000)
    with pytest.raises(InputError, match=r"node-label.csv.gz holds more than 1 GB"):
        load_dataset("ogbn-arxiv", tmp_path)


def test_the_arrays_of_a_file_count_together_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setitem(SOURCES, "cora-full", replace(SOURCES["cora-full"], limit=10**6))
    zeros = np.zeros(600_000, np.uint8)
    np.savez_compressed(path := lay_out(tmp_path, "cora-full") / "cora.npz", a=zeros, b=zeros)
    with pytest.raises(InputError, match=r"cora\.npz holds more than"):
        load_dataset("cora-full", tmp_path)
    assert path.stat().st_size < 10_000


def test_so_do_those_of_a_matlab_file(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "expansion_limit", lambda _: 10**7)
    arrays = dict.fromkeys("abcdefgh", np.zeros(6 * 10**6, np.uint8))
    savemat(path := lay_out(tmp_path, "penn94") / "data.mat", arrays, do_compression=True)
    with pytest.raises(InputError, match=r"Cannot read penn94 .*expands past the limit"):
        load_dataset("penn94", tmp_path)
    assert path.stat().st_size < 100_000


def test_row_pointers_that_go_backwards_are_refused(tmp_path):
    """SciPy's own check passes them if the last is 0."""
    pointers = np.zeros(raw.NODES + 1, np.int32)
    pointers[1] = 5
    lay_out(tmp_path, "cora-full", adj_indptr=pointers)
    with pytest.raises(InputError, match="row pointers go backwards"):
        load_dataset("cora-full", tmp_path)


def test_an_archive_whose_sizes_cannot_be_trusted_is_not_whole(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.npy", b"0")
    assert not is_whole(tmp_path / "a.npz", 10**6)
