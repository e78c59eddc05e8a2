from dataclasses import replace

import pytest
import torch
from click.testing import CliRunner

from eigen_trainer.cli import main
from eigen_trainer.config import presets
from eigen_trainer.ops.placement import Placement
from tests.trainer.oracles import communities, dense_store

CPU = torch.device("cpu")


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """120 nodes in 3 classes, with sparse features and 3 splits."""
    return dense_store(tmp_path_factory.mktemp("store") / "eig.zarr", communities(), 24)


@pytest.fixture(scope="session")
def featureless(tmp_path_factory):
    graph = replace(communities(), features=None)
    return dense_store(tmp_path_factory.mktemp("featureless") / "eig.zarr", graph, 24)


@pytest.fixture(
    params=[
        pytest.param(("featureless", (), "ppgnn-labels"), id="no features"),
        pytest.param(("store", ("--k", 0), "ppgnn-plus"), id="no eigenpairs"),
        pytest.param(("featureless", ("--k", 0), "ppgnn-labels"), id="neither"),
    ]
)
def lacking(request):
    """Options that leave the default model without some of its input, and the model that then trains."""
    name, options, model = request.param
    path = request.getfixturevalue(name).path
    return ("--store", path, *options, "--epochs", 3, "--splits", 0, "--device", "cpu"), model


@pytest.fixture(
    params=[
        pytest.param(Placement(CPU), id="kernels"),
        # float64 takes the GPU's code path on the CPU.
        pytest.param(Placement(CPU, torch.float64), id="resident"),
        pytest.param(Placement(CPU, torch.float64, budget=0), id="streamed"),
        *(
            pytest.param(
                Placement(torch.device("cuda", 0), budget=budget),
                id=name,
                marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device"),
            )
            for name, budget in (("cuda", None), ("cuda-streamed", 0))
        ),
    ]
)
def placement(request):
    return request.param


@pytest.fixture
def own_presets(tmp_path, monkeypatch):
    """An empty folder in the place of the shipped presets."""
    (tmp_path / "presets").mkdir()
    monkeypatch.setattr(presets, "FOLDER", tmp_path / "presets")


@pytest.fixture
def trainer(tmp_path, monkeypatch):
    """Runs the command in an empty folder. With `fails`, checks for one line of error and returns it."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")

    def invoke(*arguments, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        if not fails:
            return result
        assert result.stdout == ""
        assert result.stderr.splitlines()[-1].startswith("Error: ")
        return result.stderr.splitlines()[-1]

    return invoke
