"""Edges in the binary and matrix files that NumPy, SciPy and pandas write."""

import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

from eigen_storage.errors import InputError
from eigen_storage.readers import ReadOptions, read_graph
from eigen_storage.records.graph import undirected

EDGES = np.array([[0, 1], [1, 2], [2, 3], [3, 0], [0, 2]])
WEIGHTS = np.array([0.5, 1, 2, 3, 4])
PLAIN, WEIGHTED = (undirected(4, *EDGES.T, weights).toarray() for weights in (None, WEIGHTS))


def adjacency(path, **options):
    return read_graph(path, options=ReadOptions(**options)).adjacency.toarray()


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix, sp.coo_array])
def test_scipy_matrix(tmp_path, kind):
    entries = ([2.0, 2.0, 0.0, 9.0], ([0, 1, 1, 2], [1, 0, 2, 2]))
    sp.save_npz(tmp_path / "a.npz", kind(entries, shape=(4, 4)))
    graph = read_graph(tmp_path / "a.npz")
    assert (graph.nodes, graph.edges, graph.adjacency[1, 0]) == (4, 1, 2)


@pytest.mark.parametrize("matrix", [WEIGHTED, sp.coo_array(WEIGHTED), sp.triu(sp.coo_array(WEIGHTED))])
def test_matrix_market(tmp_path, matrix):
    scipy.io.mmwrite(tmp_path / "a.mtx", matrix, comment="four nodes")
    content = (tmp_path / "a.mtx").read_bytes()
    (tmp_path / "a.mtx.gz").write_bytes(gzip.compress(content))
    np.testing.assert_equal(adjacency(tmp_path / "a.mtx"), WEIGHTED)
    np.testing.assert_equal(adjacency(tmp_path / "a.mtx.gz"), WEIGHTED)


def test_matrix_market_cut_off(tmp_path):
    (tmp_path / "a.mtx").write_text("%%MatrixMarket matrix coordinate pattern general\n3 3 2\n1 2\n")
    with pytest.raises(InputError, match="not a whole Matrix Market file"):
        adjacency(tmp_path / "a.mtx")


@pytest.mark.parametrize(
    ("array", "options", "expected"),
    [
        (EDGES, {}, PLAIN),
        (EDGES.T.astype(">u2"), {}, PLAIN),
        (10.0 * EDGES, {}, PLAIN),
        (np.array(list("abcd"))[EDGES], {}, PLAIN),
        (np.c_[EDGES, WEIGHTS], {}, PLAIN),
        (np.c_[EDGES, WEIGHTS], {"weight": "3"}, WEIGHTED),
        (np.rec.fromarrays([WEIGHTS, *EDGES.T], names="weight,src,dst"), {}, WEIGHTED),
        (WEIGHTED.astype(np.float16), {}, WEIGHTED),
        (PLAIN.astype(bool), {}, PLAIN),
    ],
)
def test_npy(tmp_path, array, options, expected):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_equal(adjacency(tmp_path / "a.npy", **options), expected)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[0, 1], [2, 3]]), "each row or in each column"),
        (np.arange(9).reshape(3, 3), "a matrix or three edges"),
        (np.ones((5, 7)), "E×2 or 2×E"),
        (np.ones((0, 2)), "no nodes"),
        (np.r_[EDGES, [[1, np.nan]]], "Row 6 has an empty id"),
        (np.array([{}, {}]), "not a whole array"),
    ],
)
def test_an_array_that_is_no_graph(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        adjacency(tmp_path / "a.npy")


@pytest.mark.parametrize("kind", ["int32", "float64", "str", "category"])
def test_parquet(tmp_path, kind):
    frame = pd.DataFrame(EDGES, columns=["Src", "Dst"], index=[9, 7, 8, 1, 3]).astype(kind)
    frame.assign(weight=WEIGHTS, when=pd.Timestamp("2024-01-01")).to_parquet(tmp_path / "a.parquet")
    np.testing.assert_equal(adjacency(tmp_path / "a.parquet"), WEIGHTED)
    assert read_graph(tmp_path / "a.parquet").ids is None


def test_parquet_with_a_gap(tmp_path):
    pd.DataFrame({"a": [1, 2], "b": [2, None]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="Row 2 has an empty id in column 'b'"):
        adjacency(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.ones((2, 3)), "square"),
        (-np.ones((2, 2)), "positive"),
        (np.ones((0, 0)), "no nodes"),
        (np.array([[0, 1], [2, 0]]), "`merge="),
        ((10**9, 10**9), "past the limit"),
    ],
)
def test_a_matrix_that_is_no_adjacency(tmp_path, matrix, cause):
    sp.save_npz(tmp_path / "a.npz", sp.coo_array(matrix))
    with pytest.raises(InputError, match=cause):
        read_graph(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a.mtx", "a.mat", "a.parquet"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    np.savez(tmp_path / "arrays.npz", edges=np.ones((2, 2)))
    content = (tmp_path / "arrays.npz").read_bytes()
    for bad in (content if name != "a.npz" else content[4:-4], content[:50], b"", b"0 1\n"):
        (tmp_path / name).write_bytes(bad)
        with pytest.raises(InputError, match=f"{name}: .*(not a whole|cut off|no rows|is not LATIN-1 text)"):
            read_graph(tmp_path / name)
