"""`eigen-service` as users run it."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from click.testing import CliRunner

from eigen_service.cli import main
from eigen_service.solvers import slepc
from eigen_storage.store import open_store
from tests.service import gallery as g

GRAPH = g.with_repeats(g.random_graph(600, 0), g.path(4), 5)


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("edges.txt", np.column_stack(sp.triu(GRAPH.adjacency).tocoo().coords), fmt="%d")


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def compute(options=""):
    result = run(f"compute --edges edges.txt --no-cache --json {options}")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_compute_info_and_verify():
    report = compute("--k 12 --solver block")
    assert (report["store"], report["solver"], report["cache"]) == ("eig.zarr", "block", "off")
    assert report["seconds"] > 0
    g.assert_right(GRAPH, open_store("eig.zarr").spectrum)
    assert zarr.open("eig.zarr")["top/vectors"].shape == (GRAPH.nodes, 12)
    assert sorted(path.name for path in Path().iterdir()) == ["edges.txt", "eig.zarr"]
    assert "12 pairs from 1 to" in run("info eig.zarr").stdout
    assert "no pair missing" in run("info eig.zarr").stdout
    assert json.loads(run("verify eig.zarr --json").stdout)["worst_residual"] <= 1e-5


def test_the_same_command_gives_the_same_bytes():
    compute("--k 12 --solver block --out a.zarr")
    compute("--k 12 --solver block --out b.zarr")
    for side in ("top", "bottom"):
        assert (
            Path(f"a.zarr/{side}/vectors/c/0/0").read_bytes()
            == Path(f"b.zarr/{side}/vectors/c/0/0").read_bytes()
        )


def test_an_existing_store_is_kept_unless_overwritten():
    compute("--k 5")
    assert "already holds" in run("compute --edges edges.txt --k 5 --no-cache").stdout
    assert "--overwrite" in run("compute --edges edges.txt --k 6 --no-cache").stderr
    assert open_store("eig.zarr").spectrum.k == 5
    assert compute("--k 6 --overwrite")["k"] == 6


def test_the_environment_names_the_solver(monkeypatch):
    monkeypatch.setenv("EIGEN_SOLVER", "arpack")
    assert compute("--k 3")["solver"] == "arpack"


def test_a_fallback_is_said_and_recorded(monkeypatch):
    monkeypatch.setattr(slepc, "find_spec", lambda name: None)
    result = run("compute --edges edges.txt --k 3 --solver slepc --no-cache")
    assert "arpack took over" in result.stderr
    assert "slepc gave up" in run("info eig.zarr").stdout


def test_several_data_sets_give_a_folder_of_stores(real_data):
    result = run(
        f"compute --dataset TEXAS --dataset digits --k 4 --out all --json --data-root {real_data}/pyg"
    )
    stores = [json.loads(line)["store"] for line in result.stdout.splitlines()]
    assert stores == ["all/texas.zarr", "all/digits.zarr"]
    assert [open_store(store).graph.nodes for store in stores] == [183, 1797]


def test_verify_names_a_damaged_file():
    compute("--k 5")
    chunk = Path("eig.zarr/bottom/vectors/c/0/0")
    chunk.write_bytes(chunk.read_bytes()[::-1])
    result = run("verify eig.zarr")
    assert result.exit_code == 1
    assert "bottom/vectors/c/0/0" in result.stderr


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("compute --dataset coraa --k 3", 1, "cora"),
        ("compute --edges edges.txt --k 0", 2, "--k"),
        ("compute --edges edges.txt --k -4", 2, "--k"),
        ("compute --edges edges.txt --k 3 --tol nan", 1, "--tol"),
        ("compute --edges edges.txt --k 3 --tol 1e-12", 1, "--tol must be a number from 1e-09 up"),
        ("cache prune --max-size 50", 2, "such as 500MB"),
        ("compute --edges edges.txt --k 3 --memory much", 2, "--memory"),
        ("compute --edges edges.txt --k 3 --memory 1MB --no-cache", 1, "memory"),
        ("compute --edges edges.txt --k 3 --solver block --ranks 2", 1, "--ranks"),
        ("compute --edges edges.txt --k 3 --solver arpack --device cuda", 1, "block"),
        ("compute --edges edges.txt --k 3 --out edges.txt --overwrite", 1, "not a store"),
        ("compute --edges empty.txt --k 3", 1, "empty.txt"),
        ("compute --edges absent.txt --k 3", 2, "absent.txt"),
        ("compute --k 3", 2, "--dataset"),
        ("info absent.zarr", 1, "no store"),
        ("verify edges.txt", 1, "edges.txt"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(line, status, cause):
    Path("empty.txt").touch()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(line)
    assert (result.exit_code, result.stdout) == (status, "")
    (error,) = [line for line in result.stderr.splitlines() if not line.startswith("Read edges")]
    assert error.startswith("Error: ")
    assert cause in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "line",
    [
        "info loop",
        "verify loop/eig.zarr",
        "compute --edges edges.txt --k 3 --out loop",
        "compute --edges edges.txt --k 3 --out loop/eig.zarr",
        "compute --edges loop --k 3",
        "cache ls --cache loop",
    ],
)
def test_a_loop_of_links_is_named(line):
    Path("loop").symlink_to("loop")
    result = run(line)
    assert result.exit_code
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert "loop" in result.stderr


def test_help_imports_nothing_heavy():
    heavy = {"numpy", "dask", "numba", "zarr", "torch"}
    script = f"import sys, eigen_service.cli; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_command_resumes(stop):
    sp.save_npz("large.npz", g.random_graph(20_000, 0).adjacency)
    arguments = ["compute", "--edges", "large.npz", "--k", "100", "--no-cache"]
    script = "from eigen_service import cli; import eigen_service.solvers.journal as journal"
    # A shell's background job starts with SIGINT ignored.
    script += "; import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    script += "; journal.INTERVAL = 0; cli.main()"
    with subprocess.Popen([sys.executable, "-c", script, *arguments], stderr=subprocess.PIPE) as process:
        while process.poll() is None and not list(Path().glob(".eig.zarr.work/*/*/*.basis")):
            time.sleep(0.005)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert not Path("eig.zarr").exists()
    assert "Resuming" in run(" ".join(arguments)).stderr
    assert run("verify eig.zarr").exit_code == 0
    assert not list(Path().glob(".*"))
