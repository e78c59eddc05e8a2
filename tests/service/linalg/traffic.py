"""The calls of torch that would move data, or wait, if its device were a card. They are seen on the CPU."""

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

READS = {"cpu", "item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__array__"}
CHECKED_OR_SIZED_BY_THE_HOST = {"linalg_eigh", "linalg_cholesky", "linalg_solve", "nonzero", "unique"}


class Traffic(TorchFunctionMode):
    """`events` gets "wait", "product", and "rows" for each array with so many that goes to or from NumPy."""

    def __init__(self, monkeypatch, rows):
        super().__init__()
        self.events, self.rows, from_numpy = [], rows, torch.from_numpy
        monkeypatch.setattr(torch, "from_numpy", lambda array: from_numpy(self._crossing(array)))

    def _crossing(self, array):
        # A tile of rows counts too, since tile by tile everything could cross.
        if max(array.shape, default=0) >= self.rows:
            self.events.append("rows")
        return array

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = function.__name__, options or {}
        result, given = function(*arguments, **options), tree_leaves([arguments, options])
        for array in (*given, result):
            if isinstance(array, np.ndarray):
                self._crossing(array)
        moves = name == "to" and any(isinstance(each, str | torch.device) for each in given)
        if name in READS | CHECKED_OR_SIZED_BY_THE_HOST or (moves and not options.get("non_blocking")):
            self.events.append("wait")
        if name.startswith("addmm") and any(getattr(each, "is_sparse_csr", False) for each in given):
            self.events.append("product")
        return result
