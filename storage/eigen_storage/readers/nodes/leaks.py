"""Features that are the labels in another form, such as a class's number or its indicator columns."""

import numpy as np
import scipy.sparse as sp

from eigen_storage.errors import InputError
from eigen_storage.readers.tables.table import FEW_ROWS, SAMPLE, key
from eigen_storage.records.graph import Graph


def refuse_leaks(graph: Graph, kept: tuple[str, ...]) -> None:
    """The columns that are constant within each class must not tell all the classes apart."""
    if graph.features is None or graph.labels is None or graph.classes < 2:
        return
    x, names, labelled = graph.features, graph.feature_names, np.flatnonzero(graph.labels >= 0)
    _, first, classes = np.unique(graph.labels[labelled], return_index=True, return_inverse=True)
    typical = labelled[first]
    if len(labelled) < max(2 * len(typical), 0 if names else FEW_ROWS):
        return
    columns = np.flatnonzero(_differences(x[typical[1:]], x[typical[:-1]]))
    for some in (slice(SAMPLE), slice(None)):
        narrow = x[np.ix_(labelled[some], columns)], x[np.ix_(typical[classes[some]], columns)]
        columns = columns[_differences(*narrow) == 0]
    titles = {at: names[at] if at < len(names) else str(at + 1) for at in columns.tolist()}
    titles = {at: title for at, title in titles.items() if key(title) not in map(key, kept)}
    codes = sp.csr_array(x[np.ix_(typical, np.array(list(titles), int))]).toarray()
    if titles and len(np.unique(codes, axis=0)) == len(typical):
        listed = ", ".join(map(repr, list(titles.values())[:8]))
        remedy = "Leave that out with `ignore_columns`" if names else "Take that out of the file"
        raise InputError(
            f"The labels can be read off the feature{'s' * (len(titles) > 1)} {listed}, so any score would "
            f"be a leak. {remedy}, or give `keep_columns` if it is known for every new node."
        )


def _differences(one: np.ndarray | sp.csr_array, other: np.ndarray | sp.csr_array) -> np.ndarray:
    """In each column."""
    return (one != other).sum(axis=0)
