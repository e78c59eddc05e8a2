"""JSON that maps each id to a list of features, to a label or to a record, or that lists those in order."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa

from eigen_storage.errors import InputError
from eigen_storage.readers.opening import open_bytes, parsing
from eigen_storage.readers.tables.table import Places, Table


def read_json(path: Path) -> Any:
    with open_bytes(path) as file, parsing("This is not whole JSON"):
        return json.load(file, object_pairs_hook=_without_repeats)


def read_json_table(path: Path) -> Table:
    content = read_json(path)
    if not isinstance(content, dict | list) or not content:
        raise InputError("The JSON is no object or array with an entry for each node.")
    with parsing("The JSON's entries are not all of one kind"):
        values = pa.array(list(content.values()) if isinstance(content, dict) else content)
        columns = {"id": pa.array(list(content))} if isinstance(content, dict) else {}
    if pa.types.is_struct(values.type):
        columns |= zip(values.type.names, values.flatten(), strict=True)
    else:
        columns["features" if pa.types.is_list(values.type) else "label"] = values
    if not columns:
        raise InputError("The JSON's entries are empty.")
    return Table([pa.chunked_array([each]) for each in columns.values()], list(columns), Places(unit="entry"))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"The JSON repeats the key {name[:60]!r}. Keep one.")
    return entries
