"""Results, as a file with one JSON object on each line. Tables are printed from it alone."""

import json
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from benchmarks.reproduction.tables import Cell
from eigen_storage.errors import InputError
from eigen_storage.system.files.outputs import replacing

COMMAND = "python -m benchmarks.reproduction"


@dataclass(frozen=True)
class Budget:
    """The same for every model that one command runs. None is no limit."""

    trials: int = 20
    per_split: bool = False
    tuning_splits: int | None = None
    splits: int | None = None
    epochs: int | None = None

    def spent_on(self, cell: Cell) -> Budget:
        """Without what only a search uses, where there is none."""
        return (
            self if cell.settings == "tuned" else replace(self, trials=0, per_split=False, tuning_splits=None)
        )

    @property
    def options(self) -> str:
        given = {name.replace("_", "-"): value for name, value in asdict(self).items() if value}
        return " ".join(
            f"--{name}" if value is True else f"--{name} {value}" for name, value in given.items()
        )


@dataclass(frozen=True)
class Record:
    cell: Cell
    budget: Budget
    definition: str
    """A hash of the settings and the search space, so that a cell is run again when they change."""
    config: dict[str, Any]
    """What was tested, as `trainer run --config` takes it."""
    result: dict[str, Any]
    """Means and deviations, as `trainer run --json` prints them."""
    seconds: float
    """Of the command that finished the cell."""
    provenance: dict[str, str] | None = None
    """The commit and the machine that gave the result. Records from before release 0.2.0 have none."""

    @property
    def command(self) -> str:
        cell = self.cell
        return (
            f"{COMMAND} --dataset {cell.dataset} --split-protocol {cell.split_protocol} --model {cell.model} "
            f"--settings {cell.settings} {self.budget.options}"
        ).strip()


def read(path: Path) -> list[Record]:
    records = []
    for number, line in enumerate(path.read_text("utf-8").splitlines() if path.exists() else (), 1):
        try:
            table = json.loads(line)
            cell = Cell(**table["cell"] | {"fixed": tuple(map(tuple, table["cell"]["fixed"]))})
            records.append(Record(**table | {"cell": cell, "budget": Budget(**table["budget"])}))
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"Line {number} of {path} is not a record. Mend or delete that line.") from error
    return records


def add(path: Path, record: Record) -> None:
    """Commands may share the file, and a kill leaves it whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")), replacing(path) as partial:
        partial.write_text(
            "".join(json.dumps(asdict(each)) + "\n" for each in (*read(path), record)), "utf-8"
        )


def shown(records: list[Record], per_split: bool) -> dict[Cell, Record]:
    """For each cell, the record with the largest budget, and of those the last. Scores have no say."""

    def size(record: Record) -> tuple[float, ...]:
        b = record.budget
        splits, epochs, tuned_on = (limit or math.inf for limit in (b.splits, b.epochs, b.tuning_splits))
        return splits, b.per_split == per_split, epochs, b.trials, tuned_on

    return {record.cell: record for record in sorted(records, key=size)}
