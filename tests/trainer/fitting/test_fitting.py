"""The loop: fits side by side behave as they do alone, and as a textbook loop does."""

from dataclasses import replace

import grimp
import numpy as np
import pytest
import torch

from eigen_trainer import models
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting import loop
from eigen_trainer.fitting.fit import Fit, FitSpec
from eigen_trainer.models.base import Model, logits
from eigen_trainer.ops.filters.basis import StoredBasis
from eigen_trainer.ops.filters.resident import OnDevice
from eigen_trainer.ops.kernels.tall import Tile
from eigen_trainer.ops.placement import Placement
from tests.storage.examples import mapped_file
from tests.trainer.oracles import communities, dense_store

CPU = Placement.named("cpu")
LIKE_A_GPU = replace(CPU, dtype=torch.float64)


class Unbatchable(Model):
    """Not a linear filter, and made of torch's own random and stateful layers."""

    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        self.operator = problem.operator("gcn")
        self.first = torch.nn.Linear(problem.x.shape[1], settings.hidden)
        self.norm = torch.nn.BatchNorm1d(settings.hidden)
        self.last = torch.nn.Linear(settings.hidden, problem.classes)

    def forward(self, features):
        hidden = self.operator.times(self.norm(self.first(features).relu()))
        return self.last(torch.nn.functional.dropout(hidden, self.settings.dropout, self.training))


def spec(split=0, seed=0, model="ppgnn", **settings):
    return FitSpec(model, models.MODELS[model].settings_type(**{"epochs": 12} | settings), split, seed)


def trained(problem, specs, **options):
    fits = [Fit(problem, each) for each in specs]
    for _ in loop.train(problem, fits, **options):
        pass
    return fits


def assert_same(fits, others, tolerance=2e-5):
    for fit, other in zip(fits, others, strict=True):
        assert (fit.status, fit.best_epoch) == (other.status, other.best_epoch)
        np.testing.assert_allclose(fit.history, other.history, atol=tolerance, rtol=0)
        torch.testing.assert_close(fit.best_weights, other.best_weights, atol=10 * tolerance, rtol=0)


def mixed_specs():
    return [
        spec(0),
        spec(0, seed=1),
        spec(1, k=9, hidden=16, bins=2, order=3, lr=0.03, dropout=0.2, lr_decay=0.5, lr_decay_every=3),
        spec(2, epochs=5, degree=6, weight_decay=0.1, gpr_dropout=0.4, init="random"),
        spec(1, patience=2, lr=0.3, select="loss", eta_gpr=1),
    ]


def test_a_batch_matches_the_same_fits_alone(store, placement):
    problem = Problem(store, placement, 24)
    together = trained(problem, mixed_specs())
    assert_same(together, [trained(problem, [each])[0] for each in mixed_specs()])
    assert together[0].history != together[1].history
    assert together[4].epochs == together[4].best_epoch + 2 < 12


def test_any_other_model_runs_through_the_same_loop(tmp_path, monkeypatch):
    monkeypatch.setitem(models.MODELS, "other", Unbatchable)
    problem = Problem(dense_store(tmp_path / "eig.zarr", communities(dense=True), 4), CPU, 4)
    specs = [spec(split, model="other") for split in range(3)]
    together = trained(problem, specs)
    assert_same(together, [trained(problem, [each])[0] for each in specs])
    assert min(fit.best.val_score for fit in together) > 0.8

    fit, val = together[0], problem.graph.splits.val[0]
    fit.model.load_state_dict(fit.best_weights)
    loss = torch.nn.functional.cross_entropy(
        fit.model.eval().predict()[val], torch.tensor(problem.graph.labels[val])
    )
    assert loss.item() == pytest.approx(fit.best.val_loss, abs=1e-6)


def test_a_queue_longer_than_the_batch_changes_nothing(store, monkeypatch):
    problem = Problem(store, CPU, 24)
    at_once = trained(problem, mixed_specs())
    monkeypatch.setattr(loop, "COMPILED", loop.COMPILED._replace(most_fits=2))
    assert_same(trained(problem, mixed_specs()[::-1])[::-1], at_once)


def test_looking_seldom_as_on_a_gpu_changes_nothing(store):
    problem = Problem(store, LIKE_A_GPU, 24)
    assert_same(
        trained(problem, mixed_specs(), steps_per_look=25),
        trained(problem, mixed_specs(), steps_per_look=1),
        1e-12,
    )


def test_a_seed_gives_the_same_bits_twice_and_leaves_the_global_generator_alone(store):
    before = torch.get_rng_state()
    first = trained(Problem(store, CPU, 24), mixed_specs())
    assert torch.equal(before, torch.get_rng_state())
    torch.manual_seed(123)
    assert_same(first, trained(Problem(store, CPU, 24), mixed_specs()), 0)


def test_a_larger_shared_u_changes_no_bit(store):
    """A sweep's final run has the U of the largest k searched, and `run --config` only its own."""
    assert_same(*(trained(Problem(store, CPU, k), [spec(k=9), spec(1, k=9)]) for k in (9, 24)), 0)


def test_the_loop_is_the_textbook_one(store):
    problem = Problem(store, LIKE_A_GPU, 24)
    protocol = spec(dropout=0, epochs=200, patience=15, lr=0.02, lr_decay=0.7, lr_decay_every=4)
    [fit] = trained(problem, [protocol])

    model = protocol.build(problem)
    groups = [
        {"params": model.mlp.parameters(), "weight_decay": 5e-4},
        {"params": [model.gamma, model.pieces.gamma]},
    ]
    optimizer = torch.optim.Adam(groups, lr=0.02)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 4, 0.7)
    y, train, val = store.graph.labels, store.graph.splits.train[0], store.graph.splits.val[0]
    y, history, states = torch.tensor(y), [], []
    while not history or len(history) - 1 - history.index(max(history)) < 15:
        z = logits(problem, [model(model.features)])[0]
        val_loss = torch.nn.functional.cross_entropy(z[val], y[val]).item()
        history.append(((z[val].argmax(1) == y[val]).double().mean().item(), -val_loss))
        states.append({name: weight.clone() for name, weight in model.state_dict().items()})
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(z[train], y[train]).backward()
        optimizer.step()
        schedule.step()

    np.testing.assert_allclose([(e.val_score, -e.val_loss) for e in fit.history], history, atol=1e-9)
    torch.testing.assert_close(fit.best_weights, states[history.index(max(history))])


def test_a_diverged_fit_fails_alone_and_says_why(store, placement):
    problem = Problem(store, placement, 24)
    calm, wild = trained(problem, [spec(), spec(lr=1e150 if placement.dtype == torch.float64 else 1e30)])
    assert wild.status == "diverged"
    assert wild.failure.startswith("diverged at epoch 1: the training loss is")
    assert_same([calm], trained(problem, [spec()]))


@pytest.mark.parametrize(("rows_of_budget", "kept"), [(0, 0), (75, 30), (99, 60), (100, 100)])
def test_u_is_streamed_as_far_as_the_budget_demands(placement, rows_of_budget, kept):
    torch.manual_seed(0)
    u = torch.randn(100, 40)
    tiles = [
        Tile(r, c, u[r : r + 30, c : c + 12].numpy()[:, : 20 - c % 20])
        for r in range(0, 100, 30)
        for c in (0, 12, 20, 32)
    ]
    budget = rows_of_budget * 40 * placement.dtype.itemsize
    basis = OnDevice(StoredBasis(tiles, 100, 20, 40), replace(placement, budget=budget))
    assert (len(basis.resident), bool(basis.streamed)) == (kept, kept < 100)

    used = torch.arange(40) % 20 < torch.tensor([12, 20]).repeat_interleave(20)
    z, w, u = (
        x.to(placement.device, placement.dtype)
        for x in (torch.randn(2, 100, 3), torch.randn(2, 3, 40) * used, u)
    )
    reach = [(12, 5), (3, 20)]
    torch.testing.assert_close(basis.project(z, None, reach)[..., used], (z.mT @ u)[..., used])
    torch.testing.assert_close(basis.expand(w, None, reach), u @ w.mT)


def test_the_cpu_reads_u_from_the_store_in_place(store):
    for tile in Problem(store, CPU, 10).layout.tiles:
        assert mapped_file(tile.data).is_relative_to(store.path)
        assert tile.data.shape[1] == 10


def test_the_loop_imports_no_particular_model():
    graph = grimp.build_graph("eigen_trainer", cache_dir=None)
    modules = graph.find_descendants("eigen_trainer.fitting")
    imported = {name for module in modules for name in graph.find_modules_directly_imported_by(module)}
    assert imported & graph.find_descendants("eigen_trainer.models") == {"eigen_trainer.models.base"}
