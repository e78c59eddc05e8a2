"""A store's vectors act as the array that they stand for."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from hypothesis import example, given
from hypothesis.extra import numpy as arrays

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


def test_what_it_cannot_do_is_an_error(both):
    mapped, array = both
    with pytest.raises(IndexError):
        mapped[SHAPE[0]]
    with pytest.raises(ValueError, match="is a copy"):
        np.asarray(mapped, copy=False)
    with pytest.raises(TypeError, match="read-only"):
        mapped *= 2
    np.asarray(mapped)[:] = 0
    np.testing.assert_array_equal(mapped, array)
