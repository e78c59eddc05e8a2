"""Nothing damaged is served, and the error names the file."""

import json
import re
from contextlib import suppress

import pytest
import zarr

from eigen_storage.errors import StoreError
from eigen_storage.store import chunks, open_store
from tests.storage.examples import random_graph, random_spectrum, save


def flip(file, at=-1):
    content = bytearray(file.read_bytes())
    content[at] ^= 1
    file.write_bytes(content)


def cut(file):
    file.write_bytes(file.read_bytes()[:-1])


def delete(file):
    file.unlink()


def read_everything(path):
    store = open_store(path)
    return store.graph, [end.vectors[:, :] for end in store.spectrum.ends.values()]


@pytest.mark.parametrize("harm", [flip, cut, delete])
@pytest.mark.parametrize(
    "use", [read_everything, lambda path: open_store(path).check()], ids=["read", "check"]
)
def test_harm_to_any_file_is_found(tmp_path, harm, use):
    files = [file for file in save(tmp_path).rglob("*") if file.is_file()]
    assert len(files) > 30
    for file in files:
        content = file.read_bytes()
        harm(file)
        with pytest.raises(StoreError, match=re.escape(str(file))):
            use(tmp_path)
        file.write_bytes(content)


@pytest.mark.parametrize("harm", [cut, delete])
def test_a_short_or_missing_chunk_is_found_on_opening(tmp_path, harm):
    harm(save(tmp_path) / "top/vectors/c/0/0")
    with pytest.raises(StoreError, match="top/vectors/c/0/0"):
        open_store(tmp_path)


def test_no_flipped_bit_in_the_root_attributes_changes_what_is_read(tmp_path):
    expected = open_store(save(tmp_path)).summary()
    root = tmp_path / "zarr.json"
    for at in range(0, root.stat().st_size, 7):
        flip(root, at)
        with suppress(StoreError):
            assert open_store(tmp_path).summary() == expected
        flip(root, at)


def test_edited_attributes_are_refused(tmp_path):
    zarr.open_group(save(tmp_path)).attrs["operator"] = "sym"
    with pytest.raises(StoreError, match=r"zarr\.json fails its checksum"):
        open_store(tmp_path)


def test_only_the_files_in_use_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "VECTOR_COLUMNS", 2)
    graph = random_graph()
    save(tmp_path, graph, random_spectrum(graph, k=8))
    for name in ("top/vectors/c/0/1", "graph/features/c/0/0"):
        flip(tmp_path / name)
    store = open_store(tmp_path)
    assert store.summary()["top"]["count"] == 8
    assert len(list(store.spectrum.top.vectors.tiles(2))) == 1
    with pytest.raises(StoreError, match="top/vectors/c/0/1"):
        list(store.spectrum.top.vectors.tiles(3))


def test_a_reader_never_mixes_two_stores(tmp_path):
    graph = random_graph()
    vectors = open_store(save(tmp_path, graph)).spectrum.top.vectors
    _, _, tile = next(vectors.tiles())
    save(tmp_path, graph, random_spectrum(graph, seed=1), overwrite=True)
    assert (tile == random_spectrum(graph).top.vectors).all()
    with pytest.raises(StoreError, match="checksum"):
        vectors[:, :]


def test_a_newer_format_is_named(tmp_path):
    root = save(tmp_path) / "zarr.json"
    document = json.loads(root.read_text())
    document["attributes"]["format_version"] += 1
    root.write_text(json.dumps(document))
    with pytest.raises(StoreError, match="newer release"):
        open_store(tmp_path)


def test_what_is_not_a_store(tmp_path):
    zarr.create_group(tmp_path / "other.zarr")
    (tmp_path / "file").write_text("text")
    for path in (tmp_path, tmp_path / "other.zarr", tmp_path / "file"):
        with pytest.raises(StoreError, match="not an eigen-service store"):
            open_store(path)
    with pytest.raises(StoreError, match="no store at"):
        open_store(tmp_path / "absent" / "eig.zarr")
