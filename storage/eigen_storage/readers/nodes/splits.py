"""Splits that users bring: as columns of a table, or as masks or lists of ids in arrays and in JSON."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigen_storage.errors import InputError
from eigen_storage.readers.arrays import read_arrays
from eigen_storage.readers.arrays.matrices import as_column
from eigen_storage.readers.opening import parsing, suffix
from eigen_storage.readers.tables.ids import in_common_order, unless_counting
from eigen_storage.readers.tables.json_table import read_json
from eigen_storage.readers.tables.table import Table, key
from eigen_storage.records.graph import Splits

ROLES = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2, "testing": 2}
SHORT_ROLES = {"tr": 0, "va": 1, "te": 2}
KIND = r"(?:masks?|idx|index|indices|ids|nodes|set|split)"
PART = rf"(?:is|in|{KIND}\d*)?\.?({{}})\.?{KIND}?\.?\d*"
GAPS = ("", "na", "nan", "none", "null")
TRUTHS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
TRUTHS |= dict.fromkeys(GAPS, False)

type Masks = np.ndarray
"""(3, splits, n) booleans: training, validation and test."""


def as_splits(masks: Masks, labels: np.ndarray) -> Splits:
    masks = masks & (labels >= 0)
    if (twice := masks.sum(axis=0) > 1).any():
        raise InputError(
            f"Split {twice.any(axis=1).argmax()} has a node in more than one of train, val and test."
        )
    return Splits(*masks)


def split_columns(table: Table) -> dict[int, tuple[str, int]]:
    """The columns of true and false that are named like `train_mask`, with their split and their role."""
    found = {at: re.fullmatch(PART.format("|".join(ROLES)), name) for at, name in enumerate(table.keys)}
    return {
        at: (re.sub(r"\D", "", part[0]), ROLES[part[1]])
        for at, part in found.items()
        if part and all(cell.lower() in TRUTHS for cell in table.sample(at))
    }


def table_masks(table: Table, chosen: str | None) -> tuple[Masks | None, list[int]]:
    """The splits in a table, and the columns that they came from. A lone `train_mask` is no split."""
    if (at := table.find(chosen, ["split"])) is not None or table.named(r"split\d+"):
        columns = [
            each
            for each in ([at] if at is not None else table.named(r"split\d+"))
            if not table.is_empty(each)
        ]
        roles = [
            _coded(table, at, ROLES | dict.fromkeys(GAPS, -1), "Use train, val or test, or leave it empty.")
            for at in columns
        ]
        return (np.arange(3)[:, None, None] == np.array(roles) if columns else None), columns
    parts = split_columns(table)
    if len({role for _, role in parts.values()}) < 2:
        return None, []
    names = list(dict.fromkeys(name for name, _ in parts.values()))
    masks = np.zeros((3, len(names), len(table)), bool)
    for at, (name, role) in parts.items():
        masks[role, names.index(name)] |= _coded(table, at, TRUTHS, "Use true or false.")
    return masks, list(parts)


def _coded(table: Table, at: int, codes: Mapping[str, int], remedy: str) -> np.ndarray:
    column = table.text(at)
    found = pc.index_in(pc.utf8_lower(column), pa.array(list(codes)))
    if (row := pc.index(pc.is_null(found), True).as_py()) >= 0:
        raise table.places.fault(row, f"has the split {column[row].as_py()[:60]!r}. {remedy}")
    return np.array(list(codes.values()))[found.to_numpy()]


def read_split_file(path: Path, ids: np.ndarray) -> Masks:
    """JSON may also hold a list of splits."""
    if suffix(path) not in (".json", ".mat", ".npz"):
        raise InputError(
            "Splits are read from .npz, .mat and .json files, or from columns of the node table."
        )
    content = read_json(path) if suffix(path) == ".json" else read_arrays(path)
    splits = content if isinstance(content, list) and content else [content]
    found = [named_masks(path, each, ids) if isinstance(each, dict) else None for each in splits]
    if any(masks is None for masks in found):
        raise InputError("It does not name the parts of a split, as train_mask, val_mask and test_mask do.")
    return np.concatenate([masks for masks in found if masks is not None], axis=1)


def named_masks(path: Path, arrays: Mapping[str, Any], ids: np.ndarray) -> Masks | None:
    """None without arrays named for two or three of the roles."""
    roles = ROLES | SHORT_ROLES
    found = [
        (roles[part[1]], name, each)
        for name in sorted(arrays, key=in_natural_order)
        if (part := re.fullmatch(PART.format("|".join(roles)), key(name)))
        for each in _each_split(arrays[name], len(ids))
    ]
    if suffix(path) == ".mat" and unless_counting(ids) is None and all(each.all() for *_, each in found):
        ids = ids + 1  # MATLAB counts from 1, but SciPy writes its files too
    parts = [[_mask(each, ids, name) for own, name, each in found if own == role] for role in range(3)]
    if sum(map(bool, parts)) < 2:
        return None
    return stacked([np.array(part or [np.zeros(len(ids), bool)]) for part in parts])


def stacked(parts: Sequence[np.ndarray]) -> Masks:
    """A part that is given once holds for every split, as the test set of Wiki-CS does."""
    if len({len(part) for part in parts} - {1}) > 1:
        raise InputError(f"The parts are given for {', '.join(str(len(part)) for part in parts)} splits.")
    return np.array(np.broadcast_arrays(*parts))


def in_natural_order(name: object) -> list[tuple[int, str]]:
    """So that split 10 comes after split 9."""
    return [(len(part) * part.isdecimal(), part) for part in re.split(r"(\d+)", str(name))]


def _each_split(part: Any, nodes: int) -> list[np.ndarray]:
    """PyG has a column for each split, and others a row. A lone column is one split."""
    with parsing("A part of the split is no list of ids or of true and false"):
        if isinstance(part, list) and part and isinstance(part[0], list):
            rows = list(map(np.array, part))
            part = rows if len(set(map(len, rows))) > 1 else np.array(rows)
        else:
            part = np.atleast_2d(np.asarray(part))
        by_column = (
            isinstance(part, np.ndarray) and part.ndim == 2 and (len(part) == nodes or part.shape[1] == 1)
        )
        return list(part.T if by_column else part)


def _mask(part: np.ndarray, ids: np.ndarray, name: str) -> np.ndarray:
    """A mask follows the order of the ids. Anything else lists ids."""
    column, mask = as_column(part).combine_chunks(), np.zeros(len(ids), bool)
    if part.dtype == bool or (part.dtype.kind in "iuf" and len(part) > 2 and np.isin(part, (0, 1)).all()):
        if len(part) != len(ids):
            raise InputError(f"The mask {name!r} has {len(part):,} values for {len(ids):,} nodes.")
        return part.astype(bool)
    if len(part):
        every, (known, listed) = in_common_order(pa.array(ids), column)
        if (unknown := np.setdiff1d(listed, known)).size:
            raise InputError(f"{name!r} lists the id {str(every[unknown[0]])[:60]!r}, which is no node's.")
        mask = np.isin(known, listed)
    return mask
