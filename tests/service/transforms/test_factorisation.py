"""The node orders and the sparse Cholesky factor, against dense LAPACK."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from eigen_service.linalg.cpu import CpuKernels
from eigen_service.linalg.operator import FLOAT64, EndOperator
from eigen_service.reduction.locality import WINDOW, nearby_order, renumbered
from eigen_service.transforms.elimination import cheap_elimination
from eigen_service.transforms.shift_invert import ShiftInvert
from eigen_storage.records.graph import Graph, undirected
from tests.service import gallery as g


@settings(deadline=None, derandomize=True, max_examples=60)
@given(
    nodes=st.integers(1, 200),
    degree=st.integers(0, 6),
    hubs=st.integers(0, 3),
    kind=st.sampled_from(["gcn", "sym"]),
    sign=st.sampled_from([1, -1]),
)
def test_shift_invert_solves_above_the_spectrum_and_refuses_inside_it(nodes, degree, hubs, kind, sign):
    rng = np.random.default_rng([nodes, degree])
    source = np.append(rng.integers(nodes, size=nodes * degree // 2), np.repeat(np.arange(hubs) % nodes, 150))
    matrix = Graph(undirected(nodes, source, rng.integers(nodes, size=len(source)))).operator(kind)
    operator, dense = EndOperator(matrix, sign, FLOAT64, CpuKernels(), rng), sign * matrix.toarray()
    largest, elimination = np.linalg.eigvalsh(dense)[-1], cheap_elimination(matrix, 1e5, 1e8)
    assert ShiftInvert.at(largest - 1e-6, operator, elimination) is None

    x, out = operator.random(), operator.empty(1)
    ShiftInvert.at(largest + 1e-3, operator, elimination).apply(operator, x, out, None)
    np.testing.assert_allclose(out, np.linalg.solve((largest + 1e-3) * np.eye(nodes) - dense, x), atol=1e-7)


def test_a_chain_is_factorised_without_fill():
    assert cheap_elimination(g.path(5000).adjacency, 1000, 1e9).counts.max() == 1


def test_only_flat_graphs_that_fit_are_factorised():
    assert cheap_elimination(g.grid(300).adjacency, 1000, 1e9)
    assert not cheap_elimination(g.grid(300).adjacency, 1000, 1e7)
    assert not cheap_elimination(g.product(g.grid(45), g.path(45)).adjacency, 1000, 1e12)


@pytest.mark.parametrize("isolated", [0, 100])
def test_the_nearby_order_gathers_planted_communities(isolated):
    rng, nodes, size = np.random.default_rng(0), 20_000, 200
    source = rng.integers(nodes, size=10 * nodes)
    target = source // size * size + rng.integers(size, size=len(source))
    names = rng.permutation(nodes + isolated)
    adjacency = undirected(nodes + isolated, names[source], names[target])
    order = nearby_order(adjacency)
    assert sorted(order) == list(range(nodes + isolated))
    ordered = sp.coo_array(renumbered(adjacency, order))
    assert (ordered != adjacency[order][:, order]).nnz == 0
    assert np.mean(np.abs(ordered.row - ordered.col) < WINDOW) > 0.9
