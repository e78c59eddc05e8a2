"""A NumPy index into a matrix, as the part that must be read and the same index within that part."""

from typing import Any, NamedTuple

import numpy as np

ALL = slice(None)


class Selection(NamedTuple):
    """matrix[key] is matrix[rows, columns][within]."""

    rows: slice | np.ndarray
    columns: slice
    within: tuple[Any, ...]


def select(key: Any, shape: tuple[int, ...]) -> Selection:
    parts = [_plain(part) for part in (key if isinstance(key, tuple) else (key,))]
    places = [at for at, part in enumerate(parts) if part is not None and part is not Ellipsis]
    reached: list[Any] = [slice(0, length) for length in shape]
    if len(places) > len(shape) or not all(_takes_one_axis(parts[at]) for at in places):
        return Selection(reached[0], reached[1], tuple(parts))
    for axis, at in enumerate(places):
        axis += (len(shape) - len(places)) * any(part is Ellipsis for part in parts[:at])
        if not isinstance(parts[at], np.ndarray):
            reached[axis], parts[at] = _spanned(parts[at], shape[axis])
        elif (numbers := _numbers(parts[at], shape[axis])).size and axis:
            reached[axis], parts[at] = (
                slice(int(numbers.min()), int(numbers.max()) + 1),
                numbers - numbers.min(),
            )
        else:
            reached[axis] = slice(0, 0) if axis else numbers.ravel()
            alone = numbers.ndim == 1 and all(isinstance(each, slice) for each in parts[1:]) and not at
            parts[at] = (
                ALL if alone else np.arange(numbers.size).reshape(numbers.shape)
            )  # a slice spares a copy
    return Selection(reached[0], reached[1], tuple(parts))


def _plain(index: Any) -> Any:
    """A list or a tensor as an array, and one number as an int."""
    if index is None or index is Ellipsis or isinstance(index, slice):
        return index
    array = np.asarray(index.cpu() if hasattr(index, "cpu") else index)
    if isinstance(index, list | tuple | range) and not array.size:
        return array.astype(np.intp)
    return int(array) if array.ndim == 0 and array.dtype.kind in "iu" else array


def _takes_one_axis(index: slice | int | np.ndarray) -> bool:
    if not isinstance(index, np.ndarray):
        return True
    if index.dtype.kind not in "iub":
        raise IndexError(f"An index holds whole numbers or booleans, and this one holds {index.dtype}.")
    return index.dtype != bool or index.ndim == 1


def _spanned(index: slice | int, length: int) -> tuple[slice, slice | int]:
    """The span of an axis that an index reaches, and the same index within that span."""
    chosen = range(length)[index]
    if isinstance(chosen, int):
        return slice(chosen, chosen + 1), 0
    low, high = sorted((chosen[0], chosen[-1])) if chosen else (0, -1)
    return slice(low, high + 1), slice(None, None, chosen.step)


def _numbers(index: np.ndarray, length: int) -> np.ndarray:
    """Positions from 0, for a mask or for positions that may count from the end."""
    if index.dtype == bool:
        if len(index) != length:
            raise IndexError(f"A mask of {len(index):,} does not fit an axis of {length:,}.")
        return np.flatnonzero(index)
    if index.size and not -length <= int(index.min()) <= int(index.max()) < length:
        raise IndexError(
            f"An index from {index.min():,} to {index.max():,} is outside an axis of {length:,}."
        )
    return index.astype(np.intp) % max(length, 1)
