"""Importing and calling the Python API leaves the process as it was.

Each test runs this file as a program, which prints what each entry changed.
"""

import json
import logging
import multiprocessing
import os
import random
import resource
import signal
import subprocess
import sys
import warnings
from importlib import import_module
from pathlib import Path

import numba
import numpy as np
import pytest
import threadpoolctl
import torch

LIBRARIES = [
    *("dask.delayed", "dask.system", "filelock", "fsspec.asyn", "pandas", "pyarrow.parquet", "zarr"),
    *("scipy.sparse.linalg", "scipy.stats", "sklearn.datasets", "torch_geometric"),
]
"""Imported beforehand, since what they change then is not ours."""
NODES = 300
RING = np.stack([np.arange(NODES), np.roll(np.arange(NODES), 1)])
IRREVERSIBLE = []
"""Settings that cannot be read back, as they are made."""


def imports():
    for package in ("eigen_service", "eigen_trainer", "eigen_trainer.nn"):
        module = import_module(package)
        for name in module.__all__:
            getattr(module, name)


def eigenpairs():
    for _ in ("miss", "hit"):
        import_module("eigen_service").eigenpairs(RING, 4, solver="block")


def transform():
    data = import_module("torch_geometric").data.Data(edge_index=torch.from_numpy(RING), num_nodes=NODES)
    import_module("eigen_service").AddLaplacianEigenvectorPE(3)(data)


def read_graph():
    np.savetxt("ring.csv", RING.T, fmt="%d", delimiter=",")
    import_module("eigen_service").read_graph("ring.csv")


def load_dataset():
    import_module("eigen_service").load_dataset("digits")


def open_store():
    store = import_module("eigen_trainer").open_store(Path(__file__).parent / "storage/store/fixtures/v1")
    assert store.spectrum.top.vectors[:, :].size


def fit():
    oracles = import_module("tests.trainer.oracles")
    graph = oracles.communities(splits=1)
    spectrum = oracles.dense_spectrum(graph, 8)
    for options in ({"out": "run"}, {"model": "gcnii"}):
        import_module("eigen_trainer").fit(graph, spectrum, epochs=2, device="cpu", **options)


def nn():
    layers, oracles = import_module("eigen_trainer.nn"), import_module("tests.trainer.oracles")
    spectrum = oracles.dense_spectrum(oracles.communities(NODES), 8)
    with torch.random.fork_rng([]):  # first weights come from the global generator, as in any module
        conv, piecewise = layers.ClenshawConv(4, 3), layers.PiecewiseFilter(spectrum)
    for dtype in (torch.float32, torch.float64):  # the kernels, and torch's sparse products
        conv.to(dtype)(piecewise.to(dtype)(torch.ones(NODES, 4, dtype=dtype)), RING).sum().backward()


def state():
    started = numba.np.ufunc.parallel._is_initialized  # asking for the count would start the threads
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        "irreversible": list(IRREVERSIBLE),
        "Numba's config": {name: repr(value) for name, value in vars(numba.config).items() if name.isupper()},
        "Numba's threads": numba.get_num_threads() if started else numba.config.NUMBA_NUM_THREADS,
        "torch's threads": torch.get_num_threads(),
        "BLAS's threads": {each.filepath: each.num_threads for each in POOLS.lib_controllers},
        "torch's modes": (torch.get_default_dtype(), torch.is_grad_enabled()),
        "start method": multiprocessing.get_start_method(allow_none=True),
        "warning filters": list(warnings.filters),
        "limits": [resource.getrlimit(value) for name, value in vars(resource).items() if "RLIMIT_" in name],
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "environment": dict(os.environ),
        "logging": {
            each.name: settings
            for each in loggers
            if isinstance(each, logging.Logger)
            and any(settings := (each.level, list(each.handlers), each.disabled, not each.propagate))
        },
        "generators": (
            random.getstate(),
            np.random.get_state()[1].tolist(),  # noqa: NPY002
            np.random.get_state()[2:],  # noqa: NPY002
            torch.get_rng_state().tolist(),
        ),
        "NumPy's errors": np.geterr(),
    }


def watch():
    def register_at_fork(real=os.register_at_fork, **hooks):
        if sys._getframe(1).f_globals["__name__"].startswith("eigen_"):
            IRREVERSIBLE.append("fork hook")
        real(**hooks)

    def audit(event, arguments):
        if event == "ctypes.dlsym" and arguments[1] == "mallopt":
            IRREVERSIBLE.append("malloc")

    os.register_at_fork = register_at_fork
    sys.addaudithook(audit)


@pytest.mark.parametrize(
    "entries",
    [
        "imports read_graph load_dataset open_store eigenpairs transform",
        "nn fit",  # whoever comes first starts Numba's threads
    ],
)
def test_the_api_leaves_the_process_as_it_was(entries, tmp_path):
    # Each pool has a size of its own, so that none can be set to another's unseen.
    settings = {"NUMBA_NUM_THREADS": "3", "OMP_NUM_THREADS": "2", "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(
        [sys.executable, "-P", __file__, *entries.split()],
        env={name: value for name, value in os.environ.items() if "THREADING_LAYER" not in name} | settings,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == {entry: [] for entry in entries.split()}
    assert "CSR" not in result.stderr


if __name__ == "__main__":
    for library in LIBRARIES:
        import_module(library)
    POOLS = threadpoolctl.ThreadpoolController()
    torch.set_num_threads(1)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    watch()
    changes = {}
    for entry in sys.argv[1:]:
        before = state()
        globals()[entry]()
        changes[entry] = [name for name, value in state().items() if value != before[name]]
    print(json.dumps(changes))
