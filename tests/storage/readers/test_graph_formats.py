"""Formats that declare more than a table does, each beside an independent reader or writer."""

import gzip
import io
import lzma
import zipfile
from compression import zstd

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from eigen_storage.readers import opening, read_graph
from tests.storage.examples import dense
from tests.storage.readers.files import Files, edges_of, is_ring

GRAPH = nx.karate_club_graph()
GRAPH.add_nodes_from([34, 35])
GRAPH.add_edge(35, 0, weight=2)
WEIGHTED, PLAIN = nx.to_numpy_array(GRAPH), nx.to_numpy_array(GRAPH, weight=None)
X = np.random.default_rng(0).random((36, 3), np.float32)
Y = np.arange(36) % 3
BANNER = "%%MatrixMarket matrix coordinate"


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def mat(**arrays):
    return "g.mat", lambda path: scipy.io.savemat(path, arrays, do_compression=True)


def npz(**arrays):
    return "g.npz", lambda path: np.savez(path, **arrays)


def test_dimacs_declares_its_nodes(files):
    assert files.read(("g.col", "p edge 5 3\ne 1 2\ne 2 3\ne 3 4\n")).ids.tolist() == [1, 2, 3, 4, 5]
    assert files.read(("g.lg", "4,1,u,graph\n1,2\n")).nodes == files.read(("g.gr", "p tw 4 0\n")).nodes == 4
    files.refuse("Line 3 has the node 9, but the file declares 5", ("g.col", "p edge 5 2\ne 1 2\ne 2 9\n"))
    files.refuse("past the limit", ("g.gr", "p tw 2000000000 1\n1 2\n"))


@pytest.mark.parametrize("suffix", [".graph", ".metis"])
@pytest.mark.parametrize(("flags", "ahead"), [("", ""), (" 1", ""), (" 011 2", "7 8 "), (" 110", "1 9 ")])
def test_metis(files, suffix, flags, ahead):
    weighted = flags in (" 1", " 011 2")
    lines = (
        ahead + " ".join(f"{b + 1} {edge['weight']}" if weighted else f"{b + 1}" for b, edge in near.items())
        for near in GRAPH.adj.values()
    )
    content = f"% karate\n36 79{flags}\n" + "\r\n% between\r\n".join(lines) + "\n\n"
    np.testing.assert_equal(
        dense(files.read((f"g{suffix}", content)).adjacency), WEIGHTED if weighted else PLAIN
    )
    files.refuse("Is it cut off?", (f"g{suffix}", content.rpartition("%")[0]))


def test_metis_that_is_damaged_or_an_edge_list(files):
    files.refuse("Is a line missing?", ("g.graph", "4 2\n2\n1\n2\n3\n"))
    files.refuse("Line 2 lacks a weight", ("g.graph", "2 1 1\n2\n1 5\n"))
    assert is_ring(files.read(("g.graph", "1 2\n2 3\n3 1\n")), 3)


def test_sif_and_adjacency_lists(files):
    assert is_ring(files.read(("g.sif", "a\tpp\tb\nb\tpp\tc\nc\tpd\ta\n")), 3)
    assert files.read(("g.sif", "New York\tnear\tBoston\tRome\nOslo\n")).ids.tolist()[1:3] == [
        "New York",
        "Oslo",
    ]
    lines = (" ".join(map(str, [a, *(["pp", *near] if near else [])])) for a, near in GRAPH.adj.items())
    np.testing.assert_equal(dense(files.read(("g.sif", "\n".join(lines))).adjacency), PLAIN)
    graph = files.read(("g.adjlist", lambda path: nx.write_adjlist(GRAPH, path)))
    np.testing.assert_equal(dense(graph.adjacency), PLAIN)
    files.refuse("Line 2 has a relation, but no node", ("g.sif", "a pp b\nb pp\n"))


@given(
    seed=st.integers(0, 99),
    sparse=st.booleans(),
    symmetry=st.sampled_from(["general", "symmetric", "skew-symmetric"]),
)
def test_matrix_market_against_scipy(tmp_path_factory, seed, sparse, symmetry):
    x = sp.random_array((6, 4 if symmetry == "general" else 6), density=0.4, rng=seed).toarray()
    x = x if symmetry == "general" else x + x.T if symmetry == "symmetric" else x - x.T
    files = Files(tmp_path_factory.mktemp("mtx"))
    file = "x.mtx", lambda path: scipy.io.mmwrite(path, sp.coo_array(x) if sparse else x, symmetry=symmetry)
    ours = dense(files.read(features=file).features)
    np.testing.assert_equal(ours, dense(scipy.io.mmread(files.folder / "x.mtx", spmatrix=False)).astype("f4"))


@pytest.mark.parametrize(
    "top",
    [
        "4 4 4\n",
        f"{BANNER} pattern symmetric\n%4 4 4\n",
        "%MatrixMarket matrix coordinate pattern general\n4 4 4\n",
    ],
)
def test_matrix_market_as_network_repository_has_it(files, top):
    assert is_ring(files.read(("g.mtx", f"{top}2 1\n3 2\n4 3\n4 1\n")), 4)


@pytest.mark.parametrize(
    ("content", "edges"),
    [
        ("real symmetric\n3 3 2\n2 1 1.5D+02\n3 2 +2.0\n", {(0, 1): 150, (1, 2): 2}),
        ("real general\n2 2 2\n1 2 1\n1 2 2\n", {(0, 1): 3}),
        ("pattern general\n2 2 2\n1 2\n1 2\n", {(0, 1): 1}),
        ("real symmetric\n2 2 2\n1 2 4\n2 1 4\n", {(0, 1): 4}),
        ("integer symmetric\n% 3 3 2\n2 1 3\n3 2 1\n", {(0, 1): 3, (1, 2): 1}),
    ],
)
def test_matrix_market_entries(files, content, edges):
    assert edges_of(files.read(("g.mtx", f"{BANNER} {content}"))) == edges


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("pattern general\n5 5 100000000000\n2 1\n", "declares 100,000,000,000 entries, but 1 follow"),
        ("pattern general\n2000000000 2000000000 1\n2 1\n", "past the limit"),
        ("real general\n3 3 2\n2 1 1.0\n3 2 -1.0\n", "nodes 3 and 2 has the weight -1"),
        ("real general\n3 3 1\n2 1 1.5x\n", "Line 3 has '1.5X'"),
        ("real general\n3 3 1\n4 1 1\n", "Line 3 is no entry of a 3 × 3 matrix"),
        ("complex general\n1 1 1\n1 1 1 1\n", "Save a real one"),
        ("pattern general\n2 3 1\n1 3\n", "`bipartite=True`"),
    ],
)
def test_matrix_market_that_is_refused(files, content, cause):
    files.refuse(cause, ("g.mtx", f"{BANNER} {content}"))


def test_a_matrix_between_two_kinds_of_node(files):
    matrix = sp.random_array((5, 11), density=0.4, rng=0)
    ours = files.read(("g.npz", lambda path: sp.save_npz(path, matrix)), bipartite=True)
    np.testing.assert_equal(
        dense(ours.adjacency), nx.to_numpy_array(nx.bipartite.from_biadjacency_matrix(matrix))
    )


@pytest.mark.parametrize(
    "arrays",
    [
        {"A": sp.csc_array(WEIGHTED), "local_info": np.ones((36, 7))},
        {
            "Problem": {
                "name": "karate",
                "id": 7,
                "A": sp.csc_array(WEIGHTED),
                "Zeros": sp.csc_array((36, 36)),
            }
        },
        {"anything": WEIGHTED, "title": "karate"},
    ],
)
def test_matlab(files, arrays):
    np.testing.assert_equal(dense(files.read(mat(**arrays)).adjacency), WEIGHTED)


def test_matlab_with_features_and_labels(files):
    graph = files.read(
        mat(Network=sp.csc_array(PLAIN), Attributes=sp.csc_array(X.astype(float)), group=np.eye(3)[Y])
    )
    np.testing.assert_equal((dense(graph.features), graph.labels), (X, Y))
    graph = files.read(mat(edges=np.array(GRAPH.edges) + 1.0, X=X, Label=Y + 1))
    np.testing.assert_equal((dense(graph.adjacency), graph.features, graph.labels), (PLAIN, X, Y))


def test_matlab_that_is_unclear_or_damaged(files):
    two = mat(friends=sp.csc_array(PLAIN), calls=sp.csc_array(-WEIGHTED))
    files.refuse("`variable`…'friends' (36, 36), 'calls' (36, 36)", two)
    assert files.read(two, variable="calls", unweighted=True).edges == 79
    files.refuse("'-v7'", ("g.mat", b"MATLAB 7.3 MAT-file" + bytes(600)))
    scipy.io.savemat(whole := io.BytesIO(), {"A": PLAIN})
    content = bytearray(whole.getvalue())
    content[176:178] = b"\xff\x7f"  # the type of its numbers, which SciPy looks up without a check
    files.refuse("not a whole MATLAB file", ("g.mat", bytes(content)))


@pytest.mark.parametrize(("adjacency", "features"), [("adj_", "attr_"), ("adj_matrix.", "attr_matrix.")])
def test_gnn_benchmark(files, adjacency, features):
    matrices = {adjacency: sp.csr_array(PLAIN), features: sp.csr_array(X)}
    parts = ("data", "indices", "indptr", "shape")
    arrays = {prefix + part: getattr(each, part) for prefix, each in matrices.items() for part in parts}
    graph = files.read(npz(**arrays, labels=Y, class_names=list("xyz"), metadata={"pickled": True}))
    np.testing.assert_equal((dense(graph.adjacency), dense(graph.features), graph.labels), (PLAIN, X, Y))
    assert graph.class_names.tolist() == list("xyz")
    files.refuse("not a whole .npz", npz(**arrays | {f"{adjacency}indices": matrices[adjacency].indices + 9}))


def test_arrays_as_pyg_names_them(files):
    ends, weights = np.array(GRAPH.edges).T, [weight for *_, weight in GRAPH.edges(data="weight")]
    graph = files.read(npz(edge_index=ends, edge_weight=weights, x=X, y=Y), "id,label\n3,a\n")
    np.testing.assert_equal((dense(graph.adjacency), graph.features), (WEIGHTED, X))
    assert graph.class_names.tolist() == ["a"]


@pytest.mark.parametrize(("suffix", "compress"), [("zst", zstd.compress), ("gz", gzip.compress)])
@pytest.mark.parametrize("kind", ["npz", "npy", "mat", "parquet"])
def test_a_compressed_binary_file(files, kind, suffix, compress):
    write = {
        "npz": lambda file: sp.save_npz(file, sp.csr_array(PLAIN[:34, :34])),
        "npy": lambda file: np.save(file, PLAIN[:34, :34]),
        "mat": lambda file: scipy.io.savemat(file, {"A": PLAIN[:34, :34]}),
        "parquet": pd.DataFrame(nx.karate_club_graph().edges, columns=["u", "v"]).to_parquet,
    }
    write[kind](content := io.BytesIO())
    graph = files.read((f"g.{kind}.{suffix}", compress(content.getvalue())))
    np.testing.assert_equal(dense(graph.adjacency), PLAIN[:34, :34])


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("g.csv", "1,2\n" * 4_000_000)


@pytest.mark.parametrize(
    "file",
    [
        ("g.csv.zip", zipped),
        ("g.csv.xz", lambda path: path.write_bytes(lzma.compress(b"1,2\n" * 1_000_000, preset=0))),
        ("g.npz", lambda path: np.savez_compressed(path, adj=np.zeros((1000, 1000)))),
        ("g.parquet", pd.DataFrame(np.zeros((2_000_000, 2), np.int8), columns=["u", "v"]).to_parquet),
        mat(A=np.zeros((4000, 4000))),
    ],
    ids=lambda file: file[0],
)
def test_a_small_file_does_not_expand_without_limit(files, monkeypatch, file):
    monkeypatch.setattr(opening, "ANY_FILE_EXPANDS_TO", 1_000_000)
    files.refuse("expands past the limit", file)


def test_real_files_against_their_usual_readers(real_data):
    from torch_geometric.io import read_npz

    file = real_data / "pyg/Amazon/Photo/raw/amazon_electronics_photo.npz"
    ours, theirs = read_graph(file), read_npz(file)
    np.testing.assert_equal(np.array(ours.adjacency.nonzero()), theirs.edge_index.numpy())
    np.testing.assert_equal((dense(ours.features), ours.labels), (theirs.x.numpy(), theirs.y.numpy()))

    for file, name in (
        ("tasks/blogcatalog/blogcatalog.mat", "network"),
        ("pyg/LINKXDataset/cornell5/raw/data.mat", "A"),
    ):
        ours = read_graph(real_data / file)
        assert not (ours.adjacency != scipy.io.loadmat(real_data / file, spmatrix=False)[name]).nnz
        assert ours.labels is None

    ours, theirs = read_graph(file := real_data / "pyg/filtered/chameleon_filtered.npz"), np.load(file)
    assert (ours.nodes, ours.edges) == (890, 8854)
    np.testing.assert_equal((ours.features, ours.splits.val), (theirs["node_features"], theirs["val_masks"]))
