"""What a user can say about their files, where the files do not say it themselves."""

from dataclasses import dataclass
from typing import Literal

from eigen_storage.records.adjacency import Merge


@dataclass(frozen=True)
class ReadOptions:
    """A column is given by its name in any letter case, or else by its number from 1.

    None leaves a matter to the file, and to a question if the file does not settle it.
    """

    source_column: str | None = None
    target_column: str | None = None
    weight: str | None = None
    merge: Merge | None = None
    """How to combine the weights of an edge that is listed more than once."""
    header: bool | None = None
    """Whether the edge list's first row names its columns."""
    id_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    """Columns that are neither features nor labels."""
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    unweighted: bool = False
    """Give every edge the weight 1, whatever the file says."""
    bipartite: bool | None = None
    """Whether the two ends of an edge have separate ids."""
    variable: str | None = None
    """The adjacency matrix, in a file of several arrays."""
    unlabelled: str | None = None
    """The one label that means "unknown", beside an empty cell. "blank" stands for no other."""
    keep_columns: tuple[str, ...] = ()
    """Features that may give the labels away."""
    features_by: Literal["id", "row"] | None = None
    """Whether features are joined on their first column (a matrix without ids: on its rows' numbers)."""
    feature_lists: Literal["values", "positions"] | None = None
    """Whether a node's list holds the values of all features, or the positions of those that are 1."""
