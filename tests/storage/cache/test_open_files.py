"""A store or cache entry may have more files than a process may keep open."""

import resource
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from eigen_storage.cache import open_cache, upkeep
from eigen_storage.errors import StoreError
from tests.programs import ROOT
from tests.storage.cache.examples import GRAPH, ask, assert_right_store, flip
from tests.storage.examples import random_graph, random_spectrum, save

LIMITED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

import eigen_trainer
from eigen_service.jobs.job import Job, run
from eigen_service.request import Request
from eigen_service.certify.verification import verify_store
from eigen_storage.store import chunks, open_store
from tests.storage.cache.examples import GRAPH

chunks.VECTOR_ROWS, chunks.VECTOR_COLUMNS = 3, 1
cache, out = sys.argv[1:]
for k in (7, 8, 8):
    print(run(Job(lambda: GRAPH, Request(k), out, True, cache)).cache)
verify_store(open_store(out))
print(eigen_trainer.fit(out, model="ppgnn", epochs=2, splits=0, device="cpu").predictions.shape[0])
"""


def test_computing_verifying_and_training_under_a_hard_limit_of_256(address, tmp_path):
    command = [sys.executable, "-c", LIMITED, address, out := tmp_path / "eig.zarr"]
    assert subprocess.check_output(command, cwd=ROOT, text=True).split() == ["miss", "extended", "hit", "60"]
    assert len(list(out.glob("*/vectors/c/*/*"))) > 256
    assert_right_store(out, 8)


def test_a_hit_keeps_no_file_open_and_leaves_the_limit_alone(tmp_path, monkeypatch):
    monkeypatch.delattr(resource, "setrlimit")
    ask(cache := open_cache(tmp_path))
    tiles = list(ask(cache).spectrum.top.vectors.tiles())
    assert tiles
    assert not [file for file in psutil.Process().open_files() if Path(file.path).is_relative_to(tmp_path)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's table of maps")
def test_held_files_count_as_memory_only_while_they_are_read(tmp_path):
    def resident():
        return [each.rss for each in psutil.Process().memory_maps() if each.path.startswith(str(tmp_path))]

    cache, graph = open_cache(tmp_path), random_graph(2000)
    spectrum = cache.add(graph, expected := random_spectrum(graph, k=16), {})
    assert resident() == [0, 0]
    upkeep.entries(cache)[0].remove()
    assert (spectrum.top.vectors[:, :] == expected.top.vectors).all()
    assert resident() == [0, 0]
    del spectrum
    assert not resident()


def test_damage_to_a_hit_in_use_is_found(tmp_path):
    spectrum = ask(cache := open_cache(tmp_path / "cache")).spectrum
    flip(upkeep.entries(cache)[0].place, "top/vectors/c/0/0")
    with pytest.raises(StoreError, match="fails its checksum"):
        save(tmp_path / "eig.zarr", GRAPH, spectrum)
