"""`eigenpairs_each`, against dense LAPACK and against each graph alone."""

import json
import pickle

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data, InMemoryDataset

from eigen_service import Eigenpairs, InputError, eigenpairs, eigenpairs_each
from eigen_service.cli import main
from eigen_service.each import small, solving
from eigen_storage.cache import open_cache, upkeep
from tests.service import gallery as g

OPERATORS = ["gcn", "sym", "laplacian"]
AWKWARD = [
    g.from_edges(1, []),
    g.path(2),
    g.from_edges(30, []),
    g.cycle(64),
    g.star(40),
    g.complete(12),
    g.grid(8),
    g.hypercube(5),
    g.path(200),
    g.with_repeats(g.random_graph(30, 0, 2), g.cycle(6), 14),
    g.union(*[g.path(3)] * 21),
    g.union(g.from_edges(2, []), g.cycle(6), g.random_graph(50, 1, 2, weighted=True), g.star(5)),
    g.barely_joined(4, 12, 1e-18),
    g.from_matrix(1e-300 * g.random_graph(40, 0, 2).adjacency),
    g.from_matrix(1e9 * g.random_graph(40, 0, 2).adjacency),
]
MANY = [g.random_graph(50 + seed, seed, 2) for seed in range(10)] * 20


def as_data(graph, **fields):
    return Data(edge_index=torch.tensor(np.array(graph.adjacency.nonzero())).long(), **fields)


def assert_same(found, expected):
    assert len(found) == len(expected)
    for one, other in zip(found, expected, strict=True):
        for side, end in other.ends.items():
            np.testing.assert_allclose(one.ends[side].values, end.values, atol=1e-12)
            np.testing.assert_allclose(one.ends[side].vectors, end.vectors, atol=1e-6)
        assert one.ids.tolist() == other.ids.tolist()


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize(
    ("k", "end", "tol"),
    [(1, "both", 1e-5), (10, "both", 1e-5), (7, "top", 1e-9), (20, "bottom", 1e-2), (999, "both", 1e-5)],
)
def test_awkward_graphs_agree_with_dense_lapack(operator, k, end, tol):
    found = eigenpairs_each(AWKWARD, k, end=end, operator=operator, tol=tol)
    for graph, each in zip(AWKWARD, found, strict=True):
        g.assert_right(graph, each)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**16),
    motif=st.integers(2, 7),
    copies=st.integers(1, 12),
    clones=st.integers(0, 3),
    k=st.integers(1, 30),
    operator=st.sampled_from(OPERATORS),
    end=st.sampled_from(["both", "top", "bottom"]),
)
def test_planted_repeats(seed, motif, copies, clones, k, operator, end):
    planted = g.with_repeats(g.random_graph(25, seed, 3), g.random_graph(motif, seed, 3), copies)
    graph = g.union(planted, *[g.random_graph(motif, seed, 2)] * clones, g.from_edges(1 + seed % 2, []))
    g.assert_right(graph, eigenpairs_each([graph], k, end=end, operator=operator)[0])


def test_sparse_graphs_are_sliced_and_dense_ones_are_not():
    path, dense = eigenpairs_each([g.path(300), g.random_graph(60, 0, 20)], 10, operator="laplacian")
    assert (path.solvers, dense.solvers) == (("slicing",), ("dense",))
    np.testing.assert_allclose(path.bottom.values, 2 - 2 * np.cos(np.pi * np.arange(10) / 300), atol=1e-12)


def test_start_vectors_that_miss_an_eigenvector_do_not_hide_it(monkeypatch):
    """Without the first path's vectors, the pairs that are found are exact but not the outermost."""
    reference, noise = solving._random_numbers()
    blind = np.where(np.arange(len(noise))[:, None] < 70, 0, noise)
    monkeypatch.setattr(solving, "_random_numbers", lambda: (reference, blind))
    graph = g.union(g.path(70), g.star(3), g.path(30))
    for k in range(1, 6):
        for end in ("top", "bottom"):
            g.assert_right(graph, eigenpairs_each([graph], k, end=end)[0])


def test_a_graph_that_fails_its_checks_is_solved_alone(monkeypatch):
    monkeypatch.setattr(small, "solve", lambda *_: None)
    g.assert_right(AWKWARD[3], eigenpairs_each([AWKWARD[3]], 3, operator="laplacian")[0])


def test_a_large_graph_among_small_ones(tmp_path):
    graphs = [g.path(5), g.random_graph(solving.LARGE, 0), g.path(400)]
    for status in ("miss", "hit"):
        found = eigenpairs_each(graphs, 4, operator="laplacian", cache=tmp_path)
        for graph, each in zip(graphs, found, strict=True):
            g.assert_right(graph, each)
        assert (found.cache, found[1].solvers) == (status, ("block",))
        assert [each.bottom.vectors.itemsize for each in found] == [4, 4, 8]
    assert len(upkeep.entries(open_cache(tmp_path))) == 1


def test_every_kind_of_graph_gives_what_it_gives_alone():
    plain, weighted = g.random_graph(9, 3, 3), g.random_graph(12, 1, weighted=True)
    edges, weights = np.array(plain.adjacency.nonzero()), torch.tensor(weighted.adjacency.data)
    graphs = [
        *(plain, edges, edges.T, edges.T.tolist(), torch.tensor(edges), plain.adjacency.astype(bool)),
        *(weighted.adjacency, sp.csr_matrix(sp.triu(weighted.adjacency)), weighted.adjacency.tocoo()),
        as_data(plain, x=torch.ones(9, 1)),
        *(as_data(weighted, num_nodes=12, edge_weight=each) for each in (weights, weights.float())),
        nx.path_graph("abcde"),
    ]
    for merge in (None, "sum"):
        alone = [eigenpairs(graph, 3, merge=merge) for graph in graphs]
        assert_same(eigenpairs_each(iter(graphs), 3, merge=merge), alone)


@pytest.mark.parametrize("counted_by", ["x", "num_nodes"])
@pytest.mark.parametrize("weighted", [False, True])
def test_data_sets_and_batches(counted_by, weighted):
    items = []
    for graph in (g.random_graph(nodes, 1, weighted=True) for nodes in (7, 12, 9)):
        fields = {"x": torch.ones(graph.nodes, 2), "num_nodes": graph.nodes}
        weights = torch.tensor(graph.adjacency.data) if weighted else None
        items.append(as_data(graph, edge_weight=weights, **{counted_by: fields[counted_by]}))
    expected, dataset = [eigenpairs(item, 2) for item in items], InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(items)
    assert_same(eigenpairs_each(Batch.from_data_list(items), 2), expected)
    assert_same(eigenpairs_each(dataset, 2), expected)
    assert dataset[2].num_nodes == 9  # which it now keeps as a Data
    assert_same(eigenpairs_each(dataset[[2, 0]], 2), [expected[2], expected[0]])
    dataset.transform = lambda _: items[1]
    assert_same(eigenpairs_each(dataset, 2), [expected[1]] * 3)


def test_the_result_is_a_sequence():
    found = eigenpairs_each([Data(num_nodes=0), g.path(3), nx.Graph(), g.path(5)], 2, operator="laplacian")
    assert [each.top.vectors.shape for each in found] == [(0, 0), (3, 2), (0, 0), (5, 2)]
    assert isinstance(found[-1], Eigenpairs)
    assert_same(pickle.loads(pickle.dumps(found))[1::2], [found[np.int64(1)], found[torch.tensor(3)]])
    with pytest.raises(IndexError):
        found[4]
    assert list(eigenpairs_each([], 3)) == []
    assert len(eigenpairs_each([Data(num_nodes=0)], 3)) == 1


def test_a_graphs_result_does_not_depend_on_its_company():
    alone, among = eigenpairs_each([AWKWARD[9]], 10)[0], eigenpairs_each(AWKWARD * 2, 10)[len(AWKWARD) + 9]
    np.testing.assert_array_equal(alone.bottom.vectors, among.bottom.vectors)


@pytest.mark.parametrize(
    ("graphs", "cause"),
    [
        (as_data(g.path(3), num_nodes=3), "not a collection"),
        (g.path(3).adjacency, "not a collection"),
        (3, "not a collection"),
        ([g.path(3), "edges.csv"], "Graph 1: A str is not a graph"),
        ([as_data(g.path(4), num_nodes=3), g.path(3)], "Graph 0: An edge ends at node 3"),
        ([g.path(3), np.array([[0, 1, 2], [1, 2, -1]])], "Graph 1: An edge ends at node -1"),
        ([g.path(3), sp.csr_array([[0, 1], [2, 0]])], "Graph 1: The edge between nodes 0 and 1"),
        (
            Batch.from_data_list([as_data(g.path(4), num_nodes=3), as_data(g.path(3), num_nodes=3)]),
            "joins two",
        ),
    ],
)
def test_faults_name_their_graph(graphs, cause):
    with pytest.raises(InputError, match=cause):
        eigenpairs_each(graphs, 2)


def test_one_entry_serves_the_same_request_only(tmp_path):
    first, second = (eigenpairs_each(MANY, 3, cache=tmp_path) for _ in range(2))
    assert (first.cache, second.cache, second[0].cache) == ("miss", "hit", "hit")
    assert_same(second[:12], first[:12])
    for other in ({"k": 2}, {"tol": 1e-6}, {"end": "top"}, {"operator": "sym"}, {"graphs": MANY[::-1]}):
        assert eigenpairs_each(**{"graphs": MANY, "k": 3} | other, cache=tmp_path).cache == "miss"
    assert eigenpairs_each(MANY[:5], 3, cache=tmp_path).cache == "off"
    assert len(upkeep.entries(open_cache(tmp_path))) == 6


def test_the_commands_look_after_a_collections_entry(tmp_path, caplog):
    def command(*words):
        result = CliRunner().invoke(main, ["cache", *words, "--cache", str(tmp_path), "--json"])
        return json.loads(result.stdout)

    def damage():
        for file in tmp_path.rglob("narrow.0"):
            file.write_bytes(file.read_bytes()[::-1])

    expected = eigenpairs_each(MANY, 3, cache=tmp_path)
    (row,) = command("ls")["entries"]
    assert (row["graph"], row["nodes"], row["k"], row["state"]) == ("200-graphs", 10_900, 3, "ready")
    assert command("verify") == {"checked": 1, "damaged": []}
    damage()
    assert command("verify")["damaged"] == [{"id": row["id"], "fault": "arrays/narrow.0 fails its checksum"}]
    assert len(command("prune")["removed"]) == 1

    eigenpairs_each(MANY, 3, cache=tmp_path)
    damage()
    assert_same(eigenpairs_each(MANY, 3, cache=tmp_path)[:12], expected[:12])
    assert "is damaged" in caplog.text
    assert len(command("rm", "200-graphs")["removed"]) == 2
    assert not open_cache(tmp_path).place.files()


def test_a_cache_that_fails_costs_a_warning(tmp_path, caplog):
    (tmp_path / "file").touch()
    g.assert_right(MANY[-1], eigenpairs_each(MANY, 3, cache=tmp_path / "file")[-1])
    assert "not added to the cache" in caplog.text
