"""The PyG transform, against dense LAPACK on PyG's own Laplacian."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch_geometric import transforms
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_scipy_sparse_matrix, get_laplacian, to_dense_adj

from eigen_service import AddLaplacianEigenvectorPE, EigenError, eigenpairs
from eigen_storage.cache import open_cache, upkeep
from tests.service import gallery as g

GRAPHS = {
    "one node": g.from_edges(1, []),
    "no edges": g.from_edges(5, []),
    "fewer nodes than k": g.path(4),
    "isolated nodes": g.union(g.from_edges(3, []), g.path(7)),
    "pieces": g.union(g.cycle(5), g.random_graph(30, 0, weighted=True), g.path(2), g.from_edges(1, [])),
    "many without edges": g.from_edges(300, []),
    "a molecule's size": g.union(g.with_repeats(g.cycle(60), g.path(3), 5), g.path(9), g.from_edges(1, [])),
    "repeated values": g.union(g.cycle(1100), g.cycle(5), g.from_edges(2, [])),
}


def as_data(graph):
    edges, weights = from_scipy_sparse_matrix(graph.adjacency)
    return Data(edge_index=edges, edge_weight=weights, num_nodes=graph.nodes)


@pytest.mark.parametrize("name", GRAPHS)
def test_columns_are_the_laplacians_first_eigenvectors(name):
    data, k = as_data(GRAPHS[name]), 8
    edges, weights = get_laplacian(data.edge_index, data.edge_weight, "sym", num_nodes=data.num_nodes)
    laplacian = to_dense_adj(edges, edge_attr=weights)[0].numpy()
    values = np.linalg.eigvalsh(laplacian)[1 : k + 1]
    transform = AddLaplacianEigenvectorPE(k, cache=False)
    encoding = transform(data).laplacian_eigenvector_pe
    vectors, padding = np.hsplit(encoding.numpy(), [len(values)])
    assert encoding.shape == (data.num_nodes, k)
    np.testing.assert_allclose(laplacian @ vectors, vectors * values, atol=1e-6)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-5)
    assert not padding.any()
    assert torch.equal(transform(data).laplacian_eigenvector_pe, encoding)
    assert "laplacian_eigenvector_pe" not in data


@pytest.mark.parametrize(("operator", "normalisation"), [("sym", "sym"), ("laplacian", None)])
def test_values_come_with_a_mask_and_a_row_for_each_graph(operator, normalisation):
    graphs = [g.from_edges(1, []), g.path(4), GRAPHS["pieces"], GRAPHS["a molecule's size"], g.star(520)]
    graphs = [as_data(graph) for graph in graphs]
    for data in graphs:
        data.edge_weight = data.edge_weight.float()
    transform = AddLaplacianEigenvectorPE(5, "pe", operator=operator, values_name="values_pe", cache=False)
    batch = Batch.from_data_list([transform(data) for data in graphs])
    assert batch.values_pe_mask.sum(1).tolist() == [0, 3, 5, 5, 5]
    assert not batch.values_pe[~batch.values_pe_mask].any()
    for data, values, mask in zip(batch.to_data_list(), batch.values_pe, batch.values_pe_mask, strict=True):
        edges, weights = get_laplacian(data.edge_index, data.edge_weight, normalisation, None, data.num_nodes)
        laplacian = to_dense_adj(edges, edge_attr=weights)[0].double()
        torch.testing.assert_close(values[mask], torch.linalg.eigvalsh(laplacian)[1:6].float())
        torch.testing.assert_close(
            (laplacian @ data.pe.double()).float(), data.pe * values, atol=1e-4, rtol=0
        )


def test_only_new_arguments_change_what_a_data_set_remembers():
    earlier = "AddLaplacianEigenvectorPE(2, 'laplacian_eigenvector_pe', tol=1e-05, merge=None)"
    assert repr(AddLaplacianEigenvectorPE(2)) == earlier
    assert repr(AddLaplacianEigenvectorPE(2, operator="laplacian")) != earlier


def test_small_graphs_leave_the_cache_alone(tmp_path):
    AddLaplacianEigenvectorPE(4, cache=tmp_path)(as_data(g.path(511)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("attribute", ["pe", None])
@pytest.mark.parametrize("dtype", [None, torch.float32, torch.float64])
def test_it_stands_in_for_pygs(dtype, attribute):
    data = as_data(g.random_graph(40, 0, weighted=True))
    data.x, data.edge_weight = torch.ones(40), dtype and data.edge_weight.to(dtype)
    ours, theirs = (
        kind(5, attribute, True, maxiter=100)(data)[attribute or "x"]
        for kind in (AddLaplacianEigenvectorPE, transforms.AddLaplacianEigenvectorPE)
    )
    torch.testing.assert_close(ours, theirs * (ours * theirs).sum(0).sign(), atol=1e-4, rtol=0)


def test_large_graphs_are_cached_whatever_their_features(tmp_path):
    data, transform = as_data(g.random_graph(512, 0)), AddLaplacianEigenvectorPE(4, "pe", cache=tmp_path)
    first = transform(data).pe
    data.x = torch.full((512, 1), torch.nan)
    assert torch.equal(transform(data).pe, first)
    assert [entry.hits for entry in upkeep.entries(open_cache(tmp_path))] == [[5]]
    top = eigenpairs(data, 5, end="top", operator="sym", cache=False).top
    np.testing.assert_array_equal(first, top.vectors[:, 1:])


def test_forked_workers_solve_after_their_parent_has():
    data, transform = as_data(g.random_graph(512, 0)), AddLaplacianEigenvectorPE(4, "pe", cache=False)
    expected = transform(data).pe
    data.share_memory_()  # or the worker would move it there while it reads it for the second time
    loader = torch.utils.data.DataLoader(
        [data] * 2, None, num_workers=1, collate_fn=transform, multiprocessing_context="fork", timeout=120
    )
    torch.testing.assert_close([each.pe for each in loader], [expected] * 2)


@pytest.mark.parametrize(
    "threaded",
    [
        pytest.param("import numba; numba.njit(parallel=True)(lambda x: x.sum())(numpy.ones(9))", id="numba"),
        pytest.param("import torch; torch.set_num_threads(2); torch.ones(10**6).exp()", id="torch"),
    ],
)
def test_the_first_solve_may_come_after_the_fork(threaded):
    script = f"""
import os, signal, numpy, eigen_service
{threaded}
if not os.fork():
    signal.alarm(300)
    found = eigen_service.eigenpairs([(i, i + 1) for i in range(300)], 4, cache=False)
    print(len(found.top.values), flush=True)
    os._exit(0)
os.wait()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "4\n"


def test_a_graph_without_nodes():
    assert AddLaplacianEigenvectorPE(3, "pe")(Data(num_nodes=0)).pe.shape == (0, 3)


def test_unequal_weights_need_a_way_to_merge():
    data = Data(edge_index=torch.tensor([[0, 1], [1, 0]]), edge_weight=torch.tensor([1.0, 2.0]), num_nodes=2)
    with pytest.raises(EigenError, match="merge='sum'"):
        AddLaplacianEigenvectorPE(1)(data)
    assert AddLaplacianEigenvectorPE(1, "pe", merge="mean")(data).pe.prod() == pytest.approx(-0.5)


def test_a_tolerance_of_0_is_the_tightest():
    data = as_data(graph := g.random_graph(600, 0))
    vectors = AddLaplacianEigenvectorPE(3, "pe", tol=0, cache=False)(data).pe.numpy()
    products = graph.operator("sym") @ vectors
    assert np.linalg.norm(products - vectors * (products * vectors).sum(0), axis=0).max() <= 1e-9


@pytest.mark.parametrize(
    "arguments",
    [
        {"k": 0},
        {"k": 1.5},
        {"k": 2, "sigma": 0.1},
        {"k": 2, "tol": 1e-12},
        {"k": 2, "tol": -1},
        {"k": 2, "operator": "gcn"},
    ],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(EigenError, match=f"`{list(arguments)[-1]}`"):
        AddLaplacianEigenvectorPE(**arguments)
