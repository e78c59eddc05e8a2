"""Users' edge files are read as they mean, or refused with the cause."""

import bz2
import gzip
import lzma
import re
import zipfile

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from storage.errors import InputError
from storage.graph import Graph, undirected
from storage.readers import read_graph

PATH = undirected(3, np.array([0, 1]), np.array([1, 2]))


@pytest.fixture
def read(tmp_path):
    def read(content, name="edges.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_graph(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "0,1\n1,2",
        "0\t1\r\n1\t2\r\n",
        "0;1\r1;2\r;\r",
        "  0   1 \n\n 1\t2 ",
        "0, 1\n 1 , 2\n,\n  \n",
        '"source", "target"\n"0", "1"\n"1","2"\n',
        "# a, b and c\n% more\n0 1\n  #later on\n1 2\n# end",
        "\ufeffSource,Target\n0,1\n1,2\n",
        "source\ttarget\n0\t1\n1\t2\n".encode("utf-16"),
        "# caf\xe9\n0 1\n1 2\n".encode("latin-1"),
        "paper cites\n0 1\n1 2\n",
        "0.000000000000000000e+00 1.0\n1 2e0\n",
        "0 1\n1 0\n0 1\n1 1\n2 1\n",
        "weight,dst,src\n1,1,0\n1.0,2,1\n",
    ],
)
def test_ways_to_write_a_path(read, content):
    graph = read(content)
    assert (graph.name, graph.ids, graph.fingerprint) == ("edges", None, Graph(PATH).fingerprint)


@pytest.mark.parametrize(
    "compress",
    [gzip.compress, bz2.compress, lzma.compress, lambda data: pa.compress(data, "zstd", asbytes=True)],
)
def test_compression_is_told_by_content(read, compress):
    content = compress(b"0 1\n1 2\n")
    assert read(content).edges == 2
    with pytest.raises(InputError, match="cut off"):
        read(content[:-4])


def test_a_zip_of_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "edges.csv.zip", "w") as archive:
        archive.writestr("edges.csv", "0,1\n")
    graph = read_graph(tmp_path / "edges.csv.zip")
    assert (graph.name, graph.edges) == ("edges", 1)


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("10 9\n9 -1000000000000\n", [-(10**12), 9, 10]),
        ("7 8\n7.0 9\n7e+00 9\n5 5\n", [5, 7, 8, 9]),
        ("9007199254740993 9007199254740992.0\n", [2**53, 2**53 + 1]),
        ("18446744073709551615 9\n", ["9", "18446744073709551615"]),
        ("007 7\n10 7\n", ["007", "10", "7"]),
        ("1.5 1.50\n", ["1.5", "1.50"]),
        ("0x10 16\n", ["0x10", "16"]),
        ("NA,nan\nnan,null\n", ["NA", "nan", "null"]),
        ("b,a\n1,2\na,1\n", ["1", "2", "a", "b"]),
        ('from,to\n"Doe, J",é\n"#tag",New York\n', ["#tag", "Doe, J", "New York", "é"]),
    ],
)
def test_ids_are_labels(read, content, ids):
    assert read(content).ids.tolist() == ids


@given(
    pairs=st.lists(st.tuples(st.integers(-5, 20), st.integers(-5, 20)), min_size=1),
    spell=st.sampled_from([int, "n{}".format]),
    separator=st.sampled_from([",", ", ", ";", "\t", " ", "   "]),
)
def test_any_edge_list_comes_back(tmp_path_factory, pairs, spell, separator):
    edges = [(spell(a), spell(b)) for a, b in pairs]
    path = tmp_path_factory.mktemp("edges") / "edges"
    path.write_text("".join(f"{a}{separator}{b}\n" for a, b in [("src", "dst"), *edges]))
    graph = read_graph(path)
    ids = list(range(graph.nodes)) if graph.ids is None else graph.ids.tolist()
    assert ids == sorted({end for edge in edges for end in edge})
    found = {(ids[a], ids[b]) for a, b in zip(*graph.adjacency.nonzero(), strict=True)}
    assert found == {edge for a, b in edges if a != b for edge in ((a, b), (b, a))}


@pytest.mark.parametrize("header", ["source,target,weight", "a,b,Weight", "# source,target,weight"])
def test_a_column_named_weight(read, header):
    adjacency = read(f"{header}\n0,1,0.5\n1,0,.5\n1,2,3\n").adjacency
    assert adjacency.toarray().tolist() == [[0, 0.5, 0], [0.5, 0, 3], [0, 3, 0]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no nodes"),
        ("# nothing\n\n", "no nodes"),
        ("source,target\n", "no nodes"),
        ("0 1 1600000000\n", "column 3 that is not known to be the weight"),
        ("source,target,time\n0,1,5\n", "column 3 ('time')"),
        (",source,target\n0,5,6\n", "column 1"),
        ("# note\n0,1\n\n2\n", "Line 4 ('2') has 1 field"),
        ("0 1\n1 2 3\n", "Line 2 ('1 2 3') has 3 field"),
        ("0|1\n", "has one field"),
        ("0,1\n# note\n1,\n", "Line 3 ('1,') has an empty id"),
        ("0 1 0,5\n", "mixes separators"),
        ("0,1\t5\n", "mixes separators"),
        ('0,1\n1,"2\n3,4\n', "Line 2"),
        ("u,v,weight\n0,1,1\n1,2,-1\n", "Line 3 ('1,2,-1') has a weight"),
        ("u,v,weight\n0,1,heavy\n", "Line 2 ('0,1,heavy') has a weight"),
        ("u,v,weight\nx,y,1\ny,x,2\n", "between nodes x and y"),
        ("user,friend\nann,bob\n", "could be a header or an edge"),
        ("from,to\n#python,#java\nann,#java\n", "could be a comment or an edge"),
        ("from,to\ncaf\xe9,bar\n".encode("latin-1"), "is not UTF-8"),
        (b"PAR1\0\0", "neither a text file"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n", "Matrix Market"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused(read, content, cause):
    with pytest.raises(InputError, match=rf"edges\.txt: .*{re.escape(cause)}") as error:
        read(content)
    assert "\n" not in str(error.value)


def test_a_word_among_numbers_is_pointed_out(read, caplog):
    read("0,1\n1,2\nsource,target\n3,4\n")
    assert "'source' is not" in caplog.text


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.npz: No such file"):
        read_graph(tmp_path / "absent.npz")


@pytest.mark.parametrize(
    ("name", "content"),
    [("g.gr", "c a path\np tw 3 2\n1 2\nc more\n2 3\n"), ("g.lg", "3,2,u,graph\n1,2\n2,3\n")],
)
def test_files_that_declare_their_size(read, name, content):
    graph = read(content, name)
    assert (graph.ids.tolist(), graph.fingerprint) == ([1, 2, 3], Graph(PATH).fingerprint)
    with pytest.raises(InputError, match="declares 2 edges, but 1 follow"):
        read(content[:-4], name)
    with pytest.raises(InputError, match="header such as"):
        read("1 2\n", name)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix, sp.coo_array])
def test_scipy_matrix(tmp_path, kind):
    entries = ([2.0, 2.0, 0.0, 9.0], ([0, 1, 1, 2], [1, 0, 2, 2]))
    sp.save_npz(tmp_path / "a.npz", kind(entries, shape=(4, 4)))
    graph = read_graph(tmp_path / "a.npz")
    assert (graph.nodes, graph.edges, graph.adjacency[1, 0]) == (4, 1, 2)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [(np.ones((2, 3)), "square"), (-np.ones((2, 2)), "positive"), (np.ones((0, 0)), "no nodes")],
)
def test_a_matrix_that_is_no_adjacency(tmp_path, matrix, cause):
    sp.save_npz(tmp_path / "a.npz", sp.csr_array(matrix))
    with pytest.raises(InputError, match=cause):
        read_graph(tmp_path / "a.npz")


def test_an_npz_that_is_no_matrix(read, tmp_path):
    np.savez(tmp_path / "arrays.npz", edges=np.ones((2, 2)))
    content = (tmp_path / "arrays.npz").read_bytes()
    for bad in (content, content[:50], b"", b"0 1\n"):
        with pytest.raises(InputError, match="not a whole sparse matrix"):
            read(bad, "a.npz")


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_features_must_be_finite(kind, value):
    with pytest.raises(InputError, match="first at node c, column 1"):
        Graph(PATH, ids=np.array(["a", "b", "c"]), features=kind(np.float32([[1, 0], [0, 0], [0, value]])))
