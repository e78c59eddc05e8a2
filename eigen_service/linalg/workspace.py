"""Where a job keeps its vectors and checkpoints. Nothing here is trusted: all of it is measured again."""

import json
import secrets
import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from eigen_service.linalg import layout
from eigen_service.linalg.layout import WIDTH, Stacked, panels_for
from eigen_storage.system.files.folders import require_disk
from eigen_storage.system.files.outputs import appearing
from eigen_storage.system.locks import locked

LOCK = "lock"

Kept = tuple[Stacked, np.ndarray]
"""A stack in a workspace, and those of its columns that count."""


@dataclass
class Workspace:
    """A folder that every worker of the job can reach, or None to keep everything in memory."""

    folder: Path | None = None
    _children: dict[str, Workspace] = field(default_factory=dict, repr=False)
    _kept: list[Kept] = field(default_factory=list, repr=False)

    def child(self, name: str) -> Workspace:
        if folder := self.folder and self.folder / name:
            folder.mkdir(exist_ok=True)
        return self._children.setdefault(name, Workspace(folder))

    def exclusive(self) -> AbstractContextManager:
        """Wait for any task that still works here, such as one whose job has moved to another worker."""
        return locked(self.folder / LOCK) if self.folder else nullcontext()

    def require_disk(self, size: int) -> None:
        if self.folder:
            held = sum(file.stat().st_size for file in self.folder.rglob("*.npy"))
            what, remedy = "The store with its working files", "Lower `k` or free some space."
            require_disk(self.folder.parents[1], size - held, what, remedy)

    def collect(self, panels: Iterable[np.ndarray], rows: int, columns: int, dtype: np.dtype) -> Stacked:
        """Keep these panels, of which only one need exist at a time."""
        if self.folder is None or not columns:
            return layout.collect(panels, rows, columns, dtype)
        shape = (panels_for(columns), rows, WIDTH)
        path = self.folder / f"{secrets.token_hex(8)}.{columns}.npy"
        with appearing(path) as partial, partial.open("wb") as file:
            header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for panel in panels:
                file.write(panel.astype(dtype, copy=False).data)
        return Stacked(path, columns)

    def keep(self, vectors: Stacked) -> Stacked:
        """A copy that outlives the solver's memory and, in a folder, the process."""
        if isinstance(vectors.source, Path):
            return vectors
        return self.collect(vectors.open(), *vectors.shape, vectors.dtype)

    def record(self, kept: Iterable[Kept]) -> None:
        """Note what the next search here starts from, and delete the other stacks."""
        kept = list(kept)
        self._kept = kept if self.folder is None or any(vectors.on_card for vectors, _ in kept) else []
        if self.folder is None:
            return
        index = {vectors.file: columns.tolist() for vectors, columns in kept if vectors.file}
        with appearing(self.folder / "index.json") as partial:
            partial.write_text(json.dumps(index))
        for file in self.folder.iterdir():
            if file.suffix in (".npy", ".partial") and file.name not in index:
                file.unlink()

    def recall(self) -> list[Kept]:
        """What was last recorded, or nothing if any of it cannot be read."""
        if self.folder is None or self._kept:
            return self._kept
        try:
            index = json.loads((self.folder / "index.json").read_text())
            stacks = [Stacked(self.folder / name, int(name.split(".")[1])) for name in index]
            for vectors in stacks:
                vectors.open()
        except OSError, ValueError, EOFError:
            return []
        return [(vectors, np.array(columns)) for vectors, columns in zip(stacks, index.values(), strict=True)]

    def clear(self, pattern: str) -> None:
        for path in self.folder.glob(pattern) if self.folder else ():
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()
