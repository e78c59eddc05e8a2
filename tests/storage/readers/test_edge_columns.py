"""Which columns of a table are the ends and the weight, and what its ids mean."""

import csv

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from tests.storage.readers.files import Files, edges_of, is_ring

ENDS = "`source_column` and `target_column`"
RING = pd.DataFrame({"source": range(4), "target": [1, 2, 3, 0]})
RANDOM = pd.DataFrame(nx.gnm_random_graph(300, 1500, seed=0).edges, columns=["a", "b"])[::-1]


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        ":START_ID,since:int,:END_ID,:TYPE\n3,2001,1,K\n1,2001,2,K\n2,2003,3,K\n",
        "since;who:START_ID(Person);whom:END_ID(Person)\n7;3;1\n8;1;2\n7;2;3\n",
        "id,u,v\n7,1,2\n3,2,3\n9,3,1\n",
        "head\trelation\ttail\na\tis\tb\nb\thas\tc\nc\tis\ta\n",
        "key,start_node,end_node\n1,1,2\n2,2,3\n3,3,1\n",
        "id,Source,Destination\n1,1,2\n2,2,3\n3,3,1\n",
        "source,target,from,to\n1,2,1990,1995\n2,3,1991,1995\n3,1,1990,1999\n",
        "ann,bob,knows\nbob,cy,likes\ncy,ann,knows\n",
        "5 6 1\n6 7 1\n7 5 1\n",
    ],
)
def test_ends_that_need_no_option(files, content):
    assert is_ring(files.read(content), 3)


@pytest.mark.parametrize(
    ("content", "ends"),
    [
        ("a\tpp\tb\nb\tpp\tc\nc\tpp\ta\n", "13"),
        ("a is b\nb has c\nc is a\n", "13"),
        ("3,2001,1\n1,2001,2\n2,2003,3\n", "13"),
        ("edge,p,q\n7,1,2\n3,2,3\n9,3,1\n", "23"),
        ("1,1,2\n2,2,3\n3,3,1\n", "23"),
        ("9,ann,bob\n9,bob,cy\n4,cy,ann\n", "23"),
        ("u,v,from,to\n1,2,1990,1995\n2,3,1991,1995\n3,1,1990,1999\n", "12"),
    ],
)
def test_ends_that_are_asked_for(files, content, ends):
    files.refuse(ENDS, content)
    assert is_ring(files.read(content, source_column=ends[0], target_column=ends[1]), 3)


@pytest.mark.parametrize("kind", ["count", "time", "rating", "fraction", "word"])
def test_another_column_is_passed_over_last_and_asked_about_elsewhere(files, kind):
    rng, size = np.random.default_rng(0), len(RANDOM)
    other = {
        "count": np.arange(size),
        "time": 1_600_000_000 + rng.integers(500, size=size),
        "rating": rng.integers(1, 6, size),
        "fraction": rng.random(size),
        "word": rng.choice(["cites", "likes"], size),
    }[kind]
    frame = RANDOM.assign(c=other)
    assert set(edges_of(files.read(frame.to_csv(index=False)))) == set(RANDOM.itertuples(index=False))
    for order in ("cab", "acb"):
        files.refuse(ENDS, frame[list(order)].to_csv(index=False))


@pytest.mark.parametrize(
    "frame",
    [
        RING.assign(year=[4, 5, 4, 5]).set_index("source"),
        RING.assign(year=[4, 5, 4, 5]).set_index(["source", "target"]),
        RING.assign(n=[0.5, 1, 2, 3]).set_index(["source", "target"]).rename_axis([None, None]),
        RING.set_axis(["p", "q"], axis=1).set_index("p"),
        RING.set_axis(["p", "q"], axis=1).set_axis([9, 3, 2, 7]),
    ],
)
def test_the_index_of_a_parquet_file(files, frame):
    assert is_ring(files.read(("e.parquet", frame.to_parquet)), 4)


@pytest.mark.parametrize(
    "name", ["weights", "Edge Weight", "w", "weight:float", "Weight (kg)", "link_weight"]
)
def test_a_column_that_is_plainly_the_weight(files, name):
    content = f"source,target,{name}\n0,1,5\n1,2,1\n2,0,1\n"
    assert edges_of(files.read(content)) == {(0, 1): 5, (0, 2): 1, (1, 2): 1}
    assert is_ring(files.read(content, unweighted=True), 3)


def test_several_weights(files):
    content = "source,target,old_weight,new_weight\n0,1,2,3\n"
    files.refuse("`weight` or `unweighted=True`", content)
    assert edges_of(files.read(content, weight="new weight")) == {(0, 1): 3}


def test_a_weight_of_zero_is_no_edge(files):
    graph = files.read("u,v,weight\n0,1,2\n1,0,0\n1,2,1e-400\n")
    assert (graph.nodes, edges_of(graph)) == (3, {(0, 1): 2})


@pytest.mark.parametrize(("separator", "middle"), [(";", "980"), (",", "980"), ("\t", "980"), (";", "2.980")])
def test_a_point_that_may_mark_thousands(files, separator, middle):
    content = f"source;target;weight\na;b;1.250\nb;c;{middle}\nc;a;12.000\n".replace(";", separator)
    files.refuse("Line 2 has '1.250'…`decimal=", content)
    assert edges_of(files.read(content, decimal=","))["a", "c"] == 12_000
    assert edges_of(files.read(content, decimal="."))["a", "b"] == 1.25


@pytest.mark.parametrize(
    "rows", ["a,b,1.250\nb,c,12.000\n", "a;b;1.250\nb;c;0.980\n", "a;b;1.250\nb;c;1.5\n"]
)
def test_a_point_that_marks_decimals(files, rows):
    assert edges_of(files.read(f"from,to,weight\n{rows}".replace(",", rows[1])))["a", "b"] == 1.25


@pytest.mark.parametrize(("thousand", "decimal"), [("1.000", ","), ("1,000", ".")])
def test_thousands_in_ids(files, thousand, decimal):
    content = f"from;to\n999;{thousand}\n{thousand};1\n"
    files.refuse(f"Line 2 has {thousand!r}…`decimal=", content)
    assert files.read(content, decimal=decimal).ids.tolist() == [1, 999, 1000]


@pytest.mark.parametrize("gap", ["NA", "nan", "NULL", "None", "\\N", "<NA>", "?", "-"])
def test_a_missing_end(files, gap):
    files.refuse(f"Line 3 has {gap!r}", f"source,target\n1,2\n2,{gap}\n{gap},3\n3,1\n")
    assert gap in files.read(f"source,target\nEU,{gap}\n").ids


HEXAGON = "1 1\n1 2\n2 2\n2 3\n3 3\n3 1\n"


@pytest.mark.parametrize(
    "top", ["% bip unweighted\n% 6 3 3\n", "% bip\n", ":START_ID(User) :END_ID(Film)\n", "%bip positive\n"]
)
def test_a_file_that_declares_two_kinds_of_id(files, top):
    graph = files.read(top + HEXAGON)
    assert is_ring(graph, 6)
    assert graph.ids.tolist() == ["source:1", "source:2", "source:3", "target:1", "target:2", "target:3"]


@pytest.mark.parametrize(
    "header", ["user,item", "userId,movieId", "Product_ID,customer_id", "author,paper", "uid,iid"]
)
def test_columns_that_are_named_for_two_kinds_of_thing(files, header):
    content = f"{header},rating\n" + HEXAGON.replace(" ", ",").replace("\n", ",3\n")
    files.refuse("`bipartite=True`…`bipartite=False`", content)
    assert is_ring(files.read(content, bipartite=True), 6)
    assert is_ring(files.read(content, bipartite=False), 3)
    assert files.read(f"{header}\n1,101\n2,101\n").ids.tolist() == [1, 2, 101]


def test_a_bipartite_graph_against_networkx(files):
    graph = nx.bipartite.random_graph(12, 30, 0.2, seed=0)
    rows = "".join(f"{a + 1}\t{b - 11}\t{a + b}\t16000\n" for a, b in graph.edges)
    ours = files.read(f"% bip posweighted\n% {len(graph.edges)} 12 30\n{rows}", "id,label\ntarget:10,x\n")
    nx.set_edge_attributes(graph, {(a, b): a + b for a, b in graph.edges}, "weight")
    np.testing.assert_equal(ours.adjacency.toarray(), nx.to_numpy_array(graph))
    assert np.flatnonzero(ours.labels == 0).tolist() == [21]


def test_what_else_konect_declares(files):
    assert files.read("% sym unweighted\n% 2 5 5\n1 2 1 7\n2 3 1 7\n").nodes == 5
    files.refuse("declares 3 edges, but 2 follow", "% sym unweighted\n% 3 5 5\n1 2\n2 3\n")
    files.refuse("Line 3 has the weight -1…`unweighted=True`", "% asym signed\n1 2 1\n2 3 -1\n")
    assert files.read("% asym signed\n1 2 1\n2 3 -1\n", unweighted=True).edges == 2


def random_edges(graph):
    return set(edges_of(graph)) == set(RANDOM.itertuples(index=False))


@pytest.mark.parametrize("names", [["row", "col", "data"], ["index", "neighbour", "rank"]])
def test_an_end_that_is_named_like_row_numbers(files, names):
    frame = RANDOM.assign(c=np.arange(len(RANDOM)) % 5).set_axis(names, axis=1)
    assert random_edges(files.read(frame.to_csv(index=False)))


@pytest.mark.parametrize("separator", " \t,")
@pytest.mark.parametrize("names", [("from", "to"), ("V1", "V2")])
def test_the_row_names_of_r(files, separator, names):
    frame = RANDOM.set_axis(names, axis=1).rename(str)
    assert random_edges(files.read(frame.to_csv(sep=separator, index_label=False, quoting=csv.QUOTE_STRINGS)))


@pytest.mark.parametrize("counts", ["300 1500", "300 300 1500"])
def test_a_first_row_that_may_be_counts(files, counts):
    frame = RANDOM.assign(c=1).iloc[:, : len(counts.split())]
    content = f"{counts}\n{frame.to_csv(sep=' ', index=False, header=False)}"
    files.refuse("`header=True` or `header=False`", content)
    assert random_edges(files.read(content, header=True))


def test_a_matrix_with_a_header_is_no_list_of_edges(files):
    names = [f"gene{at}" for at in range(30)]
    matrix = pd.DataFrame(np.random.default_rng(0).random((30, 30)), names, names)
    files.refuse("looks like a matrix", matrix.to_csv())


def test_an_adjacency_list_in_its_other_forms(files):
    ring = nx.cycle_graph(5)
    assert is_ring(files.read(("g.adjlist", lambda path: nx.write_adjlist(ring, path, delimiter=","))), 5)
    files.refuse("has a dict", ("g.adjlist", lambda path: nx.write_multiline_adjlist(ring, path)))


def test_a_count_of_nodes_beside_an_edge_index(files):
    graph = files.read(("g.npz", lambda path: np.savez(path, edge_index=RING.to_numpy().T, num_nodes=6)))
    assert (graph.nodes, graph.edges) == (6, 4)
