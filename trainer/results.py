"""What a run found."""

import statistics
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from storage.errors import InputError
from trainer.config import FORMAT_VERSION, check_version, read_table


@dataclass(frozen=True)
class FitResult:
    split: int
    seed: int
    epochs: int
    best_epoch: int
    val: float | None
    test: dict[str, float]
    """By metric. A metric is absent where it is undefined, as on a split without test nodes."""
    failure: str | None = None


@dataclass(frozen=True)
class RunResult:
    out: Path
    graph: str
    model: str
    metric: str
    train_seconds: float
    fits: tuple[FitResult, ...]

    @classmethod
    def read(cls, path: Path) -> "RunResult":
        table = read_table(path)
        check_version(table.get("format_version"), path)
        try:
            fits = tuple(FitResult(**fit) for fit in table["fits"])
            return cls(
                path.parent, table["graph"], table["model"], table["metric"], table["train_seconds"], fits
            )
        except (KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged. Delete it, and it is made again from the checkpoints."
            ) from error

    def table(self) -> dict[str, Any]:
        """For JSON. Means and population standard deviations are over the fits that did not fail."""
        spreads = {}
        for role, scores in self._scores().items():
            spreads[f"{role}_mean"] = statistics.fmean(scores) if scores else None
            spreads[f"{role}_std"] = statistics.pstdev(scores) if scores else None
        return {
            "format_version": FORMAT_VERSION,
            **spreads,
            "epochs": sum(fit.epochs for fit in self.fits),
            "failed": sum(fit.failure is not None for fit in self.fits),
            **asdict(self),
            "out": str(self.out),
        }

    def __str__(self) -> str:
        table = self.table()
        lines = [
            f"{self.model} on {self.graph}, {self.metric} in %",
            "split  seed  best epoch     val    test",
        ]
        for fit in self.fits:
            scores = f"{fit.best_epoch:>10}  {_percent(fit.val):>6}  {_percent(fit.test.get(self.metric)):>6}"
            lines.append(f"{fit.split:>5}  {fit.seed:>4}  {fit.failure or scores}")
        for role, scores_of_role in self._scores().items():
            if scores_of_role:
                spread = f"{_percent(table[f'{role}_mean'])} ± {_percent(table[f'{role}_std'])}"
                lines.append(f"{role:<5}{spread}  over {len(scores_of_role)} of {len(self.fits)} fits")
        lines.append(f"{table['epochs']:,} epochs in {self.train_seconds:.1f} s. Written to {self.out}")
        return "\n".join(lines)

    def _scores(self) -> dict[str, list[float]]:
        return {
            "val": [fit.val for fit in self.fits if fit.val is not None],
            "test": [fit.test[self.metric] for fit in self.fits if self.metric in fit.test],
        }


def _percent(score: float | None) -> str:
    return "-" if score is None else f"{100 * score:.2f}"
