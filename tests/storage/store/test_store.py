"""What is written comes back, through our reader and through plain Zarr and Dask."""

import json
import subprocess
import sys
import warnings
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from hypothesis import given
from hypothesis import strategies as st

from eigen_storage.records.packing import pack
from eigen_storage.store import chunks, open_store
from eigen_storage.store.chunks import Grid
from tests.storage.examples import assert_same_graph, mapped_file, random_graph, random_spectrum, save


@pytest.fixture(autouse=True, scope="class")
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        for name, size in {"VECTOR_ROWS": 16, "VECTOR_COLUMNS": 4, "CHUNK_ITEMS": 32}.items():
            patch.setattr(chunks, name, size)
        yield patch


@st.composite
def graphs(draw):
    nodes = draw(st.integers(1, 40))
    graph = random_graph(nodes, seed=draw(st.integers(0, 9)))
    text = st.lists(st.text(max_size=5), min_size=nodes, max_size=nodes).map(
        lambda ids: np.array(ids, object)
    )
    features = [None, graph.features, sp.csr_array(graph.features.round()), np.zeros((nodes, 2), np.float32)]
    return replace(
        graph,
        ids=draw(st.none() | st.just(np.arange(nodes) * 2**40 - 7) | text),
        features=draw(st.sampled_from(features)),
        metric=draw(st.sampled_from(["accuracy", "roc_auc"])),
        **draw(st.sampled_from([{}, {"splits": None}, {"splits": None, "labels": None}])),
    )


@given(graphs(), st.integers(1, 12), st.sampled_from([np.float32, np.float64]))
def test_round_trip(tmp_path_factory, graph, k, dtype):
    spectrum = random_spectrum(graph, k, dtype=dtype)
    store = open_store(save(tmp_path_factory.mktemp("store"), graph, spectrum))
    store.check()
    assert_same_graph(store.graph, graph)
    assert vars(store.spectrum) | spectrum.ends == vars(spectrum)
    for side, end in spectrum.ends.items():
        found = store.spectrum.ends[side]
        assert found.vectors.dtype == dtype
        np.testing.assert_equal(vars(found) | {"vectors": found.vectors[:, :]}, vars(end))


@pytest.mark.parametrize("nodes", [1, 37])
def test_plain_zarr_and_dask_read_every_array(tmp_path, nodes):
    graph = random_graph(nodes, ids=np.array([f"é{i}" for i in range(nodes)], object))
    spectrum = random_spectrum(graph, k=7)
    expected = {f"graph/{name}": array for name, array in pack(graph).items()}
    for side, end in spectrum.ends.items():
        expected |= {f"{side}/{name}": getattr(end, name) for name in ("values", "vectors", "residuals")}
    with warnings.catch_warnings(action="error"):
        root = zarr.open(save(tmp_path, graph, spectrum), mode="r")
        arrays = {name: node for name, node in root.members(max_depth=None) if isinstance(node, zarr.Array)}
    assert arrays.keys() == expected.keys()
    assert root.attrs["fingerprint"] == graph.fingerprint
    for name, array in expected.items():
        assert arrays[name][...].tolist() == array.tolist()
        assert da.from_zarr(str(tmp_path), component=name).compute().tolist() == array.tolist()


@pytest.fixture(scope="class")
def vectors(tmp_path_factory, small_chunks):
    graph = random_graph(41)
    spectrum = random_spectrum(graph, k=11)
    store = open_store(save(tmp_path_factory.mktemp("store"), graph, spectrum))
    return store.spectrum.top.vectors, spectrum.top.vectors


class TestMappedVectors:
    bounds = st.none() | st.integers(-50, 50)

    @given(rows=st.builds(slice, bounds, bounds), columns=st.builds(slice, bounds, bounds))
    def test_slices_like_an_array(self, vectors, rows, columns):
        mapped, array = vectors
        np.testing.assert_array_equal(mapped[rows, columns], array[rows, columns], strict=True)

    @pytest.mark.parametrize("columns", [None, 0, 1, 4, 6, 99])
    def test_tiles_are_maps_that_cover_the_first_columns_once(self, vectors, columns):
        mapped, array = vectors
        total = np.zeros_like(array[:, :columns])
        for rows, cols, tile in mapped.tiles(columns):
            assert mapped_file(tile).match("top/vectors/c/*/*")
            assert tile.flags.writeable
            assert not tile.flags.owndata
            total[rows, cols] += tile
        np.testing.assert_array_equal(total, array[:, :columns])

    def test_editing_a_tile_reaches_neither_the_store_nor_other_readers(self, vectors):
        mapped, array = vectors
        for _, _, tile in mapped.tiles():
            tile[:] = 0
        np.testing.assert_array_equal(mapped[:, :], array)


def test_chunks_are_bounded_and_barely_padded(small_chunks):
    small_chunks.undo()
    assert Grid.for_vectors((169_343, 1024)).chunk == (28_224, 256)
    assert Grid.for_vectors((32_769, 300)).chunk == (16_385, 150)
    assert np.prod(Grid.for_whole_reads((10, 10**8)).chunk) <= chunks.CHUNK_ITEMS


def test_the_writer_reads_vectors_one_tile_at_a_time(tmp_path):
    graph = random_graph()
    spectrum = random_spectrum(graph, k=8)
    array, sizes = spectrum.top.vectors, []

    class Lazy:
        shape, dtype = array.shape, array.dtype

        def __getitem__(self, tile):
            sizes.append(array[tile].size)
            return array[tile]

    save(tmp_path, graph, replace(spectrum, top=replace(spectrum.top, vectors=Lazy())))
    assert sum(sizes) == array.size
    assert max(sizes) <= 16 * 4


def test_summary(tmp_path):
    graph = random_graph(1)
    summary = json.loads(json.dumps(open_store(save(tmp_path, graph)).summary()))
    assert [summary[key] for key in ("nodes", "edges", "features", "splits", "k")] == [1, 0, 5, 2, 4]
    assert (summary["top"]["count"], summary["bottom"]["count"], summary["bottom"]["first"]) == (1, 0, None)
    assert summary["bytes"] == sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file())
    assert summary["provenance"].keys() >= {"by", "created", "versions"}


def test_reading_imports_nothing_heavy(tmp_path):
    script = (
        "import sys, eigen_storage.store as s; s.open_store(sys.argv[1]).graph;"
        "print({'zarr', 'pandas', 'torch', 'dask'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, save(tmp_path)], text=True) == "set()\n"
