"""The plain modules, as a user's own model would hold them."""

import copy
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric import EdgeIndex

from eigen_storage.errors import InputError
from eigen_storage.records.spectrum import Spectrum
from eigen_storage.store import chunks
from eigen_storage.system import threads
from eigen_trainer.models.ppgnn import BinSettings
from eigen_trainer.nn import ClenshawConv, PiecewiseFilter
from eigen_trainer.ops import kernels
from tests.trainer.equations import Terms, clenshaw_layers, gcn_operator, normalised, piecewise, shaken
from tests.trainer.oracles import communities, dense_spectrum, dense_store

GRAPH = communities(14, triangles=1)
SPECTRUM = dense_spectrum(GRAPH, 5)
EDGES = torch.from_numpy(np.stack(sp.triu(GRAPH.adjacency).nonzero())).long()
X = torch.randn(GRAPH.nodes, 4, generator=torch.Generator().manual_seed(0))


@pytest.fixture(params=["filter", "conv"])
def module(request):
    """A module, and what it takes beside x."""
    torch.manual_seed(0)
    if request.param == "filter":
        return shaken(PiecewiseFilter(SPECTRUM, bins=2, degree=2)), ()
    return shaken(ClenshawConv(4, 3)), (EDGES,)


@pytest.mark.parametrize(("end", "names"), [(None, ["low", "high"]), ("bottom", ["high"])])
@pytest.mark.parametrize("opened", [False, True])
def test_the_filter_is_equation_5(store, opened, end, names):
    source = store if opened else dense_spectrum(store.graph, 24)
    layer = shaken(PiecewiseFilter(source, 20, bins=3, end=end))
    terms = Terms(store.graph, BinSettings(k=20, bins=3), layer.state_dict())
    matrix, x = piecewise(terms, names, gpr=False), torch.tensor(terms.x, dtype=torch.float32)
    np.testing.assert_allclose(layer(x).detach(), matrix @ terms.x, atol=1e-5)
    torch.testing.assert_close(layer(torch.stack([x, 2 * x]))[1], 2 * layer(x))
    values, u = np.linalg.eigh(terms.a)
    np.testing.assert_allclose(layer.response(values), np.diag(u.T @ matrix @ u), atol=1e-5)
    assert layer.penalty() > 0


@pytest.mark.parametrize("end", ["top", "bottom"])
def test_a_spectrum_of_one_end_gives_that_ends_filter(end):
    single = Spectrum.of("gcn", 5, 1e-5, {end: SPECTRUM.ends[end]}, SPECTRUM.certificate, ())
    torch.testing.assert_close(PiecewiseFilter(single)(X), PiecewiseFilter(SPECTRUM, end=end)(X))


def test_each_channel_has_its_own_response():
    layer, single = shaken(PiecewiseFilter(SPECTRUM, channels=4)), PiecewiseFilter(SPECTRUM)
    values = SPECTRUM.top.values
    for channel, gamma in enumerate(layer.pieces.gamma):
        single.load_state_dict({"pieces.gamma": gamma})
        torch.testing.assert_close(layer(X)[:, channel], single(X)[:, channel])
        np.testing.assert_allclose(layer.response(values)[channel], single.response(values), atol=1e-6)
    with pytest.raises(InputError, match=r"shape \(17, 4\)"):
        layer(X[:, :1])


def test_layers_share_the_mapped_files_and_a_pickle_needs_none(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "VECTOR_ROWS", 7)
    monkeypatch.setattr(chunks, "VECTOR_COLUMNS", 2)
    store = dense_store(tmp_path / "eig.zarr", GRAPH, 5)
    layers = [PiecewiseFilter(store), PiecewiseFilter(store, bins=2)]
    layers.append(copy.deepcopy(layers[0]))
    for layer in layers:
        layer(X)
    assert Path("/proc/self/maps").read_text().count(str(store.path / "top/vectors")) == 3 * 3
    assert len({id(end) for layer in layers for end, _ in layer._ends}) == 2
    saved = pickle.dumps(layers[0])
    shutil.rmtree(store.path)
    torch.testing.assert_close(pickle.loads(saved)(X), PiecewiseFilter(SPECTRUM)(X))


def test_the_conv_keeps_to_torchs_number_of_threads(monkeypatch):
    before, found = torch.get_num_threads(), []
    monkeypatch.setattr(threads, "parallel_kernel", lambda *_: lambda: found.append(numba.get_num_threads()))
    torch.set_num_threads(1)
    ClenshawConv(4, 3)(X, EDGES)
    kernels.parallel_kernel(None)()
    found += [torch.get_num_threads(), kernels.thread_count()]
    torch.set_num_threads(before)
    assert found == [1, 1, 1]


def expected(conv, a):
    return clenshaw_layers(a, X.numpy(), *(p.numpy(force=True) for p in conv.parameters()), lam=1.0)


@pytest.mark.parametrize(
    "edges",
    [
        pytest.param(EDGES, id="one direction"),
        pytest.param(torch.cat([EDGES, EDGES.flip(0), EDGES[[0, 0]]], 1), id="both, and self-loops"),
        pytest.param(EdgeIndex(EDGES), id="EdgeIndex"),
        pytest.param(EDGES.int().numpy(), id="NumPy"),
        pytest.param(sp.csr_matrix(GRAPH.adjacency), id="SciPy"),
        pytest.param(torch.tensor(GRAPH.adjacency.toarray()).to_sparse_coo(), id="COO"),
        pytest.param(torch.tensor(GRAPH.adjacency.toarray()).to_sparse_csr(), id="CSR"),
    ],
)
def test_the_conv_takes_a_graph_in_any_form(edges):
    conv = shaken(ClenshawConv(4, 3))
    np.testing.assert_allclose(conv(X, edges).detach(), expected(conv, gcn_operator(GRAPH)), atol=1e-5)


def test_the_conv_notices_a_graph_that_changes_in_place():
    conv, weights = shaken(ClenshawConv(4, 3)), torch.ones(EDGES.shape[1])
    with torch.inference_mode():
        conv(X, EDGES, weights)
    conv(X, EDGES, weights).sum().backward()
    weights[::2] = 3
    half = sp.coo_array((weights.numpy(), tuple(EDGES.numpy())), GRAPH.adjacency.shape).toarray()
    a = normalised(half + half.T + np.eye(len(half)))
    np.testing.assert_allclose(conv(X, EDGES, weights).detach(), expected(conv, a), atol=1e-5)


def test_gradients_pass_gradcheck(module):
    layer, rest = module
    names, weights = zip(*layer.double().named_parameters(), strict=True)

    def forward(x, *weights):
        return torch.func.functional_call(layer, dict(zip(names, weights, strict=True)), (x, *rest))

    assert torch.autograd.gradcheck(forward, (X.double().requires_grad_(), *weights), fast_mode=True)


def test_copies_types_devices_and_state_behave(module):
    layer, rest = module
    out, twin = layer(X, *rest), shaken(copy.deepcopy(layer))
    assert not twin(X, *rest).equal(out)
    assert layer.state_dict().keys() == dict(layer.named_parameters()).keys()
    twin.load_state_dict(layer.state_dict())
    assert twin(X, *rest).equal(out)
    torch.testing.assert_close(twin.double()(X.double(), *rest), out.double(), atol=1e-5, rtol=0)
    assert all(each.is_meta for each in (*twin.to("meta").parameters(), *twin.buffers()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PiecewiseFilter("eig.zarr"), "a spectrum or an opened store, not str"),
        (lambda: PiecewiseFilter(replace(SPECTRUM, operator="laplacian")), "operator gcn or sym"),
        (lambda: PiecewiseFilter(SPECTRUM, 6), "holds 5 pairs per end"),
        (lambda: PiecewiseFilter(SPECTRUM, bins=0), "bins must be a whole number from 1"),
        (lambda: PiecewiseFilter(SPECTRUM, end="low"), "end must be one of top, bottom"),
        (lambda: PiecewiseFilter(SPECTRUM)(X[1:]), r"shape \(17, channels\)"),
        (lambda: ClenshawConv(0), "channels must be a whole number from 1"),
        (lambda: ClenshawConv(4, dropout=1), "^dropout must be"),
        (lambda: ClenshawConv(5)(X, EDGES), r"x must be \(nodes, 5\)"),
        (lambda: ClenshawConv(4)(X.double(), EDGES), "not .* torch.float64"),
        (lambda: ClenshawConv(4)(X, EDGES.T), r"shape \(2, edges\)"),
        (lambda: ClenshawConv(4)(X[:-1], EDGES), "names node 16"),
        (lambda: ClenshawConv(4)(X[:-1], GRAPH.adjacency), "x has 16 rows"),
        (lambda: ClenshawConv(4)(X, EDGES, torch.ones(3)), "edge_weight must have the shape"),
        (lambda: ClenshawConv(4)(X, EDGES, -torch.ones(EDGES.shape[1])), "finite and positive"),
        (lambda: ClenshawConv(4)(X, EDGES, torch.ones(EDGES.shape[1], requires_grad=True)), "Detach"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
