"""An unset shell variable leaves an empty path, which means neither the working folder nor a default."""

import pytest
from click.testing import CliRunner

import eigen_service
from eigen_service.cli import main
from eigen_service.jobs.job import destinations
from eigen_storage.cache import open_cache
from eigen_storage.datasets import catalogue
from eigen_storage.errors import InputError
from eigen_storage.store import open_store
from tests.storage.cache.examples import as_json, command, edge_file
from tests.storage.examples import random_graph, save
from tests.storage.store.test_destination import snapshot

USES = {
    "open_store": open_store,
    "write_store": lambda address: save(address, overwrite=True),
    "open_cache": open_cache,
    "eigenpairs": lambda address: eigen_service.eigenpairs(random_graph(300).adjacency, 2, cache=address),
    "one store": lambda address: destinations(["a"], address),
    "several stores": lambda address: destinations(["a", "b"], address),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("address", ["", " ", "file://"])
@pytest.mark.parametrize("use", USES)
def test_the_library_refuses_it(use, address, tmp_path):
    with pytest.raises(InputError, match="is empty"):
        USES[use](address)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("root", ["", " "])
def test_nor_is_it_a_data_root(root):
    with pytest.raises(InputError, match="is empty"):
        catalogue(root)


def test_the_default_store_is_not_replaced(tmp_path):
    before = snapshot(store := save(tmp_path / "eig.zarr"))
    arguments = ["compute", "--edges", edge_file(tmp_path), "--k", "2", "--out", "", "--overwrite"]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code
    assert "empty" in result.output
    assert snapshot(store) == before


def test_an_empty_variable_is_unset_and_a_blank_one_is_refused(tmp_path, monkeypatch):
    matrix = random_graph(300, seed=5).adjacency
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("EIGEN_CACHE", "")
    eigen_service.eigenpairs(matrix, 2)
    assert len(as_json("cache", "ls")["entries"]) == 1
    monkeypatch.setenv("EIGEN_CACHE", " ")
    with pytest.raises(InputError, match="is empty"):
        eigen_service.eigenpairs(matrix, 2)
    assert "is empty" in command("compute", "--edges", edge_file(tmp_path), "--k", 2, code=1).output
    assert {path.name for path in tmp_path.iterdir()} == {"home", "random.npz"}
