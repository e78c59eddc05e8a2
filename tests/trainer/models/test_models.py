"""The contract that every model keeps, and each model against its equation."""

import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pytest
import scipy.sparse as sp
import torch
from optuna.trial import TrialState

from eigen_storage.errors import InputError, ResourceError, StoreError
from eigen_storage.records.graph import undirected
from eigen_storage.store import open_store
from eigen_storage.system import libraries
from eigen_trainer import models
from eigen_trainer.config.configuration import Config
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import Fit, FitSpec
from eigen_trainer.fitting.loop import batch_width, train
from eigen_trainer.fitting.planning import complete, fit_specs
from eigen_trainer.models import MODELS
from eigen_trainer.ops.placement import Placement
from eigen_trainer.runs.checkpoints import Checkpoint, Origin
from eigen_trainer.sweeps.space import search_space
from eigen_trainer.sweeps.trials import Trial, train_trials
from tests.trainer.equations import expected_logits, gcn_operator, normalised, shaken
from tests.trainer.oracles import communities, dense_store, renumbered

CPU = Placement.named("cpu")
K, EPOCHS = 12, 4
SMALL = {"hidden": 12, "order": 3, "layers": 3, "heads": 2, "components": 35}
ORDER = np.random.default_rng(0).permutation(69)
every_model = pytest.mark.parametrize("name", MODELS)


def awkward(dense):
    """69 nodes with weighted edges, repeated eigenvalues, an isolated node and a row of zero features."""
    graph = communities(60, dense=dense, triangles=2, leaves=3)
    edges = sp.triu(graph.adjacency[:-1, :-1]).tocoo()
    adjacency = undirected(graph.nodes, edges.row, edges.col, 1.0 + (edges.col < 60) * (edges.row % 3))
    features = sp.diags_array(np.arange(graph.nodes) != 5, dtype=np.float32) @ graph.features
    return replace(graph, adjacency=adjacency, features=features)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder, graph = tmp_path_factory.mktemp("models"), awkward(dense=False)
    return {
        "sparse": dense_store(folder / "sparse", graph, K),
        "dense": dense_store(folder / "dense", awkward(dense=True), K),
        "moved": dense_store(folder / "moved", renumbered(graph, ORDER), K, scramble=1),
        "sym": dense_store(folder / "sym", graph, K, operator="sym"),
    }


@pytest.fixture(scope="module")
def problem(stores):
    return Problem(stores["sparse"], CPU, K)


def spec(name, split=0, **settings):
    """A small model, and no weight decay, which would move even a weight that gets no gradient."""
    kind = MODELS[name].settings_type
    known = kind.model_fields.keys()
    small = SMALL | {"epochs": EPOCHS, "k": K} | {key: 0 for key in known if key.endswith("_decay")}
    small |= {"lr_decay": 0.99} | ({"hidden": 3} if name == "ppgnn-filter-first" else {})
    if name == "linkx":
        # Its norm cancels the bias of a unit that is always on, which Adam would move by rounding errors.
        small["weight_decay"] = kind().weight_decay
    settings = {key: value for key, value in (small | settings).items() if key in known}
    return FitSpec(name, kind(**settings), split, 0)


def trained(problem, *specs):
    fits = [Fit(problem, each) for each in specs]
    for _ in train(problem, fits):
        pass
    return fits


def evaluate(model):
    return model.eval().predict().numpy()


def assert_equation(store, each, dtype=torch.float32):
    model = shaken(each.build(Problem(store, replace(CPU, dtype=dtype), K)))
    expected = expected_logits(each.model, store.graph, each.settings, model.state_dict())
    assert expected.std() > 0.01
    np.testing.assert_allclose(evaluate(model), expected, atol=2e-5)


@pytest.fixture(scope="module", params=MODELS)
def fit(request, problem):
    """Trained beside a fit with other settings, to whose sizes it is padded if its model allows that."""
    model, larger = MODELS[request.param], {"hidden": 14, "order": 4, "layers": 4, "bins": 5, "degree": 5}
    larger = {
        name: larger[name] for name in (larger.keys() & model.settings_type.model_fields) - {*model.rigid}
    }
    other = spec(request.param, 1, lr=0.02, dropout=0.3, epochs=2, **larger)
    return trained(problem, other, spec(request.param))[1]


@every_model
@pytest.mark.parametrize("features", ["sparse", "dense"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "torch"])
def test_output_is_the_papers_equation(stores, name, features, dtype):
    assert_equation(stores[features], spec(name), dtype)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("bernnet", {"order": 60}),
        ("bernnet", {"order": 0}),
        ("gfir", {"order": 0}),
        ("clenshaw", {"order": 1, "lam": 2.0, "normalize": "none"}),
        ("clenshaw", {"order": 6, "lam": 2.0, "hidden": 70}),
        ("gcn", {"layers": 1, "normalize": "rows"}),
        ("gcn", {"residual": True, "batch_norm": True}),
        ("gcn-jk", {"jump": "max"}),
        ("jacobi", {"a": -0.5, "b": 2.0, "limit": 1.5, "order": 5}),
        ("ppgnn-plus", {"k": 0}),
        ("ppgnn-plus", {"deep": 0}),
        ("ppgnn-labels", {"k": 3}),
        ("supergat", {"attention": "sd", "heads": 5}),
        ("arma", {"stacks": 1, "layers": 1}),
        ("adagnn", {"layers": 2}),
        ("ppgnn-filter-first", {"components": 500}),
        ("ppgnn-plus", {"context": 0, "hub_power": 0.0}),
        ("ppgnn-plus", {"links": 0, "normalize": "none"}),
        ("mlp", {"normalize": "auto"}),
    ],
)
def test_other_settings_keep_the_equation(stores, name, settings):
    assert_equation(stores["sparse"], spec(name, **settings))


def test_every_parameter_moves(fit, problem):
    assert (fit.status, fit.epochs) == ("finished", EPOCHS)
    if fit.settings.weight_decay:
        [fit] = trained(problem, spec(fit.spec.model, weight_decay=0))
    start = fit.spec.build(problem).state_dict()
    assert [name for name, weight in fit.model.named_parameters() if weight.equal(start[name])] == []


@every_model
def test_it_learns(problem, name):
    [fit] = trained(problem, spec(name, dropout=0, lr=0.05, epochs=10))
    assert fit.history[-1].train_loss < 0.9 * fit.history[0].train_loss


def test_a_seed_repeats_and_side_by_side_equals_alone(fit, problem):
    [alone], [again] = (trained(problem, fit.spec) for _ in range(2))
    assert alone.history == again.history
    np.testing.assert_allclose(alone.history, fit.history, atol=2e-5)
    [other] = trained(problem, replace(spec(fit.spec.model, epochs=1), seed=1))
    assert (other.history != alone.history[:2]) == (fit.spec.model != "label-propagation")


def test_a_checkpoint_gives_the_same_logits_and_resumes(fit, problem, tmp_path):
    origin, stopped, resumed = Origin.of(problem.store), Fit(problem, fit.spec), Fit(problem, fit.spec)
    for _ in train(problem, [stopped]):
        if stopped.epochs == 2:
            break
    Checkpoint.write(tmp_path / "half", stopped, origin, 0.0)
    Checkpoint.read(tmp_path / "half").restore(resumed)
    for _ in train(problem, [resumed]):
        pass
    np.testing.assert_allclose(resumed.history, fit.history, atol=2e-5)

    Checkpoint.write(tmp_path / "whole", resumed, origin, 0.0)
    read = Checkpoint.read(tmp_path / "whole")
    resumed.model.load_state_dict(resumed.best_weights)
    assert read.spec == fit.spec
    np.testing.assert_array_equal(evaluate(read.best_model(problem)), evaluate(resumed.model))


def test_node_order_and_the_basis_do_not_matter(fit, stores):
    model = fit.spec.build(Problem(stores["moved"], CPU, K))
    with torch.no_grad():
        for name, given in fit.weights.items():
            if name != "directions":  # they come from the features
                model.state_dict()[name].copy_(given[ORDER] if name.endswith(("table", "known")) else given)
    np.testing.assert_allclose(evaluate(model), evaluate(fit.model)[ORDER], atol=2e-5)


def test_a_model_that_is_not_noisy_gives_the_same_in_training(fit, problem):
    rates = {name: 0 for name in fit.settings.model_dump() if name.endswith("dropout")}
    for settings in ({}, rates, *(rates | {name: 0.5} for name in rates)):
        model = shaken(spec(fit.spec.model, **settings).build(problem))
        z = model.train().predict()
        same = np.allclose(z, evaluate(model), atol=1e-6)
        assert same or model.noisy
        assert not (same and any(settings.values()))


def test_embeddings_and_the_response_are_what_the_model_computes(fit, problem):
    model, z = fit.model, evaluate(fit.model)
    embeddings = model.embeddings()
    with torch.no_grad():
        np.testing.assert_array_equal(getattr(model, "head", torch.nn.Identity())(embeddings), z)
        if not (model.ends_in_filter and (response := model.response(np.zeros(1)))):
            return
        graph, output = problem.graph, model(model.features)
    matrix = gcn_operator(graph) if response.operator == "gcn" else normalised(graph.adjacency.toarray())
    values, u = np.linalg.eigh(matrix)
    signal, bias = (output.spectral or output.polynomial).signal, 0 if output.bias is None else output.bias
    filtered = u * model.response(values).total @ u.T @ signal.numpy()
    own = torch.from_numpy(filtered).float() + bias
    np.testing.assert_allclose(model.decide(own).detach(), z, atol=2e-5)


@every_model
def test_baselines_have_the_default_models_scaling_smoothing_and_rule_for_the_best_epoch(name):
    ours, own = (MODELS[each].settings_type() for each in ("ppgnn-plus", name))
    same = [getattr(own, key) == getattr(ours, key) for key in ("select", "label_smoothing", "normalize")]
    if ".baselines." in MODELS[name].__module__:
        assert same == [True, True, MODELS[name].reads_features]
    elif name not in ("ppgnn-plus", "ppgnn-labels"):
        assert same[1:] == [False, False]  # the papers' own models keep their papers' defaults


@every_model
def test_its_search_space_holds_valid_settings(problem, name):
    config = complete(problem.store, Config(name.upper(), splits=[0]))
    assert config.model == name
    assert complete(problem.store, config) == config
    space = search_space(problem.store, Config(name), None)
    assert space.keys() == MODELS[name].space.keys()
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for _ in range(3):
        drawn = study.ask(space).params
        [each] = fit_specs(problem.store, config.overridden(drawn))
        assert {key: getattr(each.settings, key) for key in drawn} == drawn


@pytest.fixture(scope="module")
def spoilt(stores, tmp_path_factory):
    """A store of the other operator, whose eigenvectors cannot be read."""
    path = shutil.copytree(stores["sym"].path, tmp_path_factory.mktemp("spoilt") / "eig.zarr")
    chunks = [file for file in path.glob("*/vectors/**/*") if file.is_file() and file.name != "zarr.json"]
    for file in chunks:
        file.write_bytes(bytes(file.stat().st_size))
    return open_store(path)


def test_only_ppgnn_depends_on_the_stores_eigenpairs(fit, spoilt):
    [each] = fit_specs(
        spoilt, complete(spoilt, Config(fit.spec.model, fit.settings.model_dump(), splits=[0]))
    )
    problem = Problem(spoilt, CPU, each.settings.k or 0)
    if each.model.startswith("ppgnn"):
        with pytest.raises(StoreError):
            trained(problem, each)
    else:
        assert each.settings.k is None
        np.testing.assert_allclose(trained(problem, each)[0].history, fit.history, atol=2e-5)


@every_model
def test_a_graph_without_edges_trains(edgeless, name):
    assert trained(edgeless, spec(name, epochs=1))[0].status == "finished"


@pytest.fixture(scope="module")
def edgeless(tmp_path_factory):
    graph = replace(communities(12), adjacency=sp.csr_array((12, 12)))
    return Problem(dense_store(tmp_path_factory.mktemp("edgeless") / "eig.zarr", graph, K), CPU, K)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("gat", {}, "no model 'gat'. Choose from: ppgnn, ppgnn-plus"),
        ("lr", {"hidden": 8}, "no setting 'hidden'"),
        ("ppgnn-low", {"eta_gpr": 0.5}, "no setting 'eta_gpr'"),
        ("clenshaw-no-act", {"layer_dropout": 0.5}, "no setting 'layer_dropout'"),
        ("clenshaw", {"order": 0}, "order must be a whole number from 1"),
        ("clenshaw", {"select": "best"}, "select must be one of score, loss"),
        ("supergat", {"attention": "go"}, "attention must be one of mx, sd"),
    ],
)
def test_settings_that_a_model_lacks_or_cannot_take_are_refused(problem, name, settings, message):
    with pytest.raises(InputError, match=message):
        complete(problem.store, Config(name, settings))


def test_supergat_learns_from_edges_and_from_pairs_that_are_not(problem):
    model = spec("supergat").build(problem)
    seen = []
    model.first.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[2]))
    model(model.features)
    assert seen[0].shape[1] > 0.5 * problem.graph.edges
    assert not gcn_operator(problem.graph)[*seen[0]].any()
    plain, taught = trained(problem, *(spec("supergat", attention_loss=weight) for weight in (0, 4)))
    assert plain.history[0] == taught.history[0]
    assert plain.history[1] != taught.history[1]


def test_models_that_grow_with_the_edges_are_refused_before_they_run(tmp_path, monkeypatch):
    hub = replace(communities(4, leaves=400), features=communities(404).features)
    problem = Problem(dense_store(tmp_path / "eig.zarr", hub, 2), CPU, 0)
    monkeypatch.setattr(Placement, "free_bytes", lambda _: 2_000_000)
    assert batch_width(problem, [spec("gcn")]) >= 1
    with pytest.raises(ResourceError, match="H2GCN's two-hop matrix needs about"):
        batch_width(problem, [spec("h2gcn")])
    with pytest.raises(ResourceError, match="One fit needs about"):
        batch_width(problem, [spec("supergat", heads=8, hidden=64)])


def test_a_trial_that_is_too_large_fails_alone(problem):
    sizes = [8, 10**12, 16]
    trials = [Trial("study", i, [spec("mlp", hidden=size)], []) for i, size in enumerate(sizes)]
    small, huge, other = sorted(train_trials(problem, trials), key=lambda outcome: outcome.number)
    assert [small.state, huge.state, other.state] == [
        TrialState.COMPLETE,
        TrialState.FAIL,
        TrialState.COMPLETE,
    ]
    assert "Lower the setting hidden" in huge.failure
    assert other.value == trained(problem, trials[2].specs[0])[0].best.val_score


def test_only_building_a_model_with_its_layers_imports_pyg(problem, monkeypatch):
    libraries.pyg.cache_clear()
    libraries.pyg_layers.cache_clear()
    for module in {"torch_geometric", *(name for name in sys.modules if name.startswith("torch_geometric."))}:
        monkeypatch.setitem(sys.modules, module, None)
    for file in Path(models.__file__).parent.rglob("*.py"):
        runpy.run_path(str(file))
    needing = set()
    for name in MODELS:
        try:
            spec(name).build(problem)
        except ImportError:
            needing.add(name)
    assert needing == {"gcnii", "arma", "fagcn", "supergat", "mixhop"}
