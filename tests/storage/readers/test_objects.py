"""Graphs that are already in memory, and the adjacency matrix that every graph ends as."""

import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel
from torch_geometric.data import Data, HeteroData, TemporalData
from torch_geometric.transforms import GCNNorm, ToSparseTensor
from torch_geometric.utils import from_networkx

from eigen_service import AddLaplacianEigenvectorPE
from eigen_storage.errors import InputError
from eigen_storage.readers import as_graph
from eigen_storage.records import adjacency
from eigen_storage.records.graph import Graph, undirected

EDGES = np.array([[0, 1], [1, 4], [4, 1], [2, 2]])
INDEX = torch.tensor(EDGES.T)
EXPECTED = Graph(undirected(5, *EDGES.T))


@pytest.mark.parametrize(
    "thing",
    [
        EXPECTED,
        EDGES,
        EDGES.T.astype(np.uint8),
        EDGES.astype(float),
        EDGES.tolist(),
        INDEX,
        INDEX.T,
        torch.tensor([[0, 4], [1, 1]]),
        sp.coo_matrix((np.ones(4), EDGES.T), shape=(5, 5)),
        sp.lil_array(EXPECTED.adjacency),
        Data(edge_index=INDEX, num_nodes=5),
        nx.from_scipy_sparse_array(EXPECTED.adjacency),
        nx.from_scipy_sparse_array(EXPECTED.adjacency, create_using=nx.MultiDiGraph),
    ],
)
def test_every_kind_keeps_its_numbering(thing):
    graph = as_graph(thing)
    assert (graph.fingerprint, graph.ids) == (EXPECTED.fingerprint, None)


def test_networkx_keeps_its_order_and_weights():
    graph = as_graph(nx.Graph([("z", "a", {"weight": 2}), ("a", (0, 1))]))
    assert graph.ids.tolist() == ["z", "a", "(0, 1)"]
    assert graph.adjacency.toarray().tolist() == [[0, 2, 0], [2, 0, 1], [0, 1, 0]]
    assert as_graph(nx.Graph([(5, 3)])).ids.tolist() == [5, 3]
    unequal = nx.DiGraph([("a", "b", {"weight": 2}), ("b", "a", {"weight": 3})])
    assert as_graph(unequal, merge="sum").adjacency[0, 1] == 5
    with pytest.raises(InputError, match="between nodes a and b"):
        as_graph(unequal)


@pytest.mark.parametrize("x", [torch.eye(6, dtype=torch.bfloat16), torch.eye(6).to_sparse()])
def test_a_pyg_data(x):
    role = torch.tensor([[0, 1], [1, 0], [0, 0], [2, 2], [0, 1], [3, 3]])
    data = Data(
        x,
        INDEX,
        edge_weight=torch.tensor([2.0, 3, 3, 1], requires_grad=True),
        y=torch.tensor([0, 1, -1, 1, 0, 0]),
        train_mask=(role == 0).to(torch.uint8),
        val_mask=role == 1,
        test_mask=role[:, 0] == 2,
    )
    graph = as_graph(data)
    assert (graph.nodes, graph.adjacency[4, 1], graph.labels.tolist()) == (6, 3, data.y.tolist())
    np.testing.assert_equal(sp.csr_array(graph.features).toarray(), np.eye(6, dtype=np.float32), strict=True)
    assert [np.flatnonzero(mask).tolist() for mask in graph.splits.train] == [[0, 4], [1]]
    assert [np.flatnonzero(mask).tolist() for mask in graph.splits.test] == [[3], [3]]


def test_only_a_class_for_each_node_is_a_label():
    for y in (torch.tensor([3]), torch.linspace(0, 1, 5), torch.zeros(5, 3), 2.5):
        assert as_graph(Data(edge_index=INDEX, y=y, num_nodes=5)).labels is None
    assert len(as_graph(Data(edge_index=INDEX, y=torch.zeros(5, 1), num_nodes=5)).splits) == 10


def test_a_data_without_edges():
    graph = as_graph(Data(x=torch.ones(3)))
    assert (graph.nodes, graph.edges, graph.features.shape) == (3, 0, (3, 1))


@pytest.mark.parametrize(
    ("thing", "cause"),
    [
        ("edges.csv", "A str is not a graph"),
        (np.ones((4, 5)), "E×2 or 2×E"),
        (np.array([[0, 1], [2, 3]]), "each row or in each column"),
        (EDGES - 1, "ends at node -1"),
        (EDGES / 3, "whole node numbers"),
        (EDGES * 10**12, "past the limit"),
        (np.empty((2, 0), int), "no nodes"),
        ([[0, 1], [2]], "cannot be read"),
        (sp.eye_array(2, 3), "square"),
        (nx.Graph(), "no nodes"),
        (nx.Graph([(0, 1, {"weight": "heavy"})]), "not a number"),
        (HeteroData(), "to_homogeneous"),
        (Data(edge_index=INDEX, num_nodes=3), "ends at node 4"),
        (Data(edge_index=INDEX, num_nodes=5, edge_weight=torch.ones(2)), "2 values for 4 edges"),
        (Data(edge_index=INDEX, num_nodes=5, edge_weight=-torch.ones(4)), "finite and positive"),
        (Data(num_nodes=5, y=torch.zeros(5), train_mask=torch.ones(3)), "do not fit 5 nodes"),
    ],
)
def test_what_is_no_graph_is_refused(thing, cause):
    with pytest.raises(InputError, match=cause):
        as_graph(thing)


def test_neither_torch_nor_networkx_is_imported():
    loaded = "{'torch', 'networkx'} & set(sys.modules)"
    code = f"import sys, eigen_storage.readers; eigen_storage.readers.as_graph([[0, 1]]); print({loaded})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@given(
    listed=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(1, 9))),
    merge=st.sampled_from([None, "sum", "mean", "min", "max"]),
    threaded_from=st.sampled_from([0, adjacency.THREADED_FROM]),
)
def test_simplifying_against_plain_python(listed, merge, threaded_from):
    source, target, weights = np.array(listed, int).reshape(-1, 3).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adjacency, "THREADED_FROM", threaded_from)
        simple = adjacency.simplify(6, source, target, weights if merge else None, merge=merge)
    arcs = [(a, b) for a, b, _ in listed if a != b]
    expected = np.zeros((6, 6))
    for a, b in arcs:
        repeats = [weight for *ends, weight in listed if set(ends) == {a, b}]
        expected[a, b] = expected[b, a] = getattr(np, merge)(repeats) if merge else 1
    np.testing.assert_equal(simple.adjacency.toarray(), expected)
    assert Graph(simple.adjacency).fingerprint == Graph(sp.csr_array(expected)).fingerprint
    assert (simple.self_loops, simple.duplicates) == (len(listed) - len(arcs), len(arcs) - len(set(arcs)))
    assert simple.one_way == sum((b, a) not in arcs for a, b in set(arcs))


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_features_must_be_finite(kind, value):
    features = kind(np.float32([[1, 0], [0, 0], [0, value]]))
    with pytest.raises(InputError, match="first at node c, column 1"):
        Graph(undirected(3, *EDGES[:1].T), ids=np.array(["a", "b", "c"]), features=features)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [np.array, sp.csr_array, torch.tensor])
def test_a_kernel_is_symmetric_to_its_rounding(dtype, kind):
    kernel = rbf_kernel(np.random.default_rng(0).normal(3, size=(200, 20)).astype(dtype), gamma=0.5)
    kernel[np.triu_indices(200)] *= 1 + np.finfo(dtype).eps
    assert (kernel != kernel.T).any()
    ours = as_graph(kind(kernel)).adjacency.toarray()
    np.testing.assert_equal(ours, ours.T)
    np.testing.assert_allclose(ours + np.diag(kernel.diagonal()), kernel, rtol=1e-4, atol=1e-37)
    kernel[0, 1] *= 1.001
    with pytest.raises(InputError, match="between nodes 0 and 1"):
        as_graph(kind(kernel))


def test_normalised_and_zero_weights_of_pyg():
    data = from_networkx(nx.karate_club_graph())
    data = GCNNorm()(Data(edge_index=data.edge_index, edge_weight=data.weight / 7, num_nodes=34))
    assert as_graph(data).edges == 78
    graph = as_graph(Data(edge_index=INDEX, edge_weight=torch.tensor([0.0, 3, 3, 1]), num_nodes=5))
    assert graph.adjacency.todok().keys() == {(1, 4), (4, 1)}


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    "make",
    [
        lambda a: a.numpy(),
        lambda a: a.bool().numpy(),
        lambda a: a,
        lambda a: a.to_sparse(),
        lambda a: a.to_sparse_csr(),
        lambda a: Data(adj=a, num_nodes=5),
        lambda a: ToSparseTensor()(Data(edge_index=a.nonzero().T, num_nodes=5)),
    ],
)
def test_an_adjacency_matrix_of_any_kind(make):
    assert as_graph(make(torch.tensor(EXPECTED.adjacency.toarray()))).fingerprint == EXPECTED.fingerprint


@pytest.mark.parametrize(
    ("thing", "conversion"),
    [
        (Data(pos=torch.eye(3), face=torch.tensor([[0], [1], [2]])), "FaceToEdge"),
        (Data(pos=torch.eye(3)), "KNNGraph"),
        (TemporalData(src=INDEX[0], dst=INDEX[1], t=torch.arange(4)), "data.src, data.dst"),
        (HeteroData({("a", "to", "a"): {"edge_index": INDEX}}), "to_homogeneous"),
    ],
)
def test_a_data_whose_edges_are_yet_to_be_made(thing, conversion):
    for use in (as_graph, AddLaplacianEigenvectorPE(1)):
        with pytest.raises(InputError, match=conversion):
            use(thing)


@pytest.mark.parametrize("dtype", [float, np.int8])
def test_repeated_entries_are_summed_as_scipy_does(dtype):
    matrix = sp.coo_array((np.array([100, 100, 1], dtype), ([0, 0, 1], [1, 1, 2])), (3, 3))
    assert as_graph(matrix).adjacency.toarray().tolist() == [[0, 200, 0], [200, 0, 1], [0, 1, 0]]
    assert matrix.nnz == 3


def test_parallel_edges_are_summed_as_networkx_does():
    graph = nx.MultiGraph([(0, 1, {"weight": 2}), (1, 0, {"weight": 2}), (1, 2, {"weight": 5}), (2, 1)])
    np.testing.assert_equal(as_graph(graph).adjacency.toarray(), nx.to_numpy_array(graph))
    assert as_graph(graph, merge="max").adjacency[1, 2] == 5
    assert as_graph(nx.MultiGraph([(0, 1), (0, 1)])).adjacency[0, 1] == 1


def test_features_as_a_plain_list():
    data = Data(x=[[1, 2], [3, 4]], edge_index=torch.tensor([[0], [1]]), num_nodes=2)
    assert as_graph(data).features.tolist() == [[1, 2], [3, 4]]
