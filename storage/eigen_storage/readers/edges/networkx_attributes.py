"""The dicts that `networkx.write_edgelist` ends its rows with, such as {'weight': 2}."""

import re
from dataclasses import replace

import pyarrow.compute as pc

from eigen_storage.readers.tables.table import SAMPLE, Table


def with_attribute_columns(table: Table) -> Table:
    """The table with a column for each attribute in such dicts. A missing weight is 1, as in NetworkX."""
    if table.names is not None or len(table.columns) != 3 or table.separator is None:
        return table
    dicts = table.columns[2]
    if not pc.all(pc.starts_with(dicts[:SAMPLE], "{")).as_py():
        return table
    if (row := pc.index(pc.starts_with(dicts, "{"), False).as_py()) >= 0:
        raise table.places.fault(row, "does not end with a dict, as the rows above it do.")
    names = dict.fromkeys(re.findall(r"'(\w+)': ", "".join(dicts[:SAMPLE].to_pylist())))
    if pc.any(pc.match_substring(dicts, "'weight': ")).as_py():
        names["weight"] = None
    # NumPy's numbers are written as np.float64(0.5).
    found = (pc.extract_regex(dicts, rf"'{name}': (?:np\.\w+\()?(?P<value>[^,)}}]*)") for name in names)
    columns = [pc.struct_field(column, "value").fill_null("1") for column in found]
    return replace(table, columns=table.columns[:2] + columns, names=["source", "target", *names])
