"""A store's vectors act as the array that they stand for."""

import pickle
import shutil

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from torch.utils.data import DataLoader

from eigen_storage.errors import StoreError
from eigen_storage.store import chunks, open_store
from tests.storage.examples import random_graph, random_spectrum, save

SHAPE = (41, 11)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    graph = random_graph(SHAPE[0])
    spectrum = random_spectrum(graph, k=SHAPE[1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "VECTOR_ROWS", 16)
        patch.setattr(chunks, "VECTOR_COLUMNS", 4)
        path = save(tmp_path_factory.mktemp("store"), graph, spectrum)
    return open_store(path).spectrum.top.vectors, spectrum.top.vectors


USES = {
    "asarray": np.asarray,
    "array": lambda u: np.array(u, np.float64),
    "as_tensor": lambda u: torch.as_tensor(u).numpy(),
    "as_tensor with a type": lambda u: torch.as_tensor(u, dtype=torch.float64).numpy(),
    "tensor": lambda u: torch.tensor(u).numpy(),
    "len": len,
    "sizes": lambda u: [u.ndim, u.size, *np.shape(u)],
    "iteration": lambda u: [row.tolist() for row in u],
    "@ on the left": lambda u: u @ np.arange(SHAPE[1]),
    "@ on the right": lambda u: np.arange(SHAPE[0]) @ u,
    "@ after a sparse matrix": lambda u: sp.eye_array(SHAPE[0], k=1) @ u,
    "transpose": lambda u: u.T,
    "arithmetic": lambda u: 1 - u * u,
    "comparison": lambda u: u == u[0],
    "reduction": lambda u: np.sum(u, axis=0),
    "norm": lambda u: np.linalg.norm(u, axis=0),
    "hstack": lambda u: np.hstack([u, u]),
    "rows by number": lambda u: u[[3, 40, 3], :5],
    "rows by mask": lambda u: u[np.arange(SHAPE[0]) % 3 == 0],
    "rows by a tensor": lambda u: u[torch.tensor([40, 0])],
    "rows by a tensor's mask": lambda u: u[torch.arange(SHAPE[0]) > 30, 1:],
    "entries by mask": lambda u: u[u > 0],
    "pandas": lambda u: pd.DataFrame(u).to_numpy(),
    "dask": lambda u: da.from_array(u, chunks=8).compute(),
}


@pytest.mark.parametrize("use", USES)
def test_it_gives_what_the_array_would(both, use):
    np.testing.assert_array_equal(*map(USES[use], both), strict=True)


@given(key=arrays.basic_indices(SHAPE, allow_newaxis=True))
@example(key=(slice(None, None, -3), 2))
@example(key=(slice(38, 2, -7), slice(1, None, 4)))
@example(key=(-1, np.int64(-11)))
@example(key=slice(5, 5))
def test_it_is_indexed_as_the_array_would_be(both, key):
    mapped, array = both
    np.testing.assert_array_equal(mapped[key], array[key], strict=True)


def along(length):
    numbers = st.integers(-length, length - 1)
    return st.one_of(
        arrays.arrays(
            np.int16, arrays.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=2), elements=numbers
        ),
        arrays.arrays(bool, length),
        st.lists(numbers),
        st.slices(length),
    )


@given(along(SHAPE[0]), along(SHAPE[1]), st.sampled_from(["r", "rc", "r.", ".c", "rnc", "nrc", "r.c"]))
def test_arrays_and_masks_index_it_as_they_would_the_array(both, rows, columns, form):
    key = tuple({"r": rows, "c": columns, ".": ..., "n": None}[letter] for letter in form)
    try:
        expected = both[1][key]
    except IndexError:
        with pytest.raises(IndexError):
            both[0][key]
    else:
        np.testing.assert_array_equal(both[0][key], expected, strict=True)


def test_rows_open_only_their_own_files(both, tmp_path):
    copy = shutil.copytree(both[0].files.root.path, tmp_path / "copy")
    vectors = open_store(copy).spectrum.top.vectors
    for name in ("1/0", "0/1"):
        (copy / "top/vectors/c" / name).unlink()
    np.testing.assert_array_equal(vectors[[40, 2], :3], both[1][[40, 2], :3])
    with pytest.raises(StoreError, match="missing"):
        vectors[[20]]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_loaders_workers_read_rows_of_a_store_that_is_in_use(both):
    mapped, array = both
    mapped[[0, 40]]
    assert len(pickle.dumps(mapped)) == len(
        pickle.dumps(open_store(mapped.files.root.path).spectrum.top.vectors)
    )
    batches = torch.randperm(SHAPE[0]).split(8)
    loader = DataLoader(
        mapped, batch_size=None, sampler=batches, num_workers=1, multiprocessing_context="fork"
    )
    np.testing.assert_array_equal(torch.cat(list(loader)), array[torch.cat(batches)])


def test_what_it_cannot_do_is_an_error(both):
    mapped, array = both
    for key in (SHAPE[0], [0, SHAPE[0]], [-SHAPE[0] - 1], [True, False], [1.0], np.uint64([2**64 - 1])):
        with pytest.raises(IndexError):
            mapped[key]
    with pytest.raises(ValueError, match="is a copy"):
        np.asarray(mapped, copy=False)
    with pytest.raises(TypeError, match="read-only"):
        mapped *= 2
    np.asarray(mapped)[:] = 0
    np.testing.assert_array_equal(mapped, array)
