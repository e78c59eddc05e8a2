"""What a user can say about their files, where the files do not say it themselves."""

from dataclasses import dataclass
from typing import Literal

from storage.adjacency import Merge


@dataclass(frozen=True)
class ReadOptions:
    """A column is given by its name in any letter case, or else by its number from 1."""

    source_column: str | None = None
    target_column: str | None = None
    weight: str | None = None
    merge: Merge | None = None
    """How to combine the weights of an edge that is listed more than once."""
    header: bool | None = None
    """Whether the edge list's first row names its columns. None works it out."""
    id_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    """Columns of the node table that are not features."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. None works it out."""
    encoding: str = "utf-8"
