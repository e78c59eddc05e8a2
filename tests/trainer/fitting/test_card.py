"""A card's path, proved without one: what a step launches, what it waits for, and where its tensors lie."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from torch.torch_version import TorchVersion
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from eigen_storage.errors import InputError
from eigen_trainer.data.evidence import TRAITS, channels_on
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting import loop, replay
from eigen_trainer.fitting.batch import Batch
from eigen_trainer.fitting.fit import Fit
from eigen_trainer.models import MODELS
from eigen_trainer.models.advisers.labels import LabelReader
from eigen_trainer.ops import sparse
from eigen_trainer.ops.placement import Placement
from tests.trainer.fitting.test_fitting import assert_same, mixed_specs, spec, trained
from tests.trainer.oracles import communities, dense_store

CPU = Placement.named("cpu")
STACKED = [name for name in MODELS if name not in {"gcnii", "arma", "fagcn", "supergat", "mixhop"}]
STACKED.remove("label-propagation")  # it has nothing to learn but one number
REPLAYED = [name for name, model in MODELS.items() if model.replayable]
WAITING = {"_local_scalar_dense", "item", "nonzero", "masked_select", "equal", "is_nonzero", "lift_fresh"}
"""Operations that read a value back, or that make a tensor from one on the host."""
needs_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


class Spy(TorchDispatchMode):
    """Notes each operation that is no mere view."""

    def __init__(self):
        super().__init__()
        self.launched, self.seen, self.devices = [], set(), set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        self.seen.add(name)
        self.launched += [] if operation.is_view else [name]
        result = operation(*args, **(kwargs or {}))
        self.devices |= {
            each.device.type for each in tree_leaves((args, kwargs, result)) if torch.is_tensor(each)
        }
        return result


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return dense_store(tmp_path_factory.mktemp("small") / "eig.zarr", communities(40, classes=2), 8)


@pytest.fixture
def like_a_card(monkeypatch):
    monkeypatch.setenv("EIGEN_KERNELS", "torch")


def second_step(problem, specs):
    batch = Batch(problem, [Fit(problem, each) for each in specs])
    batch.step()
    with Spy() as spy:
        batch.step()
    return spy


@pytest.mark.usefixtures("like_a_card")
@pytest.mark.parametrize("model", STACKED)
def test_a_step_launches_as_much_for_fifty_fits_as_for_one(small, model):
    problem = Problem(small, CPU, 8)
    specs = [spec(at % 3, at, model, lr=0.01 + at / 1000) for at in range(50)]
    counts = [len(second_step(problem, specs[:fits]).launched) for fits in (1, 10, 50)]
    assert 0 < max(counts) <= 1.1 * min(counts)
    assert model != "ppgnn" or max(counts) <= 200


@pytest.mark.usefixtures("like_a_card")
def test_trials_of_other_sizes_add_no_launches(small):
    problem, first = Problem(small, CPU, 8), spec(gpr_dropout=0.1)
    others = [spec(1, k=5, hidden=16, bins=2, order=3, dropout=0), spec(2, degree=6, lr_decay_every=3)]
    alone, together = (len(second_step(problem, specs).launched) for specs in ([first], [first, *others]))
    assert together <= 1.1 * alone


@pytest.mark.usefixtures("like_a_card")
@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "roc_auc"])
def test_nothing_is_read_back_between_two_looks(small, monkeypatch, metric):
    problem, looks = Problem(small, CPU, 8), []
    fits = [Fit(problem, spec(split, metric=metric, epochs=11, patience=5 + 5 * split)) for split in range(2)]
    training = loop.train(problem, fits, steps_per_look=4)
    next(training)
    for name in ("tolist", "numpy"):
        read = getattr(torch.Tensor, name)
        monkeypatch.setattr(torch.Tensor, name, lambda x, read=read: looks.append(len(x)) or read(x))
    with Spy() as spy:
        next(training)
    assert looks == [4]
    assert not spy.seen & WAITING


@pytest.mark.parametrize("model", REPLAYED)
def test_every_tensor_of_a_step_is_on_the_device_and_none_is_read(small, monkeypatch, model):
    """A meta tensor has no value to read. Sparse ones cannot multiply, so dense ones stand in.

    The scaling and the labels' evidence are made before the first step, from values, and so are left out.
    """
    monkeypatch.setattr(sparse, "csr_tensor", lambda parts, shape: parts[2].new_empty(shape))
    monkeypatch.setattr(Placement, "free_bytes", lambda _: 2**40)
    problem = Problem(small, replace(CPU, device=torch.device("meta")), 8)
    monkeypatch.setattr(
        LabelReader, "_evidence", torch.empty(2, 40, 2 * channels_on(problem) + TRAITS, device="meta")
    )
    plain = {"normalize": "rows"} if MODELS[model].reads_features else {}
    monkeypatch.setattr(torch, "Generator", lambda _, make=torch.Generator: make())
    spy = second_step(problem, [spec(split, model=model, consistency=0.1, **plain) for split in range(2)])
    assert spy.devices <= ({"meta"} if MODELS[model].stacks else {"meta", "cpu"})  # the latter: its generator
    assert not spy.seen & WAITING


def test_both_paths_draw_the_same_masks_and_so_train_alike(store, monkeypatch):
    compiled = trained(Problem(store, CPU, 24), mixed_specs()[:4])
    monkeypatch.setenv("EIGEN_KERNELS", " Torch")
    assert_same(trained(Problem(store, CPU, 24), mixed_specs()[:4]), compiled)


def test_other_kernels_are_refused(store, monkeypatch):
    monkeypatch.setenv("EIGEN_KERNELS", "cuda")
    with pytest.raises(InputError, match="EIGEN_KERNELS can only be torch"):
        trained(Problem(store, CPU, 24), [spec()])


@pytest.mark.usefixtures("like_a_card")
def test_stopped_fits_ride_along_until_they_are_more_than_half(small, monkeypatch):
    problem, sizes = Problem(small, CPU, 8), []
    monkeypatch.setattr(loop, "Batch", lambda *given: sizes.append(len(given[1])) or Batch(*given))
    specs = [spec(seed=epochs, epochs=epochs) for epochs in range(1, 9)]
    together = trained(problem, specs, steps_per_look=1)
    assert sizes == [8, 3, 1]
    assert_same(together[::3], [trained(problem, [each])[0] for each in specs[::3]])


def replayed(monkeypatch, batch, version="2.15.0", failure=None):
    cuda = MagicMock()
    cuda.graph.return_value.__enter__.side_effect = failure
    cuda.stream.return_value.__exit__.return_value = False
    monkeypatch.setattr(replay, "torch", SimpleNamespace(cuda=cuda, __version__=TorchVersion(version)))
    step = replay.Replay(batch)
    for _ in range(replay.WARM_UP_STEPS + 3):
        step()
    return cuda.CUDAGraph()


@pytest.mark.parametrize(
    ("version", "registers"),
    [("2.11.0+cu128", True), ("2.13.0", True), ("2.14.0a0+git", False), ("2.15.0", False)],
)
def test_generators_are_registered_only_with_a_torch_that_needs_it(monkeypatch, version, registers):
    batch = MagicMock(fits=[MagicMock(model=SimpleNamespace(stacks=False)) for _ in range(2)])
    told = replayed(monkeypatch, batch, version).register_generator_state.call_args_list
    assert [call.args[0] for call in told] == [fit.stream.generator for fit in batch.fits if registers]


def test_a_step_that_cannot_be_recorded_is_launched_plainly(monkeypatch, caplog):
    batch = MagicMock()
    graph = replayed(monkeypatch, batch, failure=RuntimeError("not permitted\nSearch for it"))
    assert (batch.step.call_count, graph.replay.call_count) == (replay.WARM_UP_STEPS + 3, 0)
    assert caplog.messages == [
        "Training goes on without a CUDA graph, which could not be recorded: not permitted"
    ]


@needs_a_card
def test_cuda_graphs_match_plain_launches(store):
    graphed, plain = (Problem(store, Placement.named("cuda", graphs), 24) for graphs in (True, False))
    assert_same(trained(graphed, mixed_specs()), trained(plain, mixed_specs()))


@needs_a_card
@pytest.mark.parametrize("model", REPLAYED)
def test_a_card_records_each_model_and_trains_it_as_the_cpu_does(small, caplog, model):
    specs = [spec(split, model=model, epochs=5) for split in range(2)]
    card, cpu = (trained(Problem(small, Placement.named(name), 8), specs) for name in ("cuda", "cpu"))
    assert not caplog.messages
    for one, other in zip(card, cpu, strict=True):
        np.testing.assert_allclose(np.array(one.history)[:, :2], np.array(other.history)[:, :2], atol=2e-3)


@needs_a_card
def test_a_card_goes_on_after_a_recording_has_failed(small, monkeypatch, caplog):
    problem = Problem(small, Placement.named("cuda"), 8)
    expected = trained(problem, [spec()])
    with monkeypatch.context() as patch:
        patch.setattr(MODELS["ppgnn"], "penalty", lambda model: model.gamma.sum().item() and None)
        assert_same(trained(problem, [spec()]), expected)
    assert "without a CUDA graph" in caplog.text
    assert torch.rand(8, device="cuda").sum() > 0
    assert_same(trained(problem, [spec()]), expected)
