"""Which columns of an edge table are its ends, and which its weight. docs/your-graph.md has the rules."""

import itertools
import re
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from eigen_storage.errors import InputError
from eigen_storage.readers.options import ReadOptions
from eigen_storage.readers.tables.ids import MISSING, read_ids, shared_ids
from eigen_storage.readers.tables.numbers import NUMBER
from eigen_storage.readers.tables.table import Table, key

ENDINGS = ("", "id", "node", "nodeid")
PAIRS = [("source", "target"), ("src", "dst"), ("from", "to"), ("src", "dest"), ("source", "destination")]
END_NAMES = [
    *((source + ending, target + ending) for ending in ENDINGS for source, target in PAIRS),
    *(("start" + ending, "end" + ending) for ending in ENDINGS[1:]),  # alone, those are times
    *(("node1", "node2"), ("id1", "id2"), ("u", "v"), ("head", "tail"), ("subject", "object")),
    ("row", "col"),
]
WEIGHT = r"(.*weights?|w|wt|wgt)([(\[:].*)?"
"""Perhaps with a unit or a type."""
KINDS = (
    "(actor|album|article|artist|author|book|business|course|customer|disease|document|drug|film|game|gene|"
    "item|location|movie|paper|patient|poi|product|question|reviewer|song|student|tag|track|user|venue|"
    "video|word|[ui](?=id))s?(?:id|idx|index|name)?"
)
"""Things that have ids of their own."""
NEO4J = r":(?:start|end)id(?:\((.*)\))?$"
"""With the space that its ids are from."""
NAME_THE_ENDS = "Name the two columns of ids with `source_column` and `target_column`."
RUNS, RUN = 100, 2000
"""Columns are compared on so many runs of so many rows."""
FEW_COLUMNS = 8


def is_edge_header(options: ReadOptions, names: list[str]) -> bool:
    keys = set(map(_plain, map(key, names)))
    chosen = (options.source_column, options.target_column, options.weight)
    words = {key(name) for name in chosen if name and not name.isdecimal()} or {"weight"}
    pairs = (pair for pair in END_NAMES if pair != ("u", "v"))  # those letters may be nodes
    return options.header is not False and (
        any(map(keys.issuperset, pairs)) or (words <= keys and len(names) > 2)
    )


def find_weight(table: Table, options: ReadOptions) -> int | None:
    if (weight := table.find(options.weight, ["weight"])) is not None:
        return weight
    found = [at for at in table.named(WEIGHT) if not table.is_empty(at) and len(table.columns) > 2]
    if len(found) > 1 and not options.unweighted:
        raise InputError(
            f"Any of {table.titles(found)} could be the weight. Give `weight` or `unweighted=True`."
        )
    return found[0] if found else None


def find_ends(table: Table, weight: int | None, options: ReadOptions) -> list[int]:
    keys = list(map(_plain, table.keys))
    if options.source_column is not None or options.target_column is not None:
        sources, targets = zip(*END_NAMES, strict=True)
        source, target = (
            table.find(options.source_column, sources),
            table.find(options.target_column, targets),
        )
        if source is None or target is None:
            raise InputError(NAME_THE_ENDS)
        return [source, target]
    named = [pair for pair in END_NAMES if set(pair) <= set(keys)]
    if any(keys.count(name) > 1 for pair in named[:1] for name in pair):
        raise InputError(f"Several columns are named {' or '.join(named[0])}. Rename all but one of each.")
    if len(named) > 1 and named[0][0] not in ("source", "src"):
        raise InputError(f"The ends could be {' or '.join(map('/'.join, named))}. {NAME_THE_ENDS}")
    return list(map(keys.index, named[0])) if named else _leading_ends(table, weight, options)


def are_separate(table: Table, ends: list[int], options: ReadOptions) -> bool:
    """Whether the two ends have ids of their own. Columns named for different things may, or may not."""
    if options.bipartite is not None:
        return options.bipartite
    if all(spaces := [re.search(NEO4J, table.keys[at]) for at in ends]):
        return len({space[1] for space in spaces if space}) > 1
    if _name_two_kinds(table, ends):
        shared = shared_ids(*(read_ids(table, [at], options.decimal)[0] for at in ends))
        if shared.size:
            raise InputError(
                f"The id {str(shared[0])[:60]!r} is in both of the columns {table.titles(ends)}. Give "
                "`bipartite=True` if those are different nodes, or `bipartite=False` if they are the same."
            )
    return False


def _plain(name: str) -> str:
    found = re.search(NEO4J, name)
    return found[0][1:].partition("(")[0] if found else name


def _name_two_kinds(table: Table, columns: list[int]) -> bool:
    return len({found[1] for at in columns if (found := re.fullmatch(KINDS, table.keys[at]))}) == 2


def _leading_ends(table: Table, weight: int | None, options: ReadOptions) -> list[int]:
    """The first two columns, unless two others could be the ends as well."""
    width = len(table.columns)
    if width >= max(len(table), 4) and weight is None and (table.names is None or width > FEW_COLUMNS):
        raise InputError(
            f"With {len(table):,} rows and {width:,} columns this looks like a matrix, not one edge a row. "
            f"Save a matrix as .npy. Otherwise: {NAME_THE_ENDS}"
        )
    paired = len(table.index) > 1
    free = [
        at
        for at in table.filled
        if at != weight and (not table.is_index(at) or (paired and at in table.index))
    ]
    if len(free) < 2:
        raise table.places.fault(
            0, "does not have two ids with a comma, semicolon, tab or space between them."
        )
    joined = rf"{NUMBER}(?:[;\t ]|,(?!00?$)){NUMBER}.*"
    if table.names is None and any(re.fullmatch(joined, table.sample(at)[0]) for at in free[:2]):
        raise table.places.fault(0, "mixes separators. Use one of comma, semicolon, tab or space.")
    if len(free) > 2 and not _name_two_kinds(table, free[:2]):
        plain = [at for at in free[:FEW_COLUMNS] if not pa.types.is_nested(table.columns[at].type)]
        columns = [_Values.of(table, at) for at in plain]
        if rivals := _rivals(columns, bool(options.bipartite)):
            raise InputError(
                f"The ends could be the columns {table.titles(free[:2])} or {table.titles(rivals)}: a row "
                f"may start with a row number or a time, or have a relation second. {NAME_THE_ENDS}"
            )
    return free[:2]


@dataclass(frozen=True, eq=False)
class _Values:
    """The distinct values in a sample of a column."""

    at: int
    values: pa.Array
    kind: str
    repeats: bool

    @classmethod
    def of(cls, table: Table, at: int) -> Self:
        starts = range(0, len(table), max(RUN, len(table) // RUNS))
        runs = [chunk for start in starts for chunk in table.text(at, slice(start, start + RUN)).chunks]
        cells = pa.chunked_array(runs, pa.string())
        values = pc.unique(cells)
        kinds = {"whole": r"-?\d+([.,]0*)?|\d\.\d+[eE]\+\d+", "fraction": rf"{NUMBER}|-?\d*,\d+"}
        fits = {
            name: pc.match_substring_regex(values, f"^({kind}|{MISSING}|)$") for name, kind in kinds.items()
        }
        kind = next((name for name, fit in fits.items() if pc.all(fit).as_py()), "text")
        return cls(at, values, kind, len(values) < len(cells))

    def share(self, other: Self) -> float:
        """Of the values in either column, those that are in both."""
        both = pc.sum(pc.is_in(self.values, other.values)).as_py()
        return both / (len(self.values) + len(other.values) - both)


def _rivals(columns: list[_Values], bipartite: bool) -> list[int] | None:
    """Another pair of columns that could be the ends. Ends are of one kind, and mostly hold the same ids."""
    if len(columns) < 3:
        return None
    first, second, *later = columns
    candidates = [first, second, *(column for column in later if len(column.values) > 1)]
    shares = {
        (one.at, other.at): one.share(other)
        for one, other in itertools.combinations(candidates, 2)
        if one.kind == other.kind != "fraction"
    }
    own = shares.pop((first.at, second.at), 0)
    if not shares or (bipartite and first.repeats):
        return None
    best = max(shares, key=shares.__getitem__)
    # A first column without repeats may number the edges, and then shares values with the nodes by chance.
    return None if own > shares[best] and (first.repeats or not shares[best]) else list(best)
