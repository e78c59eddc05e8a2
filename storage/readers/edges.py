"""The edges of any file, before they are joined with the nodes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from storage.readers.table import Places


@dataclass(frozen=True, eq=False)
class Edges:
    spellings: pa.Array
    """The distinct ids as they were written, in no order."""
    source: np.ndarray
    """(listings,) offsets into `spellings`, as is `target`."""
    target: np.ndarray
    weights: np.ndarray | None = None
    places: Places | None = None
    """None for a matrix, whose rows are all the nodes that there are."""
    notes: tuple[str, ...] = ()
