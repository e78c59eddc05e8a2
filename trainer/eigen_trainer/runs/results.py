"""What a run found."""

import statistics
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from eigen_storage.errors import InputError
from eigen_trainer.config.configuration import FORMAT_VERSION, check_version, read_table


@dataclass(frozen=True)
class FitResult:
    """One split with one seed, scored at its best epoch on validation. Scores are fractions."""

    split: int
    seed: int
    epochs: int
    best_epoch: int
    val: float | None
    test: dict[str, float]
    """By metric. A metric is absent where it is undefined, as on a split without test nodes."""
    failure: str | None = None
    fair: float | None = None
    """The validation score by which models compare: at the epoch of the lowest loss, whichever was kept, and
    without what fitting shares to those nodes adds. Earlier releases have none."""


@dataclass(frozen=True)
class RunResult:
    """Scores are fractions. Means and population standard deviations are over the fits that did not fail."""

    out: Path | None
    graph: str
    model: str
    metric: str
    train_seconds: float
    fits: tuple[FitResult, ...]
    split_protocol: str = "published"

    @classmethod
    def read(cls, path: Path) -> RunResult:
        table = read_table(path)
        check_version(table.get("format_version"), path)
        try:
            return TypeAdapter(cls).validate_python(table | {"out": path.parent})
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged. Delete it, and it is made again from the checkpoints."
            ) from error

    @property
    def val_scores(self) -> list[float]:
        return [fit.val for fit in self.fits if fit.val is not None]

    @property
    def test_scores(self) -> list[float]:
        return [fit.test[self.metric] for fit in self.fits if self.metric in fit.test]

    @property
    def val_mean(self) -> float:
        return statistics.fmean(self.val_scores)

    @property
    def fair_mean(self) -> float:
        scored = (fit for fit in self.fits if fit.val is not None)
        return statistics.fmean(fit.val or 0 if fit.fair is None else fit.fair for fit in scored)

    @property
    def val_std(self) -> float:
        return statistics.pstdev(self.val_scores)

    @property
    def test_mean(self) -> float | None:
        """None if no split has test nodes."""
        return statistics.fmean(self.test_scores) if self.test_scores else None

    @property
    def test_std(self) -> float | None:
        return statistics.pstdev(self.test_scores) if self.test_scores else None

    @property
    def epochs(self) -> int:
        return sum(fit.epochs for fit in self.fits)

    @property
    def failed(self) -> int:
        return sum(fit.failure is not None for fit in self.fits)

    @property
    def best_fit(self) -> FitResult:
        """On validation."""
        return max((fit for fit in self.fits if not fit.failure), key=lambda fit: fit.val or 0)

    def table(self) -> dict[str, Any]:
        """For JSON."""
        totals = ("val_mean", "val_std", "fair_mean", "test_mean", "test_std", "epochs", "failed")
        names = [*totals, *(each.name for each in fields(RunResult))]
        plain = {"out": self.out and str(self.out), "fits": [asdict(fit) for fit in self.fits]}
        return {"format_version": FORMAT_VERSION} | {name: getattr(self, name) for name in names} | plain

    def __str__(self) -> str:
        lines = [f"{self.model} {self.subject}", "split  seed  best epoch     val    test"]
        for fit in self.fits:
            scores = f"{fit.best_epoch:>10}  {percent(fit.val):>6}  {percent(fit.test.get(self.metric)):>6}"
            lines.append(f"{fit.split:>5}  {fit.seed:>4}  {fit.failure or scores}")
        for role, count, text in (
            ("val", len(self.val_scores), spread(self.val_mean, self.val_std)),
            ("test", len(self.test_scores), spread(self.test_mean, self.test_std)),
        ):
            if count:
                lines.append(
                    f"{role:<5}{text}  mean ± standard deviation over {count} of {len(self.fits)} fits"
                )
        where = f" Written to {self.out}" if self.out else ""
        return "\n".join([*lines, f"{self.epochs:,} epochs in {self.train_seconds:.1f} s.{where}"])

    @property
    def subject(self) -> str:
        """What the scores are of, for headings."""
        splits = " with class-balanced 60/20/20 splits" if self.split_protocol == "balanced" else ""
        return f"on {self.graph}{splits}, {self.metric} in %"


def percent(score: float | None) -> str:
    return "-" if score is None else f"{100 * score:.2f}"


def spread(mean: float | None, std: float | None) -> str:
    return "-" if mean is None else f"{percent(mean)} ± {percent(std)}"
