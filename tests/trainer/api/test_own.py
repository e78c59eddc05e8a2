"""A user's own module, through each command."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from eigen_storage.errors import InputError
from eigen_trainer import fit
from eigen_trainer.models import own
from tests.trainer.oracles import dense_spectrum

SOURCE = """
import torch
class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels, hidden, dropout=0.5):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(in_channels, hidden), torch.nn.BatchNorm1d(hidden),
            torch.nn.Dropout(dropout), torch.nn.Linear(hidden, out_channels),
        )
    def forward(self, x):
        return self.layers(x)
"""


@pytest.fixture
def command(trainer, store, monkeypatch):
    """Each call is like a new process: nothing is imported or adopted."""
    Path("usersnet.py").write_text(SOURCE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(name, *options, **rest):
        monkeypatch.setattr(own, "_adopted", {})
        sys.modules.pop("usersnet", None)
        training = ("--store", store.path, "--splits", "0,1", "--epochs", 8, "--set", "hidden=8")
        return trainer(name, *(training if name in ("run", "sweep", "compare") else ()), *options, **rest)

    yield run
    sys.modules.pop("usersnet", None)


class Spy(nn.Module):
    seen: dict

    def __init__(self, out_channels, spectrum, sizes=(1, 2), rate=0.5, k=7):
        super().__init__()
        self.layer, Spy.seen = nn.LazyLinear(out_channels), {"spectrum": spectrum, "own": (sizes, rate, k)}

    def forward(self, edge_weight, x, edge_index, other=None):
        Spy.seen |= {"x": x.clone(), "edges": edge_index, "weights": edge_weight}
        return self.layer(x.mul_(2))


@pytest.mark.parametrize("opened", [True, False])
def test_a_module_gets_what_it_names(store, opened):
    data = (store,) if opened else (store.graph, dense_spectrum(store.graph, 24))
    result = fit(*data, model=Spy, splits=[0, 1], epochs=30, k=5, rate=1, normalize="none")
    assert result.test_mean > 0.5
    assert Spy.seen["own"] == ((1, 2), 1.0, 7)
    np.testing.assert_array_equal(Spy.seen["x"], store.graph.features.toarray())
    adjacency = torch.sparse_coo_tensor(Spy.seen["edges"], Spy.seen["weights"], check_invariants=True)
    np.testing.assert_allclose(adjacency.to_dense(), store.graph.adjacency.toarray())
    top, whole = Spy.seen["spectrum"].top, store.spectrum.top
    np.testing.assert_allclose(abs(np.asarray(top.vectors)), abs(whole.vectors[:, :5]), atol=1e-5)
    assert top.next_value == pytest.approx(whole.values[5])


def test_an_interrupted_run_ends_as_one_that_never_stopped(store, tmp_path, monkeypatch):
    exec(SOURCE, names := {"__name__": "notebook"})
    options = {"model": names["Net"], "hidden": 8, "splits": [0, 1], "epochs": 12}
    monkeypatch.setattr("eigen_trainer.runs.run.SAVE_EVERY_SECONDS", 0)
    seen = []

    def interrupt(points):
        seen.extend(points)
        if points[0].epoch == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(store, out=tmp_path, callback=interrupt, **options)
    resumed, whole = fit(store, out=tmp_path, callback=seen.extend, **options), fit(store, **options)
    np.testing.assert_array_equal(resumed.probabilities, whole.probabilities)
    pd.testing.assert_frame_equal(pd.DataFrame(sorted(seen)), whole.curves)


def test_no_file_makes_it_import_and_an_edit_is_noticed(command):
    model = ("--model", "usersnet:Net")
    command("run", *model, "--out", "run")
    for words in (("predict", "run"), ("report", "run"), ("run", "--config", "run/config.json")):
        assert "Name it with --model" in command(*words, fails=True)
        assert "usersnet" not in sys.modules
    assert "changed" not in command("predict", "run", *model).stderr
    Path("usersnet.py").write_text(SOURCE.replace("self.layers(x)", "-self.layers(x)"))
    assert "differs in its configuration" in command("run", *model, "--out", "run", fails=True)
    assert "has changed" in command("predict", "run", *model, "--overwrite").stderr


def test_a_comparison_trains_only_the_edited_model_again(command):
    options = ("compare", "--models", "mlp,usersnet:Net", "--out", "c", "--json")
    before = json.loads(command(*options).stdout)["models"]
    Path("usersnet.py").write_text(SOURCE.replace("self.layers(x)", "0 * self.layers(x)"))
    after = command(*options)
    assert after.stderr.count("already holds") == 1
    assert json.loads(after.stdout)["models"][1]["val_mean"] < min(row["val_mean"] for row in before)
    assert "usersnet-net" in command("predict", "c", "--model", "usersnet:Net").stderr
    assert "no trained gcn" in command("predict", "c", "--model", "gcn", "--overwrite", fails=True)
    command("report", "c", "--model", "usersnet:Net", "--figures", "figures")
    assert "usersnet:Net" in Path("figures/curves.svg").read_text()
    assert Path("figures/scores.pdf").read_bytes().startswith(b"%PDF")
    assert "--overwrite" in command("report", "c", "--figures", "figures", "--out", "new.html", fails=True)


class Options(nn.Linear):
    def __init__(self, in_channels, out_channels, hidden, bias=True, rate=0, sizes=(), mode=None):
        super().__init__(in_channels, out_channels, bias)

    def forward(self, x):
        return super().forward(x)


def test_a_class_is_found_by_another_of_its_names(command, store):
    fit(store, model=Options, hidden=1, splits=0, epochs=1, out="run")
    Path("usersnet.py").write_text(f"from {__name__} import Options")
    command("predict", "run", "--model", "usersnet:Options")


def test_false_as_python_spells_it_is_no_text(command):
    model = ("--model", f"{__name__}:Options")
    command("run", *model, "--set", "bias=False", "--out", "run")
    assert json.loads(Path("run/config.json").read_text())["settings"]["bias"] is False
    assert "true or false, not 'no'" in command("run", *model, "--set", "bias=no", fails=True)


def test_a_sweep_searches_lists_mixed_choices_and_fractions_from_0(command):
    space = {"sizes": [[1], [2, 3]], "mode": ["a", 1, None], "rate": {"low": 0, "high": 0.5}}
    Path("space.json").write_text(json.dumps(space))
    command("sweep", "--model", f"{__name__}:Options", "--space", "space.json", "--trials", 5, "--out", "s")
    trials = pd.read_csv("s/trials.csv")
    assert set(trials.sizes) == {"[1]", "[2, 3]"}
    assert trials.rate.between(0, 0.5, "neither").all()


class Wrong(nn.Linear):
    def __init__(self, in_channels, width):
        super().__init__(in_channels, width)

    def forward(self, x):
        return super().forward(x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "nowhere:Net"}, "Cannot import nowhere:Net: No module named 'nowhere'"),
        ({"model": "json:dumps"}, "subclass of torch.nn.Module"),
        ({"model": nn.ReLU()}, "subclass of torch.nn.Module"),
        ({"model": nn.Linear}, "forward needs input"),
        ({"model": Wrong}, "Wrong needs width"),
        ({"model": Wrong, "width": 5}, r"shape \(120, 3\), not .*120, 5"),
        ({"model": Wrong, "width": 3, "hidden": 3}, "no setting 'hidden'"),
        ({"model": Wrong, "width": nn.ReLU()}, "width must be a number"),
        ({"model": Spy, "k": 0}, "takes the spectrum"),
    ],
)
def test_what_cannot_train_is_refused_with_its_cause(store, options, message):
    with pytest.raises(InputError, match=message):
        fit(store, splits=0, epochs=1, **options)


class Habits(nn.Module):
    def __init__(self, in_channels, out_channels, in_place, sizes=[]):  # noqa: B006
        super().__init__()
        sizes.append(in_channels)
        weight = torch.randn(out_channels, *sizes).T
        self.weight = nn.Parameter(weight.contiguous() if in_place else weight)
        self.in_place = in_place
        self.register_buffer("mean", torch.zeros(out_channels))

    def forward(self, x):
        if self.training and self.in_place:
            self.weight.data.clamp_(-1, 1)
            self.mean.copy_((x @ self.weight).mean(0).detach())
        elif self.training:
            self.weight.data = self.weight.data.clamp(-1, 1)
            self.mean = (x @ self.weight).mean(0).detach()
        return x @ self.weight - self.mean


def test_a_module_may_assign_to_its_tensors_and_change_its_arguments(store):
    plain, assigning = (fit(store, model=Habits, in_place=each, splits=0, epochs=9) for each in (True, False))
    np.testing.assert_allclose(assigning.probabilities, plain.probabilities, atol=1e-6)


class Keeper(nn.Module):
    cached_in_training = False

    def __init__(self, out_channels, kind):
        super().__init__()
        self.layer, self.cache, self.kind = nn.LazyLinear(out_channels), None, kind
        kept = {"sparse": torch.eye(2).to_sparse(), "complex": torch.tensor(1j)}
        self.register_buffer("kept", kept.get(kind, torch.empty(0)))

    def forward(self, x):
        if self.cache is None:
            self.cache = x
            Keeper.cached_in_training |= self.training
        if self.kind == "growing":
            self.kept = torch.zeros(len(self.kept) + 1)
        return self.layer(self.cache)


def test_the_call_that_shapes_lazy_weights_leaves_no_cache_on_the_host(store):
    Keeper.cached_in_training = False
    fit(store, model=Keeper, kind="plain", splits=0, epochs=1)
    assert Keeper.cached_in_training


@pytest.mark.parametrize("kind", ["sparse", "complex", "growing"])
def test_a_tensor_that_no_checkpoint_can_hold_is_refused(store, kind):
    with pytest.raises(InputError, match=r"Keeper\.kept must be .* persistent=False"):
        fit(store, model=Keeper, kind=kind, splits=0, epochs=1)
